"""The height of the ground at chosen places, unmoved by points above or below it."""

import numpy as np
from scipy.spatial import KDTree

from ease.geometry.plan_grid import cell_keys, compass
from ease.geometry.runs import run_starts

_PROBES = np.vstack([[0, 0], compass(8)])
_COLUMNS_PER_PROBE = 4
_LAYERS = 3  # of each column's lowest samples; noise may lie under the ground
_TRIPLES = np.random.default_rng(0).integers(0, len(_PROBES) * _COLUMNS_PER_PROBE, (96, 3))
_TOLERANCE, _TOLERANCE_PER_METRE = 0.2, 0.03  # of a plane, and its growth with the gap to bridge
_COST_BELOW = 2.0  # of a point under a plane, where one on it gains 1
_STEEPEST = 2.0
_LEVELLING = 0.02  # pulls a slope that few points determine towards zero
_FLOOR_SLACK = 0.3  # metres by which an object may reach under its floor
_BATCH = 256


def ground_levels(
    samples: np.ndarray,
    counts: np.ndarray,
    cell: float,
    places: np.ndarray,
    reach: float,
    storeys: bool = False,
) -> np.ndarray:
    """[places]: the lowest well-supported surface, or NaN with no sample within `reach`.

    `samples` [n, 3] are the lowest points of voxels of size `cell`, which held `counts` points.
    With `storeys`, it is the nearest surface under each of the `places` [m, 3] instead.
    """
    levels = np.full(len(places), np.nan)
    if not len(samples):
        return levels
    keys = cell_keys(samples, cell)
    order = np.lexsort([samples[:, 2], keys])
    samples, counts, starts = samples[order], counts[order], run_starts(keys[order])
    ends = np.append(starts[1:], len(samples))
    tree = KDTree(samples[starts, :2], balanced_tree=False)
    gaps = tree.query(places[:, :2])[0]
    near = np.flatnonzero(gaps < reach)
    for rows in np.split(near, range(_BATCH, len(near), _BATCH)) if len(near) else ():
        place, gap = places[rows], gaps[rows]
        # Probes on a ring find the ground on every side of a roof, not only on the nearest.
        probes = place[:, None, :2] + _PROBES * (1.5 * gap + 2 * cell)[:, None, None]
        columns = tree.query(probes, _COLUMNS_PER_PROBE)[1].reshape(len(rows), -1) % len(starts)
        first, end = starts[columns], ends[columns]
        if storeys:
            first = _highest_under(samples[:, 2], first, end, place[:, 2:] + _FLOOR_SLACK)
            end = first + 1
        picked = np.hstack([first + layer for layer in range(_LAYERS)])
        last = np.tile(end - 1, _LAYERS)
        weights = np.sqrt(counts[np.minimum(picked, last)]) * (picked <= last)
        around = samples[np.minimum(picked, last)] - (place * [1, 1, 0])[:, None]
        levels[rows] = _fit(around, weights, gap + cell, 0 if storeys else _COST_BELOW)
    return levels


def _highest_under(
    z: np.ndarray, first: np.ndarray, end: np.ndarray, limit: np.ndarray
) -> np.ndarray:
    """In each rising run of `z`, the last row under the limit, or else the first."""
    while (higher := (first + 1 < end) & (z[np.minimum(first + 1, end - 1)] <= limit)).any():
        first = first + higher
    return first


def _fit(
    around: np.ndarray, weights: np.ndarray, scale: np.ndarray, cost_below: float
) -> np.ndarray:
    """The height at x = y = 0 of the best plane through each set of `around` [sets, n, 3]."""
    a, b, c = around[:, _TRIPLES].transpose(2, 0, 1, 3)
    normals = np.cross(b - a, c - a)
    usable = np.hypot(normals[..., 0], normals[..., 1]) < _STEEPEST * np.abs(normals[..., 2])
    normals[~usable] = (0, 0, 1)
    normals /= normals[..., 2:]
    above = normals @ around.transpose(0, 2, 1) - (normals * a).sum(axis=2, keepdims=True)
    tolerance = (_TOLERANCE + _TOLERANCE_PER_METRE * scale)[:, None, None]
    gain = np.maximum(1 - (above / tolerance) ** 2 / 2, 0) - cost_below * (above < -3 * tolerance)
    best = (gain @ weights[..., None])[..., 0].argmax(axis=1)
    on_plane = np.abs(above[np.arange(len(around)), best]) < 1.5 * tolerance[:, 0]

    xy, z = around[..., :2] / scale[:, None, None], around[..., 2]
    weights = on_plane * (weights > 0) / (0.5 + (xy**2).sum(axis=2)) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    terms = np.dstack([np.ones_like(z), xy])
    weighted = (terms * weights[..., None]).transpose(0, 2, 1)
    damping = np.diag([0, _LEVELLING, _LEVELLING])
    return np.linalg.solve(weighted @ terms + damping, weighted @ z[..., None])[:, 0, 0]
