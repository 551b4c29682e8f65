"""Soft shadows worked out once per point, so that a viewer shows shape without surface normals."""

import numpy as np
from scipy.spatial import KDTree

from ease.export.render import View

# A bright side and a dim side tell walls and roof slopes apart.
_SKY = [
    (View(azimuth, elevation), 1 + 0.8 * np.cos(np.radians(azimuth + 35)))
    for elevation, azimuths in ((22, range(0, 360, 60)), (48, range(30, 360, 90)), (75, (-35, 145)))
    for azimuth in azimuths
]
_GRID = 2048


def point_spacing(xyz: np.ndarray) -> float:
    """The usual distance between neighbours, for points that lie on surfaces in random order."""
    some = xyz[:30_000]
    neighbours = min(8, len(some) - 1)
    if neighbours < 1:
        return 1.0
    reach = np.median(KDTree(some).query(some[:2000], [neighbours + 1])[0])
    return float(reach * np.sqrt(np.pi / neighbours * len(some) / len(xyz))) or 1.0


def sunlight(xyz: np.ndarray, casts_shadow: np.ndarray, spacing: float) -> np.ndarray:
    """How much of the sky each point sees, from 0 to 1. They lie around the origin, shuffled."""
    if not casts_shadow.any():
        return np.ones(len(xyz), np.float32)
    reach = np.percentile(np.linalg.norm(xyz[casts_shadow][:30_000], axis=1), 99)
    cell = max(2.5 * spacing, 2 * reach / _GRID)
    light = np.zeros(len(xyz), np.float32)
    for view, brightness in _SKY:
        across, up, nearness = (view.axes() / cell).astype(np.float32) @ xyz.T
        # The shadow map wraps around, so its size does not depend on stray points.
        pixel = (
            np.floor(up).astype(np.intp) % _GRID * _GRID + np.floor(across).astype(np.intp) % _GRID
        )
        nearest = np.full(_GRID * _GRID, -np.inf, np.float32)
        np.maximum.at(nearest, pixel, np.where(casts_shadow, nearness, -np.inf))
        light += brightness / (1 + (np.maximum(nearest[pixel] - nearness, 0) / 1.5) ** 2)
    return np.minimum(light / np.percentile(light, 95), 1)
