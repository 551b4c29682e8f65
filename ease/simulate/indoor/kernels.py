"""The scanner's inner loops."""

from typing import NamedTuple

import numpy as np
from numba import njit

from ease.simulate.indoor.paints import (
    BLOTCHES,
    FREQUENCY,
    OTHER_RED,
    PATCHES,
    PATTERN,
    RED,
    STRIPES,
)

PERIOD = 32  # of the lattice of random values behind every pattern
_LATTICE = np.random.RandomState(0).random_sample((PERIOD,) * 3).astype(np.float32)
_POSITIVE = 4096.0  # added to coordinates, so that truncating them rounds down
NEAREST_RANGE = 0.35  # metres


class Recording(NamedTuple):
    """The points found so far: at most one in each cell of a grid."""

    cell: float
    grid: np.ndarray  # int32 [x, y, z]: each cell's row plus one, or 0 while it is empty
    xyz: np.ndarray  # float32 [capacity, 3]
    normals: np.ndarray  # float32 [capacity, 3], facing the eye
    triangle: np.ndarray  # int32 [capacity]


class Neighbourhoods(NamedTuple):
    """The points in the 27 cells around each point, itself included."""

    counts: np.ndarray  # int32 [points]
    rows: np.ndarray  # int32 [points, 27], of which the first `counts` are set


@njit(cache=True, nogil=True, inline="always")
def _lattice(i: int, j: int, k: int) -> float:
    return _LATTICE[i % PERIOD, j % PERIOD, k % PERIOD]


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _noise(x: float, y: float, z: float) -> float:
    """The lattice, interpolated trilinearly."""
    x, y, z = x + _POSITIVE, y + _POSITIVE, z + _POSITIVE
    i, j, k = int(x), int(y), int(z)
    u, v, w = x - i, y - j, z - k
    low_low = _lattice(i, j, k) * (1 - w) + _lattice(i, j, k + 1) * w
    low_high = _lattice(i, j + 1, k) * (1 - w) + _lattice(i, j + 1, k + 1) * w
    high_low = _lattice(i + 1, j, k) * (1 - w) + _lattice(i + 1, j, k + 1) * w
    high_high = _lattice(i + 1, j + 1, k) * (1 - w) + _lattice(i + 1, j + 1, k + 1) * w
    return (low_low * (1 - v) + low_high * v) * (1 - u) + (high_low * (1 - v) + high_high * v) * u


@njit(cache=True, nogil=True, fastmath=True)
def noise(xyz: np.ndarray, frequency: float, shift: float) -> np.ndarray:
    """A smooth random field between -0.5 and 0.5. Each `shift` gives a different one."""
    values = np.empty(len(xyz), np.float32)
    for row in range(len(xyz)):
        x, y, z = xyz[row, 0] * frequency, xyz[row, 1] * frequency, xyz[row, 2] * frequency
        # The lattice is turned, so that it does not line up with the walls.
        u, v, w = 0.8 * x + 0.6 * y, 0.8 * y - 0.6 * x, z + 0.3 * x
        values[row] = _noise(u + shift, v + 0.37 * shift, w + 0.61 * shift) - 0.5
    return values


@njit(cache=True, nogil=True)
def texture(xyz: np.ndarray, paint: np.ndarray) -> np.ndarray:
    """Each point's colour, from its row of Paint fields."""
    rgb = np.empty((len(xyz), 3), np.float32)
    for row in range(len(xyz)):
        pattern, frequency = paint[row, PATTERN], np.float64(paint[row, FREQUENCY])
        x, y, z = xyz[row, 0] * frequency, xyz[row, 1] * frequency, xyz[row, 2] * frequency
        if pattern == BLOTCHES:
            mix = min(1.0, max(0.0, 3 * _noise(x, y, z) - 1))
        elif pattern == STRIPES:
            mix = _lattice(int(x + y + _POSITIVE), 0, 0)
        else:
            corner = _POSITIVE + 0.3  # off the floor and walls, where patches would flicker
            mix = _lattice(int(x + corner), int(y + corner), int(z + corner))
            mix = mix if pattern == PATCHES else 0.6 * mix**3
        for channel in range(3):
            first, other = paint[row, RED + channel], paint[row, OTHER_RED + channel]
            rgb[row, channel] = first * (1 - mix) + other * mix
    return rgb


@njit(cache=True, nogil=True)
def record(
    recording: Recording,
    count: int,
    eye: np.ndarray,
    rays: np.ndarray,
    struck: np.ndarray,
    normals: np.ndarray,
    offsets: np.ndarray,
    reach: float,
    least_cosine: float,
) -> int:
    """Add one view's hits to the `count` points recorded, and return their new number.

    `struck` is the triangle that each ray met; `normals` and `offsets` are each triangle's plane.
    """
    cell, grid, xyz, facing, triangle = recording
    for ray in range(len(rays)):
        hit = struck[ray]
        if hit < 0 or count == len(xyz):
            continue
        slope, height = 0.0, np.float64(offsets[hit])
        for axis in range(3):
            slope += normals[hit, axis] * rays[ray, axis]
            height -= normals[hit, axis] * eye[axis]
        if abs(slope) < least_cosine or not NEAREST_RANGE < height / slope < reach:
            continue
        for axis in range(3):
            xyz[count, axis] = eye[axis] + rays[ray, axis] * height / slope
            facing[count, axis] = normals[hit, axis] if slope < 0 else -normals[hit, axis]
        i, j, k = int(xyz[count, 0] / cell), int(xyz[count, 1] / cell), int(xyz[count, 2] / cell)
        inside = (
            0 < i < grid.shape[0] - 1 and 0 < j < grid.shape[1] - 1 and 0 < k < grid.shape[2] - 1
        )
        if inside and grid[i, j, k] == 0:
            triangle[count] = hit
            count += 1
            grid[i, j, k] = count
    return count


@njit(cache=True, nogil=True)
def neighbours(xyz: np.ndarray, grid: np.ndarray, cell: float) -> Neighbourhoods:
    counts, rows = np.empty(len(xyz), np.int32), np.empty((len(xyz), 27), np.int32)
    for row in range(len(xyz)):
        i, j, k = int(xyz[row, 0] / cell), int(xyz[row, 1] / cell), int(xyz[row, 2] / cell)
        found = 0
        for a in range(i - 1, i + 2):
            for b in range(j - 1, j + 2):
                for c in range(k - 1, k + 2):
                    rows[row, found] = grid[a, b, c] - 1  # an empty cell's is overwritten next
                    found += grid[a, b, c] > 0
        counts[row] = found
    return Neighbourhoods(counts, rows)


@njit(cache=True, nogil=True, fastmath=True)
def blur(values: np.ndarray, around: Neighbourhoods) -> np.ndarray:
    """The mean of each point's neighbours' rows."""
    means, counts, rows = np.empty_like(values), around.counts, around.rows
    for row in range(len(values)):
        for column in range(values.shape[1]):
            total = np.float32(0)
            for slot in range(counts[row]):
                total += values[np.uint32(rows[row, slot]), column]
            means[row, column] = total / counts[row]
    return means
