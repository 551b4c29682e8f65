"""Connected parts of a point set: DBSCAN with one point as a core, without listing all pairs."""

import math
from itertools import product

import numpy as np
from numba import njit

from ease.geometry.cells import group_by_key
from ease.geometry.graphs import find_root, numbered_sets
from ease.geometry.voxels import AXIS_BITS, grid_coords

_CELLS_PER_DISTANCE = 1.75  # just over sqrt(3), so that a cell's diagonal is within the distance
_REACH = 2  # cells: connected points are no further apart
_KEY_STEPS = (1 << AXIS_BITS + 1) ** np.array([2, 1, 0])  # the spare bit keeps the axes apart
# The columns that come after a cell's own, and that one. The nearest spare the rest most tests.
_COLUMNS = sorted(product(range(-_REACH, _REACH + 1), repeat=2), key=lambda xy: math.hypot(*xy))
_COLUMN_STEPS = np.array([xy for xy in _COLUMNS if xy >= (0, 0)]) @ _KEY_STEPS[:2]


def connected_parts(xyz: np.ndarray, distance: float) -> np.ndarray:
    """Per point, its part from 0, where points at most `distance` apart are connected."""
    x, y, z = grid_coords(xyz, distance / _CELLS_PER_DISTANCE).T
    cells = group_by_key(keys := x * _KEY_STEPS[0] + y * _KEY_STEPS[1] + z)
    by_cell = np.ascontiguousarray(xyz.take(cells.order, axis=0), np.float64)
    starts = np.append(cells.starts, len(xyz))
    return _join_cells(by_cell, starts, keys[cells.first_row], distance**2)[cells.of_row]


@njit(cache=True, nogil=True)
def _join_cells(xyz: np.ndarray, starts: np.ndarray, keys: np.ndarray, reach: float) -> np.ndarray:
    """Each cell's part. As keys ascend, so do their neighbours', and one sweep finds them."""
    parent = np.arange(len(keys), dtype=np.int32)
    for step in _COLUMN_STEPS:
        first = 0
        for a in range(len(keys)):
            while first < len(keys) and keys[first] < keys[a] + step - _REACH:
                first += 1
            for b in range(first, len(keys)):
                if keys[b] > keys[a] + step + _REACH:
                    break
                root_a, root_b = find_root(parent, a), find_root(parent, b)
                if root_a != root_b and _touch(xyz, starts, a, b, reach):
                    parent[root_b] = root_a
    return numbered_sets(parent)


@njit(inline="always")
def _touch(xyz: np.ndarray, starts: np.ndarray, a: int, b: int, reach: float) -> bool:
    for i in range(starts[a], starts[a + 1]):
        for j in range(starts[b], starts[b + 1]):
            dx, dy, dz = xyz[i, 0] - xyz[j, 0], xyz[i, 1] - xyz[j, 1], xyz[i, 2] - xyz[j, 2]
            if dx * dx + dy * dy + dz * dz <= reach:
                return True
    return False
