"""Simulated aerial scans of towns, farmland and forest, with their ground truth."""

import numpy as np

from ease.core.types import PointCloud, Scene
from ease.simulate.aerial.layouts import landscape
from ease.simulate.aerial.sensors import lidar, photogrammetry
from ease.simulate.aerial.site import BACKGROUND_KINDS, CLASSES
from ease.simulate.aerial.truth import label_points

__all__ = ["BACKGROUND_KINDS", "CLASSES", "simulate"]

_LIDAR_SHARE = 0.85


def simulate(seed: int) -> Scene:
    """One coloured tile, 48 m square. The same seed gives the same tile."""
    rng = np.random.default_rng(seed)
    site = landscape(rng)
    sensor = lidar if rng.random() < _LIDAR_SHARE else photogrammetry
    xyz, rgb, owner = sensor(site)
    return Scene(PointCloud(xyz.astype(np.float32), rgb), *label_points(site, xyz, owner))
