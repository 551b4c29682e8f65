"""Points seen from above, on a grid that does not depend on which of them are at hand."""

import numpy as np

from ease.geometry.cells import Grouping

_BITS = 21


def plan_keys(xy: np.ndarray, size: float | np.ndarray) -> np.ndarray:
    """int64 [n]: the low 21 bits of x's cell, then of y's. So the grid repeats after 2**21."""
    keys = wrapped_cells(xy[:, 0], size, _BITS)
    keys <<= _BITS
    keys |= wrapped_cells(xy[:, 1], size, _BITS)
    return keys


def wrapped_cells(values: np.ndarray, size: float | np.ndarray, bits: int) -> np.ndarray:
    """int64 [n]: the low bits of each value's cell."""
    steps = values / size
    cells = np.floor(steps, out=steps).clip(-(2.0**62), 2.0**62, out=steps).astype(np.int64)
    cells &= (1 << bits) - 1
    return cells


def rows_of_least(groups: Grouping, values: np.ndarray) -> np.ndarray:
    """[groups]: the row of each one's least value, or the first of several."""
    ordered = values.take(groups.order)
    least = np.minimum.reduceat(ordered, groups.starts).repeat(groups.sizes)
    lowest = np.flatnonzero(ordered == least)
    if len(lowest) > len(groups):
        lowest = lowest.take(np.searchsorted(lowest, groups.starts))
    return groups.order.take(lowest)


def compass(count: int) -> np.ndarray:
    """[count, 2]: evenly spaced directions."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])
