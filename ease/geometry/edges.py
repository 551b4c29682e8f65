"""Pseudo edge labels: the points that lie where objects meet.

A point is an edge when more than `tau` of its `k` nearest other points carry a different label.
At equal distance, points that do not differ come first, so row order never matters.

No neighbour list is built. The rule holds exactly when fewer than `k - tau` points that do not
differ lie as near as the (`tau` + 1)-th point that does. A k-d tree whose nodes know their labels
finds the few leaves where that can happen.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
import numba
import numpy as np

from ease.errors import EaseError
from ease.types import UNSCORED

_LEAF_POINTS = 48
_MAX_DEPTH = 8192  # midpoint splits exhaust float64 on all three axes before this
_LEAVES_PER_JOB = 2048
_MIXED = -1
_NOBODY: Any = np.int32(-3)  # typed like an owner, so that one compilation serves both


class EdgeRule(msgspec.Struct, frozen=True):
    k: int = 20
    tau: int = 5

    def __post_init__(self) -> None:
        if not 0 <= self.tau < self.k:
            raise EaseError(f"tau must be from 0 to k - 1, but k is {self.k} and tau {self.tau}.")


PAPER_RULE = EdgeRule()


def edge_labels(
    xyz: np.ndarray, instance: np.ndarray, label: np.ndarray, rule: EdgeRule = PAPER_RULE
) -> np.ndarray:
    """Whether each point is an edge. The arguments follow `Scene`; positions must be finite.

    Background points differ by `label`. Unscored points are never edges and never differ.
    """
    edge = np.zeros(len(xyz), bool)
    if not len(xyz):
        return edge
    points = np.array(xyz, np.float64, order="C")
    if not np.isfinite(points).all():
        raise ValueError("edge labels need finite positions")
    owner = np.where(instance >= 0, instance, instance.max() + 4 + label).astype(np.int32)
    owner[instance == UNSCORED] = UNSCORED
    rows, spans, children = _split(points)
    owner = owner[rows]
    boxes, owners, enough = _describe(points, owner, spans, children, rule.k)
    leaves = np.flatnonzero((children == 0) & (owners != UNSCORED))

    def mark(start: int) -> None:
        some = leaves[start : start + _LEAVES_PER_JOB]
        _mark(some, points, owner, spans, children, boxes, owners, enough, rule.k, rule.tau, edge)

    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:  # type: ignore[attr-defined]
        list(pool.map(mark, range(0, len(leaves), _LEAVES_PER_JOB)))
    in_order = np.zeros_like(edge)
    in_order[rows[edge]] = True
    return in_order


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
def _split(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Reorder `points` into a tree: their old rows, each node's span, and its first child or 0."""
    rows = np.empty(len(points), np.int32)
    for i in range(len(points)):
        rows[i] = i
    spans = np.empty((2 * len(points), 2), np.int32)
    children = np.empty(2 * len(points), np.int32)
    stack, cells = np.empty(_MAX_DEPTH, np.int32), np.empty((_MAX_DEPTH, 6), np.float64)
    spans[0, 0], spans[0, 1], stack[0] = 0, len(points), 0
    _fit_box(points, spans[0, 0], spans[0, 1], cells[0])
    top, count = 0, 1
    while top >= 0:
        node, cell = stack[top], cells[top]
        start, end = spans[node, 0], spans[node, 1]
        if end - start <= _LEAF_POINTS:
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
def _squared_diagonal(box: np.ndarray) -> float:
    x, y, z = box[3] - box[0], box[4] - box[1], box[5] - box[2]
    return x * x + y * y + z * z


@numba.njit(cache=True, nogil=True)
def _joint_owner(first: int, second: int) -> int:
    if first == UNSCORED:
        return second
    return first if second == first or second == UNSCORED else _MIXED  # noqa: SIM109


@numba.njit(cache=True, nogil=True)
def _describe(
    points: np.ndarray, owner: np.ndarray, spans: np.ndarray, children: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per node: its box, its only owner or _MIXED, and a squared reach that holds k neighbours."""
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
        enough[node] = _squared_diagonal(boxes[node])
    for node in range(len(spans)):
        if children[node]:
            for child in range(children[node], children[node] + 2):
                if spans[child, 1] - spans[child, 0] <= k:
                    enough[child] = enough[node]
    return boxes, owners, enough


@numba.njit(cache=True, nogil=True)
def _leaves_near(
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
def _decide(
    x: float,
    y: float,
    z: float,
    own: int,
    near: np.ndarray,
    near_owner: np.ndarray,
    count: int,
    reach: float,
    k: int,
    nearest: np.ndarray,
) -> int:
    """1 for an edge, 0 for none, or -1 if the points within the squared `reach` cannot tell."""
    tau = len(nearest) - 1
    within = different = 0
    for j in range(count):
        dx, dy, dz = near[0, j] - x, near[1, j] - y, near[2, j] - z
        distance = dx * dx + dy * dy + dz * dz
        differs = (near_owner[j] != own) & (near_owner[j] != UNSCORED)
        near[3, j] = np.inf if differs else distance
        near[4, j] = distance if differs else np.inf
        within += distance <= reach
        different += (distance <= reach) & differs
    if different <= tau:
        return 0 if within - different > k - tau else -1
    for place in range(tau + 1):
        nearest[place] = reach
    for j in range(count):
        distance = near[4, j]
        if distance < nearest[tau]:
            for place in range(tau + 1):
                nearest[place], distance = (
                    min(nearest[place], distance),
                    max(nearest[place], distance),
                )
    alike, limit = 0, nearest[tau]  # the point counts itself
    for j in range(count):
        alike += near[3, j] <= limit
    return int(alike <= k - tau)


@numba.njit(inline="always")
def _is_repeat(points: np.ndarray, owner: np.ndarray, i: int, j: int) -> bool:
    same_xy = points[i, 0] == points[j, 0] and points[i, 1] == points[j, 1]
    return same_xy and points[i, 2] == points[j, 2] and owner[i] == owner[j]


@numba.njit(cache=True, nogil=True)
def _mark(
    leaves: np.ndarray,
    points: np.ndarray,
    owner: np.ndarray,
    spans: np.ndarray,
    children: np.ndarray,
    boxes: np.ndarray,
    owners: np.ndarray,
    enough: np.ndarray,
    k: int,
    tau: int,
    edge: np.ndarray,
) -> None:
    """Set `edge` for the points of these leaves, widening the search until each is decided."""
    stack, found = np.empty(_MAX_DEPTH, np.int32), np.empty(len(spans), np.int32)
    near, near_owner = np.empty((5, 1024), np.float64), np.empty(1024, np.int32)
    nearest, pending = np.empty(tau + 1, np.float64), np.empty(_LEAF_POINTS, np.int32)
    for leaf in leaves:
        if owners[leaf] != _MIXED and not _leaves_near(
            leaf, enough[leaf], owners[leaf], children, boxes, owners, stack, found[:1]
        ):
            continue
        waiting = 0
        for i in range(spans[leaf, 0], spans[leaf, 1]):
            pending[waiting] = i
            waiting += owner[i] != UNSCORED
        box = boxes[leaf]
        reach = max(_squared_diagonal(box) * k / (4 * _LEAF_POINTS), enough[leaf] * 1e-4)
        while waiting:
            count = 0
            hits = _leaves_near(leaf, reach, _NOBODY, children, boxes, owners, stack, found)
            if hits * _LEAF_POINTS > len(near_owner):
                near = np.empty((5, hits * _LEAF_POINTS), np.float64)
                near_owner = np.empty(hits * _LEAF_POINTS, np.int32)
            for other in found[:hits]:
                for i in range(np.uint64(spans[other, 0]), np.uint64(spans[other, 1])):
                    gap = 0.0
                    for axis in range(3):
                        near[axis, np.uint64(count)] = value = points[i, axis]
                        side = max(box[axis] - value, value - box[3 + axis], 0.0)
                        gap += side * side
                    near_owner[np.uint64(count)] = owner[i]
                    count += gap <= reach
            undecided, previous, verdict = 0, -1, 0
            for i in pending[:waiting]:
                x, y, z = points[i, 0], points[i, 1], points[i, 2]
                # Depth cameras put thousands of failed pixels on one spot.
                if not (previous >= 0 and _is_repeat(points, owner, i, previous)):
                    verdict = _decide(x, y, z, owner[i], near, near_owner, count, reach, k, nearest)
                previous = i
                edge[i] = verdict == 1
                pending[undecided] = i
                undecided += verdict < 0
            waiting = undecided if reach < enough[leaf] else 0
            reach = min(reach * 3 or np.inf, enough[leaf])
