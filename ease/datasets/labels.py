"""Tidying the labels that readers produce."""

import numpy as np

from ease.core.types import UNSCORED, PointCloud, Scene


def renumbered(ids: np.ndarray) -> np.ndarray:
    """Small non-negative ids as 0, 1, 2... in the same order. The two markers keep their values."""
    used = np.bincount(ids - UNSCORED, minlength=2) > 0
    used[:2] = True
    return (np.cumsum(used, dtype=np.int32) - 1 + UNSCORED)[ids - UNSCORED]


def unlabelled(cloud: PointCloud) -> Scene:
    unknown = np.full(len(cloud), UNSCORED, np.int32)
    return Scene(cloud, unknown, unknown)
