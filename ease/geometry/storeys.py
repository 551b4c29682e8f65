"""The storeys of a building, since a model measures height from the lowest floor that it sees."""

import numpy as np

from ease.geometry.voxels import voxelise

_CELL = 0.1  # metres
_SLAB_COVER = 0.3  # of the footprint, in one layer of cells
_CLEARANCE = 5  # layers over a floor, below any table
_LEAST_ABOVE = 500  # cells well above a slab; with fewer it is only a ceiling


def storey_of_points(xyz: np.ndarray, least_height: float) -> np.ndarray:
    """Each point's storey from 0. A new one starts at each wide, level slab with rooms above it."""
    z = xyz[:, 2] - xyz[:, 2].min()
    if z.max() < least_height + 1:
        return np.zeros(len(z), np.int64)
    x, y, layer = voxelise(xyz, _CELL).coords.astype(np.int64).T
    counts = np.bincount(layer)
    walls = np.median(counts[counts > 0])  # what a layer holds when it has no slab
    cover = counts + np.append(counts[1:], 0) - 2 * walls  # a slab may straddle two layers
    slabs = np.flatnonzero(cover > _SLAB_COVER * len(np.unique(x << 32 | y)))
    floors = list(slabs[:1])
    for slab in slabs:
        # Walls rise from a floor. Over a ceiling there is a void, or the floor above.
        above = counts[slab + 2 : slab + _CLEARANCE + 1]
        has_walls = len(above) > 0 and above.min() > 0.7 * walls
        is_top = not ((slabs > slab) & (slabs <= slab + _CLEARANCE)).any()
        carries_rooms = counts[slab + _CLEARANCE :].sum() >= _LEAST_ABOVE
        if has_walls and is_top and carries_rooms and (slab - floors[-1]) * _CELL >= least_height:
            floors.append(slab)
    return np.searchsorted((np.array(floors[1:]) - 1) * _CELL, z)
