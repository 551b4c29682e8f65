"""Where the data ends, seen from above. Shadows and narrow water are no edge."""

import numpy as np
from scipy.spatial import KDTree

from ease.geometry.plan_grid import compass

VOID_RADIUS = 20.0  # metres: an empty circle of this size lies outside the data
_DIRECTIONS = compass(96)
_PROBE_STEP = 4.0


def at_edge(data: np.ndarray, places: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Whether a void in `data` [n, 2] comes within each of the `places`' [m, 2] tolerance."""
    tree = KDTree(data, balanced_tree=False)

    def is_void(centres: np.ndarray, radius: float) -> np.ndarray:
        return np.isinf(tree.query(centres, distance_upper_bound=radius)[0])

    # A coarse search spares most places the fine one.
    reach = VOID_RADIUS + tolerance + _PROBE_STEP
    low, high = places.min(axis=0) - reach.max(), places.max(axis=0) + reach.max()
    probes = np.mgrid[low[0] : high[0] : _PROBE_STEP, low[1] : high[1] : _PROBE_STEP]
    probes = probes.reshape(2, -1).T
    slack = _PROBE_STEP / np.sqrt(2)
    voids = KDTree(probes[is_void(probes, VOID_RADIUS - slack)])
    found = voids.query(places, distance_upper_bound=reach.max())[0] < reach
    centres = places[found, None] + _DIRECTIONS * (VOID_RADIUS + tolerance[found, None, None])
    possible = np.isfinite(voids.query(centres, distance_upper_bound=slack + 0.01)[0])
    possible[possible] = is_void(centres[possible], VOID_RADIUS)
    found[found] = possible.any(axis=1)
    return found
