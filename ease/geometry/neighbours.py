"""Each point's nearest points. A leaf's points share one walk through the tree."""

import numba
import numpy as np

from ease.geometry.tree import (
    LEAF_POINTS,
    MAX_DEPTH,
    NOBODY,
    describe,
    gather_near,
    leaves_near,
    share_leaves,
    split,
    squared_diagonal,
)

NEIGHBOURS = 16


def nearest_neighbours(xyz: np.ndarray, k: int = NEIGHBOURS) -> np.ndarray:
    """Rows of the k points nearest each finite point, itself included; fewer in a small cloud."""
    if not len(xyz):
        return np.zeros((0, 1), np.int32)
    points = np.array(xyz, np.float64, order="C")
    if not np.isfinite(points).all():
        raise ValueError("neighbours need finite positions")
    nearest = np.empty((len(xyz), min(k, len(xyz))), np.int32)
    rows, spans, children = split(points)
    boxes, owners, enough = describe(points, np.zeros_like(rows), spans, children, k)

    def search(leaves: np.ndarray) -> None:
        _search(leaves, points, rows, spans, children, boxes, owners, enough, nearest)

    share_leaves(search, np.flatnonzero(children == 0))
    return nearest


@numba.njit(cache=True, nogil=True)
def _search(
    leaves: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray,
    spans: np.ndarray,
    children: np.ndarray,
    boxes: np.ndarray,
    owners: np.ndarray,
    enough: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """Fill in the points of these leaves, widening the search until each has its neighbours."""
    k = nearest.shape[1]
    stack, found = np.empty(MAX_DEPTH, np.int32), np.empty(len(spans), np.int32)
    near, near_rows = np.empty((4, 1024), np.float64), np.empty((2, 1024), np.int32)
    best, pending = np.empty(k, np.float64), np.empty(LEAF_POINTS, np.int32)
    for leaf in leaves:
        waiting, box = spans[leaf, 1] - spans[leaf, 0], boxes[leaf]
        for place in range(waiting):
            pending[place] = spans[leaf, 0] + place
        reach = max(squared_diagonal(box) * k / (3 * max(waiting, k)), enough[leaf] * 1e-4)
        while waiting:
            hits = leaves_near(leaf, reach, NOBODY, children, boxes, owners, stack, found)
            if hits * LEAF_POINTS > near.shape[1]:
                near = np.empty((4, hits * LEAF_POINTS), np.float64)
                near_rows = np.empty((2, hits * LEAF_POINTS), np.int32)
            count = gather_near(box, reach, found[:hits], spans, points, rows, near, near_rows[0])
            undecided, guess = 0, reach
            for i in pending[:waiting]:
                if _choose(points[i], near, near_rows, count, guess, reach, best, nearest[rows[i]]):
                    guess = min(1.3 * best[k - 1], reach)
                else:
                    pending[undecided] = i
                    undecided += 1
            waiting, reach = undecided, reach * 3 or np.inf


@numba.njit(inline="always")
def _choose(
    point: np.ndarray,
    near: np.ndarray,
    near_rows: np.ndarray,
    count: int,
    guess: float,
    reach: float,
    best: np.ndarray,
    chosen: np.ndarray,
) -> bool:
    """Sort the nearest into `chosen`, unless too few lie within the squared `reach`.

    Sorting is the dear part, so it is given only those within `guess`, if they are enough.
    """
    k, (x, y, z) = len(best), point
    within_guess = within_reach = 0
    for j in range(count):
        dx, dy, dz = near[0, j] - x, near[1, j] - y, near[2, j] - z
        near[3, j] = distance = dx * dx + dy * dy + dz * dz
        within_guess += distance <= guess
        within_reach += distance <= reach
    if within_reach < k:
        return False
    limit, kept = guess if within_guess >= k else reach, 0
    for j in range(count):
        near_rows[1, np.uint32(kept)] = j
        kept += near[3, j] <= limit
    for turn in range(kept):
        column, place = np.uint32(near_rows[1, turn]), min(turn, k - 1)
        distance = near[3, column]
        if turn >= k and distance >= best[k - 1]:
            continue
        while place > 0 and best[np.uint32(place - 1)] > distance:
            here, before = np.uint32(place), np.uint32(place - 1)
            best[here], chosen[here] = best[before], chosen[before]
            place -= 1
        best[np.uint32(place)], chosen[np.uint32(place)] = distance, near_rows[0, column]
    return True
