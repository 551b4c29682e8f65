"""The height of the ground at chosen places, unmoved by points above or below it."""

from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from ease.geometry.plan_grid import compass, plan_keys
from ease.geometry.runs import run_starts

Kind = Literal["ground", "floors", "unclassified"]

_PROBES = np.vstack([[0, 0], compass(8)])
_COLUMNS_PER_PROBE = 4
_LAYERS = 3  # of each column's lowest samples; noise may lie under the ground
_TRIPLES = np.random.default_rng(0).integers(0, len(_PROBES) * _COLUMNS_PER_PROBE, (96, 3))
_TOLERANCE, _TOLERANCE_PER_METRE = 0.2, 0.03  # of a plane, and its growth with the gap to bridge
_COST_BELOW = 2.0  # of a point under a plane, where one on it gains 1
_STEEPEST = 2.0
_LEVELLING = 0.02  # pulls a slope that few points determine towards zero
_FLOOR_SLACK = 0.3  # metres by which an object may reach under its floor
_VIEWS = (14.0, 5.0, 0.0)  # metres: the gaps that ever closer fits bridge
_LEAST_STEP, _KNOLL_SLOPE = 2.0, 0.6  # a closer fit this far over a wider one is not the ground
_NOISE_SUPPORT = 0.3  # nor is one under it, with this share of the points
_BATCH = 64


class GroundSamples:
    """The lowest points [n, 3] of voxels of size `cell`, which held `counts` points. n > 0."""

    def __init__(self, xyz: np.ndarray, counts: np.ndarray, cell: float) -> None:
        keys = plan_keys(xyz, cell)
        order = np.lexsort([xyz[:, 2], keys])
        self.xyz, self.counts, self.cell = xyz[order], counts[order], cell
        self.starts = run_starts(keys[order])  # of each column of voxels
        self.ends = np.append(self.starts[1:], len(xyz))
        self.tree = KDTree(self.xyz[self.starts, :2], balanced_tree=False)

    def levels(self, places: np.ndarray, reach: float, kind: Kind) -> np.ndarray:
        """[places]: the z of the lowest well-supported surface, or NaN with none within `reach`.

        Among floors, it is the nearest one under each of the `places` [m, 3] instead.
        """
        levels = np.full(len(places), np.nan)
        gaps = self.tree.query(places[:, :2])[0]
        near = np.flatnonzero(gaps < reach)
        for start in range(0, len(near), _BATCH):
            rows = near[start : start + _BATCH]
            if kind == "unclassified":
                levels[rows] = self._coarse_to_fine(places[rows], gaps[rows])
            else:
                levels[rows] = self._fit_around(places[rows], gaps[rows], kind == "floors")[0]
        return levels

    def _coarse_to_fine(self, places: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Close by there may be only canopy, or only noise, which a wider view gives away."""
        level, support = self._fit_around(places, np.maximum(gaps, _VIEWS[0]))
        for wide, narrow in pairwise(_VIEWS):
            closer, its_support = self._fit_around(places, np.maximum(gaps, narrow))
            is_canopy = closer > level + _LEAST_STEP + _KNOLL_SLOPE * wide
            is_noise = (closer < level - _LEAST_STEP) & (its_support < _NOISE_SUPPORT * support)
            trusted = ~(is_canopy | is_noise)
            level[trusted], support[trusted] = closer[trusted], its_support[trusted]
        return level

    def _fit_around(
        self, places: np.ndarray, gaps: np.ndarray, floors: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The level, and the mean number of points in the voxels that gave it."""
        # Probes on a ring find the ground on every side of a roof, not only on the nearest.
        probes = places[:, None, :2] + _PROBES * (1.5 * gaps + 2 * self.cell)[:, None, None]
        columns = self.tree.query(probes, _COLUMNS_PER_PROBE)[1].reshape(len(places), -1)
        first, end = self.starts.take(columns, mode="wrap"), self.ends.take(columns, mode="wrap")
        if floors:
            first = _highest_under(self.xyz[:, 2], first, end, places[:, 2:] + _FLOOR_SLACK)
            end = first + 1
        picked = np.hstack([first + layer for layer in range(_LAYERS)])
        last = np.tile(end - 1, _LAYERS)
        counts = self.counts[np.minimum(picked, last)] * (picked <= last)
        around = self.xyz[np.minimum(picked, last)] - places[:, None]
        arrays = (values.astype(np.float32) for values in (around, counts, gaps + self.cell))
        height, support = _fit(0 if floors else _COST_BELOW, *arrays)
        return places[:, 2] + height, support


def _highest_under(
    z: np.ndarray, first: np.ndarray, end: np.ndarray, limit: np.ndarray
) -> np.ndarray:
    """In each rising run of `z`, the last row under the limit, or else the first."""
    while (higher := (first + 1 < end) & (z[np.minimum(first + 1, end - 1)] <= limit)).any():
        first = first + higher
    return first


def _fit(
    cost_below: float, around: np.ndarray, counts: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The height at x = y = 0 of the best plane through each set of `around` [sets, n, 3]."""
    a, b, c = around[:, _TRIPLES].transpose(2, 0, 1, 3)
    normals = np.cross(b - a, c - a)
    usable = np.hypot(normals[..., 0], normals[..., 1]) < _STEEPEST * np.abs(normals[..., 2])
    normals[~usable] = (0, 0, 1)
    normals /= normals[..., 2:]
    tolerance = (_TOLERANCE + _TOLERANCE_PER_METRE * scale)[:, None, None]
    planes = np.dstack([normals, -(normals * a).sum(axis=2)]) / tolerance  # [sets, triples, 4]
    above = planes @ np.dstack([around, np.ones_like(counts)]).transpose(0, 2, 1)  # in tolerances
    shortfall = np.square(above)  # twice what a point gains less than one on the plane
    np.minimum(shortfall, 2, out=shortfall)
    shortfall += (above < -3) * np.float32(2 * cost_below)
    best = (shortfall @ np.sqrt(counts)[..., None])[..., 0].argmin(axis=1)
    on_plane = np.abs(above[np.arange(len(around)), best]) < 1.5
    on_plane &= counts > 0

    xy, z = around[..., :2] / scale[:, None, None], around[..., 2]
    weights = on_plane / (0.5 + (xy**2).sum(axis=2)) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    terms = np.dstack([np.ones_like(z), xy])
    weighted = (terms * weights[..., None]).transpose(0, 2, 1)
    damping = np.diag([0, _LEVELLING, _LEVELLING])
    height = np.linalg.solve(weighted @ terms + damping, weighted @ z[..., None])[:, 0, 0]
    return height, (counts * on_plane).sum(axis=1) / on_plane.sum(axis=1)
