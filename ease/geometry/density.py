"""How closely a scan's points lie, seen from above."""

import numpy as np

from ease.geometry.cells import group_by_cell

_POINTS_IN_A_SQUARE = 24  # enough to count, and few enough that gaps in the scan matter little
_REFINEMENTS = 3


def point_spacing(sample: np.ndarray, total: int) -> float:
    """One over the root of the points per area around a typical point.

    `sample` holds finite points [n, 3] that were drawn evenly from a cloud of `total`.
    """
    if len(sample) < _POINTS_IN_A_SQUARE:
        return 0.0
    low, high = np.percentile(sample[:: len(sample) // 2000 + 1, :2], [5, 95], axis=0)
    spacing = float(np.sqrt(np.mean((high - low) ** 2) / len(sample)))
    for _ in range(_REFINEMENTS if spacing else 0):
        side = spacing * _POINTS_IN_A_SQUARE**0.5
        sizes = group_by_cell(sample[:, :2], side).sizes
        spacing = side / float(np.median(sizes.repeat(sizes))) ** 0.5
    return spacing * (len(sample) / total) ** 0.5
