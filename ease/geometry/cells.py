"""Rows grouped by a key, or points by their grid cell. It needs only NumPy, which starts fast."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ease.geometry.runs import run_starts
from ease.geometry.sorting import stable_order

_KEY_BITS = 63


@dataclass(frozen=True)
class Grouping:
    """Groups are numbered by rising key."""

    order: np.ndarray  # [rows]: brings each group's rows together, in their own order
    starts: np.ndarray  # [groups]: where each begins in `order`

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.order))

    @cached_property
    def of_row(self) -> np.ndarray:
        """int32 [rows]: each one's group."""
        group = np.empty(len(self.order), np.int32)
        group[self.order] = np.arange(len(self), dtype=np.int32).repeat(self.sizes)
        return group

    @cached_property
    def first_row(self) -> np.ndarray:
        """[groups]: the lowest row number in each."""
        return self.order[self.starts]

    def reduce(self, combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        """[groups, ...]: each group's values, combined by `np.add`, `np.maximum` or the like."""
        return combine.reduceat(values.take(self.order, axis=0), self.starts)


def group_by_key(keys: np.ndarray) -> Grouping:
    """The keys are signed integers."""
    order = stable_order(keys)
    return Grouping(order, run_starts(keys.take(order)))


def group_by_cell(points: np.ndarray, size: float) -> Grouping:
    """Finite points [n, 2 or 3], on a grid that starts at their lowest corner.

    Points over two million cells from that corner share the outermost cells.
    """
    cells_along = 2 ** (_KEY_BITS // points.shape[1])  # the axes share the bits of an int64
    keys = np.zeros(len(points), np.int64)
    for values in points.T:
        cells = (values - values.min(initial=np.inf)) / size
        keys = keys * cells_along + cells.clip(0, cells_along - 1).astype(np.int64)
    return group_by_key(keys)
