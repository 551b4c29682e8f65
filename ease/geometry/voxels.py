"""Points grouped into voxels, in Morton order so that neighbours lie close in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from ease.core.errors import EaseError

AXIS_BITS = 18
# Shifting a grid by a multiple of this keeps every coarser level's cells where they were.
_ALIGNMENT = 64


@dataclass(frozen=True)
class Voxels:
    coords: np.ndarray  # int32 [voxels, 3], not negative, in Morton order
    of_point: np.ndarray  # int32 [points]
    first_point: np.ndarray  # int32 [voxels]: the lowest row number inside

    def __len__(self) -> int:
        return len(self.coords)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return group_mean(values, self.of_point, len(self))


def voxelise(xyz: np.ndarray, size: float) -> Voxels:
    """Group finite points on a grid that starts at their lowest corner."""
    return group_cells(_cells(np.ascontiguousarray(xyz, np.float32), 1 / size))


def group_cells(cells: np.ndarray) -> Voxels:
    """Group points by their integer grid cells, which may be negative."""
    cells = np.ascontiguousarray(cells, np.int64)
    low, high = bounds(cells) if len(cells) else np.zeros((2, 3), np.int64)
    corner = low // _ALIGNMENT * _ALIGNMENT
    if (high - corner).max() >= 1 << AXIS_BITS:
        raise EaseError(
            f"The cloud is more than {1 << AXIS_BITS:,} voxels across; "
            "check its units or use a larger voxel size."
        )
    coords = (cells - corner).astype(np.int32)
    keys = morton_keys(coords)
    of_point, first_point = _number_runs(keys, np.argsort(keys))
    return Voxels(coords.take(first_point, axis=0), of_point, first_point)


def bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest corner. Column by column is ten times faster than `axis=0`."""
    return np.array([axis.min() for axis in points.T]), np.array([axis.max() for axis in points.T])


def group_mean(values: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """The float32 mean of the rows in each of `count` groups; zero for an empty group."""
    columns = np.ascontiguousarray(values if values.ndim > 1 else values[:, None], np.float32)
    means = _group_mean(columns, np.ascontiguousarray(group, np.int32), count)
    return means.reshape(count, *values.shape[1:])


def spread_bits(value: Any) -> Any:
    """Put two zero bits after each bit of an int64 scalar, array or tensor."""
    value = (value | value << 32) & 0x1F00000000FFFF
    value = (value | value << 16) & 0x1F0000FF0000FF
    value = (value | value << 8) & 0x100F00F00F00F00F
    value = (value | value << 4) & 0x10C30C30C30C30C3
    return (value | value << 2) & 0x1249249249249249


_spread_bits = njit(inline="always")(spread_bits)


@njit(cache=True, nogil=True)
def morton_keys(coords: np.ndarray) -> np.ndarray:
    """Interleaved coordinate bits, x lowest."""
    keys = np.zeros(len(coords), np.int64)
    for row in range(len(coords)):
        for axis in range(3):
            keys[row] |= _spread_bits(np.int64(coords[row, axis])) << axis
    return keys


@njit(cache=True, nogil=True)
def _cells(xyz: np.ndarray, per_metre: float) -> np.ndarray:
    cells = np.empty(xyz.shape, np.int64)
    for axis in range(3):
        low = np.inf
        for row in range(len(xyz)):
            low = min(low, np.float64(xyz[row, axis]))
        for row in range(len(xyz)):
            cells[row, axis] = min(xyz[row, axis] * per_metre - low * per_metre, 2.0**62)
    return cells


@njit(cache=True, nogil=True)
def _number_runs(keys: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    of_point = np.empty(len(keys), np.int32)
    first_point = np.empty(len(keys), np.int32)
    voxel, previous = -1, -1
    for point in order:
        if keys[point] != previous:
            voxel, previous = voxel + 1, keys[point]
            first_point[voxel] = point
        first_point[voxel] = min(first_point[voxel], point)
        of_point[point] = voxel
    return of_point, first_point[: voxel + 1]


@njit(cache=True, nogil=True)
def _group_mean(values: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    width = values.shape[1]
    sums = np.zeros((count, width + 1))
    for row in range(len(values)):
        for column in range(width):
            sums[group[row], column] += values[row, column]
        sums[group[row], width] += 1
    means = np.empty((count, width), np.float32)
    for row in range(count):
        for column in range(width):
            means[row, column] = sums[row, column] / max(sums[row, width], 1.0)
    return means
