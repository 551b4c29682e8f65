"""Pseudo edge labels: the points that lie where objects meet.

A point is an edge when more than `tau` of its `k` nearest other points carry a different label.
At equal distance, points that do not differ come first, so row order never matters.

No neighbour list is built. The rule holds exactly when fewer than `k - tau` points that do not
differ lie as near as the (`tau` + 1)-th point that does. A k-d tree whose nodes know their labels
finds the few leaves where that can happen.
"""

import msgspec
import numba
import numpy as np

from ease.core.errors import EaseError
from ease.core.types import UNSCORED
from ease.geometry.tree import (
    LEAF_POINTS,
    MAX_DEPTH,
    MIXED,
    NOBODY,
    describe,
    gather_near,
    leaves_near,
    share_leaves,
    split,
    squared_diagonal,
)

_UNDECIDED, _NO_EDGE, _EDGE = -1, 0, 1
# Rows of the scratch array `near`, after x, y and z: squared distances, or infinity.
_TO_ALIKE, _TO_DIFFERENT, _NEAR_ROWS = 3, 4, 5
_FIRST_CAPACITY = 1024
# A leaf's squared reach starts no lower than this share of what is surely enough, and then grows.
_LEAST_REACH, _REACH_GROWTH = 1e-4, 3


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
    # Each kind of background is an owner after the instances. Ids and labels start at UNSCORED.
    background = instance.max() - 2 * UNSCORED + label
    owner = np.where(instance >= 0, instance, background).astype(np.int32)
    owner[instance == UNSCORED] = UNSCORED
    rows, spans, children = split(points)
    owner = owner[rows]
    boxes, owners, enough = describe(points, owner, spans, children, rule.k)
    leaves = np.flatnonzero((children == 0) & (owners != UNSCORED))

    def mark(some: np.ndarray) -> None:
        _mark(some, points, owner, spans, children, boxes, owners, enough, rule.k, rule.tau, edge)

    share_leaves(mark, leaves)
    in_order = np.zeros_like(edge)
    in_order[rows[edge]] = True
    return in_order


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
    """_EDGE, _NO_EDGE, or _UNDECIDED if the points within the squared `reach` cannot tell."""
    tau = len(nearest) - 1
    within = different = 0
    for j in range(count):
        dx, dy, dz = near[0, j] - x, near[1, j] - y, near[2, j] - z
        distance = dx * dx + dy * dy + dz * dz
        differs = (near_owner[j] != own) & (near_owner[j] != UNSCORED)
        near[_TO_ALIKE, j] = np.inf if differs else distance
        near[_TO_DIFFERENT, j] = distance if differs else np.inf
        within += distance <= reach
        different += (distance <= reach) & differs
    if different <= tau:
        return _NO_EDGE if within - different > k - tau else _UNDECIDED
    for place in range(tau + 1):
        nearest[place] = reach
    for j in range(count):
        distance = near[_TO_DIFFERENT, j]
        if distance < nearest[tau]:  # insert it in order, without a branch
            for place in range(tau + 1):
                nearest[place], distance = (
                    min(nearest[place], distance),
                    max(nearest[place], distance),
                )
    alike, limit = 0, nearest[tau]  # the point counts itself
    for j in range(count):
        alike += near[_TO_ALIKE, j] <= limit
    return _EDGE if alike <= k - tau else _NO_EDGE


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
    stack, found = np.empty(MAX_DEPTH, np.int32), np.empty(len(spans), np.int32)
    near = np.empty((_NEAR_ROWS, _FIRST_CAPACITY), np.float64)
    near_owner = np.empty(_FIRST_CAPACITY, np.int32)
    nearest, pending = np.empty(tau + 1, np.float64), np.empty(LEAF_POINTS, np.int32)
    for leaf in leaves:
        if owners[leaf] != MIXED and not leaves_near(
            leaf, enough[leaf], owners[leaf], children, boxes, owners, stack, found[:1]
        ):
            continue
        waiting = 0
        for i in range(spans[leaf, 0], spans[leaf, 1]):
            pending[waiting] = i
            waiting += owner[i] != UNSCORED
        box = boxes[leaf]
        reach = max(squared_diagonal(box) * k / (4 * LEAF_POINTS), enough[leaf] * _LEAST_REACH)
        while waiting:
            hits = leaves_near(leaf, reach, NOBODY, children, boxes, owners, stack, found)
            if hits * LEAF_POINTS > len(near_owner):
                near = np.empty((_NEAR_ROWS, hits * LEAF_POINTS), np.float64)
                near_owner = np.empty(hits * LEAF_POINTS, np.int32)
            count = gather_near(box, reach, found[:hits], spans, points, owner, near, near_owner)
            undecided, previous, verdict = 0, -1, _NO_EDGE
            for i in pending[:waiting]:
                x, y, z = points[i, 0], points[i, 1], points[i, 2]
                # Depth cameras put thousands of failed pixels on one spot.
                if not (previous >= 0 and _is_repeat(points, owner, i, previous)):
                    verdict = _decide(x, y, z, owner[i], near, near_owner, count, reach, k, nearest)
                previous = i
                edge[i] = verdict == _EDGE
                pending[undecided] = i
                undecided += verdict == _UNDECIDED
            waiting = undecided if reach < enough[leaf] else 0
            reach = min(reach * _REACH_GROWTH, enough[leaf]) if reach else enough[leaf]
