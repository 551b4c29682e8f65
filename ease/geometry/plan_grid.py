"""Points seen from above, on a grid that does not depend on which of them are at hand."""

import numpy as np

from ease.geometry.cells import Grouping

_BITS = 21


def plan_keys(xy: np.ndarray, size: float | np.ndarray) -> np.ndarray:
    """int64 [n]: the low 21 bits of x's cell, then of y's. So the grid repeats after 2**21."""
    x, y = (np.floor(xy[:, axis] / size).clip(-(2.0**62), 2.0**62) for axis in (0, 1))
    mask = (1 << _BITS) - 1
    return (x.astype(np.int64) & mask) << _BITS | y.astype(np.int64) & mask


def rows_of_least(groups: Grouping, values: np.ndarray) -> np.ndarray:
    """[groups]: the row of each one's least value, or the first of several."""
    ordered = values.take(groups.order)
    least = np.minimum.reduceat(ordered, groups.starts).repeat(groups.sizes)
    return np.minimum.reduceat(np.where(ordered == least, groups.order, len(values)), groups.starts)


def compass(count: int) -> np.ndarray:
    """[count, 2]: evenly spaced directions."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])
