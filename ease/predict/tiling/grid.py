"""One sortable key for each voxel, such that the voxels of a cubic cell are consecutive."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ease.geometry.runs import run_rows, run_starts

_VOXEL_BITS = 4
_CELL_BITS = (19, 19, 13)
_CELL_SHIFTS = (32, 13, 0)

CELL_VOXELS = 1 << _VOXEL_BITS  # along each side; also the stride of a five-level U-Net
REACH = np.array([CELL_VOXELS << bits - 1 for bits in _CELL_BITS])  # voxels either side of zero
OUTSIDE = -1  # the key of a point that is NaN or out of reach


def in_voxels(xyz: np.ndarray, voxel_size: float) -> np.ndarray:
    """Float64 [3, points], in voxels from the grid's corner."""
    with np.errstate(over="ignore"):
        places = np.multiply(xyz.T, 1 / voxel_size, dtype=np.float64, order="C")
    places += REACH[:, None]
    return places


def voxel_keys(places: np.ndarray) -> np.ndarray:
    keys = np.zeros(places.shape[1], np.int64)
    inside = np.ones(len(keys), bool)
    for axis, place in enumerate(places):
        inside &= (place >= 0) & (place < 2 * REACH[axis])
        with np.errstate(invalid="ignore"):
            voxel = place.astype(np.int64)
        keys |= (voxel & CELL_VOXELS - 1) << _VOXEL_BITS * axis
        keys |= voxel >> _VOXEL_BITS << _CELL_SHIFTS[axis] + 3 * _VOXEL_BITS
    keys[~inside] = OUTSIDE
    return keys


def cell_keys(keys: np.ndarray) -> np.ndarray:
    return keys >> 3 * _VOXEL_BITS


def voxel_in_cell(keys: np.ndarray) -> np.ndarray:
    """[voxels, 3], each from 0 to CELL_VOXELS - 1."""
    low = keys.astype(np.int16)
    return np.stack([low >> _VOXEL_BITS * axis & CELL_VOXELS - 1 for axis in range(3)], axis=1)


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
