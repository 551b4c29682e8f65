"""The storeys of a building, since a model measures height from the lowest floor that it sees."""

import numpy as np

from ease.geometry.voxels import voxelise

_CELL = 0.1  # metres
_SLAB_COVER = 0.3  # of the footprint, in one layer of cells
_THICKEST_SLAB = 6  # cells from a ceiling to the floor above it
_LEAST_ABOVE = 500  # cells well above a slab; with fewer it is only a ceiling


def storey_of_points(xyz: np.ndarray, least_height: float) -> np.ndarray:
    """Each point's storey from 0. A new one starts at each wide, level slab with rooms above it."""
    z = xyz[:, 2] - xyz[:, 2].min()
    if z.max() < least_height + 1:
        return np.zeros(len(z), np.int64)
    x, y, layer = voxelise(xyz, _CELL).coords.astype(np.int64).T
    counts = np.bincount(layer)
    # A slab may straddle two layers. The median layer is what the walls alone contribute.
    cover = counts + np.append(counts[1:], 0) - 2 * np.median(counts[counts > 0])
    slabs = np.flatnonzero(cover > _SLAB_COVER * len(np.unique(x << 32 | y)))
    floors = list(slabs[:1])
    for slab in slabs:
        is_top = not ((slabs > slab) & (slabs <= slab + _THICKEST_SLAB)).any()
        carries_rooms = counts[slab + _THICKEST_SLAB :].sum() >= _LEAST_ABOVE
        if is_top and carries_rooms and (slab - floors[-1]) * _CELL >= least_height:
            floors.append(slab)
    return np.searchsorted((np.array(floors[1:]) - 1) * _CELL, z)
