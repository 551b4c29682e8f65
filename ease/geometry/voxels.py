"""Points grouped into voxels, in Morton order so that neighbours lie close in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from ease.core.errors import EaseError
from ease.geometry.cells import group_by_key

AXIS_BITS = 18
FURTHEST_CELL = 2.0**62  # fits in an int64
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


def voxelise(xyz: np.ndarray, size: float, origin: np.ndarray | None = None) -> Voxels:
    """Group finite points on a grid that starts at `origin`, or else at their lowest corner."""
    return _grouped(grid_coords(xyz, size, origin))


def grid_coords(xyz: np.ndarray, size: float, origin: np.ndarray | None = None) -> np.ndarray:
    """int32 [points, 3]: the coordinates of each point's voxel."""
    xyz = np.ascontiguousarray(xyz, np.float32)
    if origin is None:
        origin = bounds(xyz)[0] if len(xyz) else np.zeros(3)
    return _from_corner(_cells(xyz, origin.astype(np.float64), 1 / size))


def group_cells(cells: np.ndarray) -> Voxels:
    """Group points by their integer grid cells, which may be negative."""
    return _grouped(_from_corner(np.ascontiguousarray(cells, np.int64)))


def _from_corner(cells: np.ndarray) -> np.ndarray:
    low, high = bounds(cells) if len(cells) else np.zeros((2, 3), np.int64)
    return (cells - aligned_corner(low, high)).astype(np.int32)


def _grouped(coords: np.ndarray) -> Voxels:
    groups = group_by_key(morton_keys(coords))
    first_point = groups.first_row.astype(np.int32)
    return Voxels(coords.take(first_point, axis=0), groups.of_row, first_point)


def aligned_corner(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The cell that becomes (0, 0, 0), for cells between these bounds."""
    corner = low // _ALIGNMENT * _ALIGNMENT
    if (high - corner).max() >= 1 << AXIS_BITS:
        raise EaseError(
            f"The cloud is more than {1 << AXIS_BITS:,} voxels across; "
            "check its units or use a larger voxel size."
        )
    return corner


def bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest corner. A transposed copy is far faster than `axis=0`."""
    axes = np.ascontiguousarray(points.T)
    return axes.min(axis=1), axes.max(axis=1)


def group_sum(values: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """The float64 sum of the rows in each of `count` groups."""
    return _per_group(values, group, count, False)


def group_mean(values: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """The float32 mean of the rows in each of `count` groups; zero for an empty group."""
    return _per_group(values, group, count, True).astype(np.float32)


def _per_group(values: np.ndarray, group: np.ndarray, count: int, mean: bool) -> np.ndarray:
    if len(group) and not 0 <= group.min() <= group.max() < count:
        raise IndexError("a group is out of range")
    columns = np.ascontiguousarray(values if values.ndim > 1 else values[:, None], np.float32)
    sums = _group_sum(columns, np.ascontiguousarray(group, np.int32), count, mean)
    return sums.reshape(count, *values.shape[1:])


def spread_bits(value: Any) -> Any:
    """Put two zero bits after each of the low 21 bits of an int64 scalar, array or tensor.

    Each line halves the blocks of bits, and moves every upper half up. The masks clear the copies.
    """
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
def _cells(xyz: np.ndarray, origin: np.ndarray, per_metre: float) -> np.ndarray:
    cells = np.empty(xyz.shape, np.int64)
    for row in range(len(xyz)):
        for axis in range(3):
            steps = xyz[row, axis] * per_metre - origin[axis] * per_metre
            cells[row, axis] = np.floor(min(steps, FURTHEST_CELL))
    return cells


@njit(cache=True, nogil=True)
def _group_sum(values: np.ndarray, group: np.ndarray, count: int, mean: bool) -> np.ndarray:
    sums, sizes = np.zeros((count, values.shape[1])), np.zeros(count, np.int32)
    for row in range(len(values)):
        own = np.uint32(group[row])  # unsigned, which spares numba's test for a negative index
        sizes[own] += 1
        for column in range(values.shape[1]):
            sums[own, column] += values[row, column]
    for row in range(count if mean else 0):
        for column in range(values.shape[1] if sizes[row] > 1 else 0):
            sums[row, column] /= sizes[row]
    return sums
