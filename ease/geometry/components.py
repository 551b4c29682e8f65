"""Connected parts of a point set: DBSCAN with one point as a core, without listing all pairs."""

import numpy as np
from numba import njit

from ease.geometry.voxels import voxelise

_CELLS_PER_DISTANCE = 1.75  # just over sqrt(3), so that a cell's diagonal is within the distance


def connected_parts(xyz: np.ndarray, distance: float) -> np.ndarray:
    """Per point, its part from 0, where points at most `distance` apart are connected."""
    from scipy.spatial import KDTree

    # Points in one cell are always connected, and connected points are at most two cells apart.
    cells = voxelise(xyz, distance / _CELLS_PER_DISTANCE)
    pairs = KDTree(cells.coords).query_pairs(2, p=np.inf, output_type="ndarray")
    steps = np.abs(cells.coords[pairs[:, 0]] - cells.coords[pairs[:, 1]]).sum(1)
    by_cell = np.ascontiguousarray(xyz[np.argsort(cells.of_point)], np.float64)
    starts = np.append(0, np.bincount(cells.of_point).cumsum())
    roots = _join_cells(by_cell, starts, pairs[np.argsort(steps)], distance**2)
    return np.unique(roots, return_inverse=True)[1][cells.of_point]


@njit(cache=True, nogil=True)
def _join_cells(xyz: np.ndarray, starts: np.ndarray, pairs: np.ndarray, reach: float) -> np.ndarray:
    parent = np.arange(len(starts) - 1)
    for a, b in pairs:
        root_a, root_b = find_root(parent, a), find_root(parent, b)
        first, second = xyz[starts[a] : starts[a + 1]], xyz[starts[b] : starts[b + 1]]
        if root_a != root_b and _touch(first, second, reach):
            parent[root_a] = root_b
    for cell in range(len(parent)):
        parent[cell] = find_root(parent, cell)
    return parent


@njit(cache=True, nogil=True)
def _touch(first: np.ndarray, second: np.ndarray, reach: float) -> bool:
    for a in first:
        for b in second:
            if (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2 <= reach:
                return True
    return False


@njit(inline="always")
def find_root(parent: np.ndarray, node: int) -> int:
    """Union-find, with path halving."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
