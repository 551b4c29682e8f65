"""The storeys of a building, since a model measures height from the lowest floor that it sees."""

import numpy as np

from ease.geometry.cells import group_by_cell
from ease.geometry.voxels import voxelise

_CELL = 0.1  # metres
_SLAB_COVER = 0.3  # of the footprint of what stands on it, in one layer of cells
_LEAST_SLAB = 150  # cells
_NARROWEST_ROOM = 15  # cells
_CLEARANCE = 5  # layers over a floor, below any table
_ROOM_LAYERS = 20  # over a floor, below any ceiling
_LEAST_ABOVE = 375  # cells well above a slab; with fewer it is only a ceiling


def storey_of_points(xyz: np.ndarray, least_height: float) -> np.ndarray:
    """Each point's storey from 0. A new one starts at each level slab with rooms above it."""
    z = xyz[:, 2] - xyz[:, 2].min()
    if z.max() < least_height + 1:
        return np.zeros(len(z), np.int64)
    cells = voxelise(xyz, _CELL).coords.astype(np.int64)
    counts = np.bincount(cells[:, 2])
    walls = np.median(counts[counts > 0])  # what a layer holds when it has no slab
    cover = _in_pairs(counts) - 2 * walls
    floors = list(np.flatnonzero(cover > _SLAB_COVER * _footprint(cells))[:1])
    for layer in np.flatnonzero(_in_pairs(counts) > _LEAST_SLAB) if floors else ():
        if (layer - floors[-1]) * _CELL >= least_height and _is_floor(cells, int(layer)):
            floors.append(layer)
    return np.searchsorted((np.array(floors[1:]) - 1) * _CELL, z)


def _in_pairs(counts: np.ndarray) -> np.ndarray:
    """Each layer with the next, since a slab may straddle two."""
    return counts + np.append(counts[1:], 0)


def _footprint(cells: np.ndarray) -> int:
    return len(group_by_cell(cells[:, :2].astype(np.float64), 1))


def _is_floor(cells: np.ndarray, layer: int) -> bool:
    """Judged only where there is something above, since an upper storey may be far smaller."""
    cells = cells[(cells[:, 2] >= layer) & (cells[:, 2] < layer + _ROOM_LAYERS)]
    rooms = cells[cells[:, 2] >= layer + _CLEARANCE, :2]
    if len(rooms) < _LEAST_ABOVE:
        return False
    low, high = np.percentile(rooms, [1, 99], axis=0)
    margin = np.maximum(_NARROWEST_ROOM - (high - low), 1)  # one wall may be all that was scanned
    cells = cells[((cells[:, :2] >= low - margin) & (cells[:, :2] <= high + margin)).all(axis=1)]
    counts = np.bincount(cells[:, 2] - layer, minlength=_ROOM_LAYERS)
    walls = np.median(counts[2:][counts[2:] > 0])
    is_slab = _in_pairs(counts) - 2 * walls > max(_LEAST_SLAB, _SLAB_COVER * _footprint(cells))
    # Walls rise from a floor. Over a ceiling there is a void, or the floor above.
    has_walls = counts[2 : _CLEARANCE + 1].min() > 0.7 * walls
    return bool(is_slab[0] and has_walls and not is_slab[1 : _CLEARANCE + 1].any())
