"""A bounded summary of where a cloud of any size lies, unmoved by stray points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

SAMPLE_POINTS = 100_000
FAR = 100  # times the size of the cloud's middle
LEAST_PILE = 10  # points in one place
EXTREME_POINTS = 64  # kept from each end of each axis
# Keeps coordinates that were rounded to millimetres off the voxels' borders, where the last
# binary digit would decide their side.
ANCHOR_MARGIN = 0.000_371


@dataclass(frozen=True)
class CloudSummary:
    points: np.ndarray  # float64 [n, 3]: finite points from all over the cloud
    extremes: np.ndarray  # float64 [m, 3]: its outermost finite points
    count: int  # of finite points in the whole cloud

    @cached_property
    def _middle(self) -> np.ndarray:
        if not len(self.points):
            return np.zeros((2, 3))
        points = _without_piles(self.points)
        low, high = _quantiles(points, 0.2)
        near = _inside(points, low, high, FAR * (high - low).max())
        return _quantiles(near if (high > low).any() and len(near) else points, 0.01)

    @property
    def low(self) -> np.ndarray:
        """The corner of the box that leaves out 1% of the points on each side."""
        return self._middle[0]

    @property
    def high(self) -> np.ndarray:
        return self._middle[1]

    @property
    def size(self) -> np.ndarray:
        return self.high - self.low

    @property
    def box(self) -> tuple[float, ...] | None:
        """The lowest corner of all the points, and then the highest."""
        ends = self.extremes
        return (*ends.min(axis=0).tolist(), *ends.max(axis=0).tolist()) if len(ends) else None

    @cached_property
    def bulk(self) -> np.ndarray:
        """The sampled points, without those far from the rest."""
        return _inside(self.points, self.low, self.high, 0.05 * self.size.max())

    @property
    def anchor(self) -> np.ndarray:
        """The cloud's lowest corner, which moves with the cloud and ignores distant strays."""
        known = np.vstack([self.extremes, self.points])  # once turned, others may be outermost
        near = np.vstack([known.compress(self.is_near(known), axis=0), self.low])
        return np.array([values.min() for values in near.T]) - ANCHOR_MARGIN

    def is_near(self, points: np.ndarray) -> np.ndarray:
        """Per point: it is no further from the cloud's middle than that is long."""
        return _in_box(points, self.low, self.high, self.size.max())

    def transformed(self, matrix: np.ndarray) -> "CloudSummary":
        if np.array_equal(matrix, np.eye(3)):
            return self
        with np.errstate(over="ignore", invalid="ignore"):
            return CloudSummary(self.points @ matrix.T, self.extremes @ matrix.T, self.count)


def _without_piles(points: np.ndarray) -> np.ndarray:
    """Some scanners write every missed return at one place, mostly zero, which is no surface."""
    with np.errstate(over="ignore", invalid="ignore"):
        keys = points[:, 0] + np.e * points[:, 1] + np.pi * points[:, 2]
    ordered, pile = np.sort(keys), max(LEAST_PILE, len(keys) // 200)
    piled = np.unique(ordered[pile:][ordered[pile:] == ordered[:-pile]])
    rest = points[~np.isin(keys, piled)] if len(piled) else points
    return rest if len(rest) > pile else points


def _quantiles(points: np.ndarray, share: float) -> np.ndarray:
    ordered, skipped = np.sort(np.ascontiguousarray(points.T)), int(share * len(points))
    return ordered[:, [skipped, ~skipped]].T


def _in_box(points: np.ndarray, low: np.ndarray, high: np.ndarray, margin: float) -> np.ndarray:
    x, y, z = ((points >= low - margin) & (points <= high + margin)).T
    return x & y & z


def _inside(points: np.ndarray, low: np.ndarray, high: np.ndarray, margin: float) -> np.ndarray:
    return points.compress(_in_box(points, low, high, margin), axis=0)


class CloudSummariser:
    """Builds a CloudSummary from a cloud of `total` rows that arrives in pieces."""

    def __init__(self, total: int) -> None:
        self.share = SAMPLE_POINTS / max(total, SAMPLE_POINTS)
        self.random = np.random.default_rng(0)
        self.points = [np.empty((0, 3))]
        self.extremes = np.empty((0, 3))
        self.count = 0

    def add(self, xyz: np.ndarray) -> None:
        if not np.isfinite(xyz).all():
            xyz = xyz[np.isfinite(xyz).all(axis=1)]
        self.count += len(xyz)
        rows = np.arange(len(xyz))
        if self.share < 1:
            wanted = int(np.ceil(len(xyz) * self.share))
            rows = np.sort(self.random.choice(len(xyz), wanted, replace=False))
        self.points.append(xyz[rows])
        self.extremes = _outermost(np.vstack([self.extremes, _outermost(xyz)]))

    def finish(self) -> CloudSummary:
        return CloudSummary(np.concatenate(self.points), self.extremes, self.count)


def _outermost(xyz: np.ndarray) -> np.ndarray:
    if len(xyz) <= 6 * EXTREME_POINTS:
        return xyz
    rows = []
    for values in xyz.T:
        # Bounds from a few points spare partitioning them all.
        few = np.sort(values[:: max(1, len(values) // (64 * EXTREME_POINTS))])
        for sign, outer in (
            (1, values <= few[EXTREME_POINTS]),
            (-1, values >= few[~EXTREME_POINTS]),
        ):
            found = np.flatnonzero(outer)
            rows.append(
                found[np.argpartition(sign * values[found], EXTREME_POINTS)[:EXTREME_POINTS]]
            )
    return xyz[np.unique(np.concatenate(rows))]


def summarise_cloud(xyz: np.ndarray) -> CloudSummary:
    summariser = CloudSummariser(len(xyz))
    summariser.add(xyz)
    return summariser.finish()
