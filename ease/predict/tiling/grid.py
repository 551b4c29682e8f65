"""One sortable key for each voxel, such that the voxels of a cubic cell are consecutive."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numba import njit

from ease.geometry.runs import run_rows, run_starts

_VOXEL_BITS = 4
_CELL_BITS = (19, 19, 13)
_CELL_SHIFTS = (32, 13, 0)
_SIGN_BIT = 63  # shifting by it gives all ones for a negative number, and otherwise zero

CELL_VOXELS = 1 << _VOXEL_BITS  # along each side; also the stride of a five-level U-Net
REACH = np.array([CELL_VOXELS << bits - 1 for bits in _CELL_BITS])  # voxels either side of zero
OUTSIDE = -1  # the key of a point that is NaN or out of reach


def voxel_keys(xyz: np.ndarray, voxel_size: float) -> np.ndarray:
    return locate(xyz, voxel_size)[0]


def locate(xyz: np.ndarray, voxel_size: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point's key, and float32 [points, 3]: where it lies in its voxel, from 0 to 1."""
    return _locate(np.ascontiguousarray(xyz.T, np.float32), 1 / voxel_size)


@njit(cache=True, nogil=True)
def _locate(axes: np.ndarray, per_metre: float) -> tuple[np.ndarray, np.ndarray]:
    keys, within = np.empty(axes.shape[1], np.int64), np.zeros((axes.shape[1], 3), np.float32)
    for row in range(len(keys)):
        key = 0
        for axis in range(3):
            place = axes[axis, row] * per_metre + REACH[axis]
            if not 0 <= place < 2 * REACH[axis]:
                key = OUTSIDE
                break
            voxel = int(place)
            within[row, axis] = place - voxel
            key |= (voxel & CELL_VOXELS - 1) << _VOXEL_BITS * axis
            key |= voxel >> _VOXEL_BITS << _CELL_SHIFTS[axis] + 3 * _VOXEL_BITS
        keys[row] = key
    return keys, within


def cell_keys(keys: np.ndarray) -> np.ndarray:
    return keys >> 3 * _VOXEL_BITS


def voxel_in_cell(keys: np.ndarray) -> np.ndarray:
    """[3, voxels], each from 0 to CELL_VOXELS - 1."""
    low = keys.astype(np.int16)
    return np.stack([low >> _VOXEL_BITS * axis & CELL_VOXELS - 1 for axis in range(3)])


@dataclass(frozen=True)
class Cells:
    """The occupied cells of a sorted list of distinct voxels."""

    keys: np.ndarray
    counts: np.ndarray  # of voxels

    @classmethod
    def of(cls, voxels: np.ndarray) -> Self:
        keys = cell_keys(voxels)
        starts = run_starts(keys)
        return cls(keys[starts], np.diff(starts, append=len(keys)))

    @cached_property
    def coords(self) -> np.ndarray:
        parts = zip(_CELL_SHIFTS, _CELL_BITS, strict=True)
        return np.stack([self.keys >> shift & (1 << bits) - 1 for shift, bits in parts], axis=1)

    @cached_property
    def _starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    def rows(self, cells: np.ndarray) -> np.ndarray:
        """Where the voxels of these cells are in the list."""
        return run_rows(self._starts[cells], self.counts[cells])

    def find(self, voxels: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The row in the list of `voxels` of each key, which is among them or is OUTSIDE."""
        return _find(self.keys, self._starts, self.counts, voxels, keys)


@njit(cache=True, nogil=True)
def _find(
    cells: np.ndarray, starts: np.ndarray, counts: np.ndarray, voxels: np.ndarray, keys: np.ndarray
) -> np.ndarray:
    rows, cell = np.full(len(keys), OUTSIDE), 0
    for point in range(len(keys) if len(cells) else 0):
        key = keys[point]
        if key == OUTSIDE:
            continue
        if cells[cell] != key >> 3 * _VOXEL_BITS:  # a scanner's next point is mostly close by
            cell = _last_up_to(cells, 0, len(cells), key >> 3 * _VOXEL_BITS)
        rows[point] = _last_up_to(voxels, starts[cell], counts[cell], key)
    return rows


@njit(inline="always")
def _last_up_to(values: np.ndarray, start: int, count: int, key: int) -> int:
    """A binary search with no branch to mispredict."""
    while count > 1:
        half = count >> 1
        start += half & (values[np.uint64(start + half)] - key - 1) >> _SIGN_BIT
        count -= half
    return start
