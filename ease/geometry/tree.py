"""The k-d tree of the edge labels, whose nodes know whether all their points have the same owner.

A box is (low x, y, z, high x, y, z). A node's children are adjacent, and its span is its range of
the reordered points. Unsigned indices spare numba's test for negative ones.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np

from ease.core.types import UNSCORED

LEAF_POINTS = 48
MAX_DEPTH = 8192  # midpoint splits exhaust float64 on all three axes before this
_LEAVES_PER_JOB = 512
MIXED = -1  # the owner of a node whose points have several
NOBODY: Any = np.int32(-3)  # typed like an owner, so that one compilation serves both


def share_leaves(work: Callable[[np.ndarray], None], leaves: np.ndarray) -> None:
    """Call `work` on runs of the leaves, on every core."""
    jobs = np.split(leaves, range(_LEAVES_PER_JOB, len(leaves), _LEAVES_PER_JOB))
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:  # type: ignore[attr-defined]
        list(pool.map(work, jobs))


@numba.njit(cache=True, nogil=True)
def _fit_box(points: np.ndarray, start: int, end: int, box: np.ndarray) -> None:
    for axis in range(3):
        low = high = points[start, axis]
        for i in range(start + 1, end):
            low, high = min(low, points[i, axis]), max(high, points[i, axis])
        box[axis], box[3 + axis] = low, high


@numba.njit(cache=True, nogil=True)
def _partition(
    points: np.ndarray, rows: np.ndarray, start: int, end: int, axis: int, cut: float
) -> int:
    """Move the points below `cut` to the front. It always swaps, as a branch would be slower."""
    middle = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(end)):
        below = points[i, np.uint64(axis)] < cut
        for column in range(3):
            points[i, column], points[middle, column] = points[middle, column], points[i, column]
        rows[i], rows[middle] = rows[middle], rows[i]
        middle += np.uint64(below)
    return int(middle)


@numba.njit(cache=True, nogil=True)
def split(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Reorder `points` into a tree: their old rows, each node's span, and its first child or 0."""
    rows = np.empty(len(points), np.int32)
    for i in range(len(points)):
        rows[i] = i
    spans = np.empty((2 * len(points), 2), np.int32)
    children = np.empty(2 * len(points), np.int32)
    stack, cells = np.empty(MAX_DEPTH, np.int32), np.empty((MAX_DEPTH, 6), np.float64)
    spans[0, 0], spans[0, 1], stack[0] = 0, len(points), 0
    _fit_box(points, spans[0, 0], spans[0, 1], cells[0])
    top, count = 0, 1
    while top >= 0:
        node, cell = stack[top], cells[top]
        start, end = spans[node, 0], spans[node, 1]
        if end - start <= LEAF_POINTS:
            children[node] = 0
            top -= 1
            continue
        axis = 0
        for other in range(1, 3):
            if cell[3 + other] - cell[other] > cell[3 + axis] - cell[axis]:
                axis = other
        cut = cell[axis] / 2 + cell[3 + axis] / 2
        if cut <= cell[axis]:  # no float lies between the two sides
            cut = cell[3 + axis]
        if cell[axis] == cell[3 + axis]:
            middle = (start + end) // 2
        else:
            middle = np.int64(_partition(points, rows, start, end, axis, cut))
        if middle in (np.int64(start), np.int64(end)):
            _fit_box(points, start, end, cell)
            continue
        children[node] = count
        spans[count, 0], spans[count, 1] = start, middle
        spans[count + 1, 0], spans[count + 1, 1] = middle, end
        for side in range(6):
            cells[top + 1, side] = cell[side]
        cell[axis] = cells[top + 1, 3 + axis] = cut
        stack[top], stack[top + 1] = count + 1, count
        top, count = top + 1, count + 2
    return rows, spans[:count], children[:count]


@numba.njit(cache=True, nogil=True)
def squared_diagonal(box: np.ndarray) -> float:
    x, y, z = box[3] - box[0], box[4] - box[1], box[5] - box[2]
    return x * x + y * y + z * z


@numba.njit(cache=True, nogil=True)
def _joint_owner(first: int, second: int) -> int:
    if first == UNSCORED:
        return second
    return first if second == first or second == UNSCORED else MIXED  # noqa: SIM109


@numba.njit(cache=True, nogil=True)
def describe(
    points: np.ndarray, owner: np.ndarray, spans: np.ndarray, children: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per node: its box, its only owner or MIXED, and a squared reach that holds k neighbours."""
    boxes = np.empty((len(spans), 6), np.float64)
    owners, enough = np.empty(len(spans), np.int32), np.empty(len(spans), np.float64)
    for node in range(len(spans) - 1, -1, -1):
        child = children[node]
        if child:
            owners[node] = _joint_owner(owners[child], owners[child + 1])
            for axis in range(3):
                boxes[node, axis] = min(boxes[child, axis], boxes[child + 1, axis])
                boxes[node, 3 + axis] = max(boxes[child, 3 + axis], boxes[child + 1, 3 + axis])
        else:
            _fit_box(points, spans[node, 0], spans[node, 1], boxes[node])
            owners[node] = UNSCORED
            for i in range(spans[node, 0], spans[node, 1]):
                owners[node] = _joint_owner(owners[node], owner[i])
        enough[node] = squared_diagonal(boxes[node])
    for node in range(len(spans)):
        if children[node]:
            for child in range(children[node], children[node] + 2):
                if spans[child, 1] - spans[child, 0] <= k:
                    enough[child] = enough[node]
    return boxes, owners, enough


@numba.njit(cache=True, nogil=True)
def leaves_near(
    leaf: int,
    reach: float,
    skipped_owner: int,
    children: np.ndarray,
    boxes: np.ndarray,
    owners: np.ndarray,
    stack: np.ndarray,
    found: np.ndarray,
) -> int:
    """Fill `found` with leaves within the squared `reach`, until it is full. Returns how many."""
    stack[0], top, count = 0, 0, 0
    while top >= 0 and count < len(found):
        node = stack[top]
        top -= 1
        if owners[node] == skipped_owner:
            continue
        gap = 0.0
        for axis in range(3):
            above = boxes[node, axis] - boxes[leaf, 3 + axis]
            below = boxes[leaf, axis] - boxes[node, 3 + axis]
            side = max(above, below, 0.0)
            gap += side * side
        if gap > reach:
            continue
        if children[node]:
            stack[top + 1], stack[top + 2] = children[node], children[node] + 1
            top += 2
        else:
            found[count] = node
            count += 1
    return count


@numba.njit(cache=True, nogil=True)
def gather_near(
    box: np.ndarray,
    reach: float,
    leaves: np.ndarray,
    spans: np.ndarray,
    points: np.ndarray,
    tags: np.ndarray,
    near: np.ndarray,
    near_tags: np.ndarray,
) -> int:
    """Copy the leaves' points within the squared `reach` of `box` to columns, and count them."""
    count = 0
    for leaf in leaves:
        for i in range(np.uint64(spans[leaf, 0]), np.uint64(spans[leaf, 1])):
            gap = 0.0
            for axis in range(3):
                near[axis, np.uint64(count)] = value = points[i, axis]
                side = max(box[axis] - value, value - box[3 + axis], 0.0)
                gap += side * side
            near_tags[np.uint64(count)] = tags[i]
            count += gap <= reach  # or the next point overwrites it: a branch would be slower
    return count
