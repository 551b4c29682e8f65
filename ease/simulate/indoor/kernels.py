"""The scanner's inner loops."""

import numpy as np
from numba import njit

from ease.simulate.indoor.paints import BLOTCHES, PATCHES, STRIPES


@njit(cache=True, nogil=True)
def _hash(x: int, y: int, z: int) -> float:
    value = (x * 73856093) ^ (y * 19349663) ^ (z * 83492791)
    value = (value ^ (value >> 13)) * 1274126177
    return ((value >> 16) & 0xFFFF) / 65535.0


@njit(cache=True, nogil=True)
def _noise(x: float, y: float, z: float) -> float:
    i, j, k = int(np.floor(x)), int(np.floor(y)), int(np.floor(z))
    total = 0.0
    for corner in range(8):
        a, b, c = i + (corner & 1), j + (corner >> 1 & 1), k + (corner >> 2)
        total += _hash(a, b, c) * (1 - abs(x - a)) * (1 - abs(y - b)) * (1 - abs(z - c))
    return total


@njit(cache=True, nogil=True)
def noise(xyz: np.ndarray, frequency: float, shift: float) -> np.ndarray:
    """A smooth random field between -0.5 and 0.5. Each `shift` gives a different one."""
    values = np.empty(len(xyz), np.float32)
    for row in range(len(xyz)):
        x, y, z = xyz[row, 0] * frequency, xyz[row, 1] * frequency, xyz[row, 2] * frequency
        values[row] = (
            _noise(0.8 * x + 0.6 * y + shift, 0.8 * y - 0.6 * x, z + 0.3 * x + shift) - 0.5
        )
    return values


@njit(cache=True, nogil=True)
def texture(xyz: np.ndarray, paint: np.ndarray) -> np.ndarray:
    """Each point's colour, from its row of Paint fields."""
    rgb = np.empty((len(xyz), 3), np.float32)
    for row in range(len(xyz)):
        pattern, frequency = paint[row, 6], np.float64(paint[row, 7])
        x, y, z = xyz[row, 0] * frequency, xyz[row, 1] * frequency, xyz[row, 2] * frequency
        if pattern == BLOTCHES:
            mix = min(1.0, max(0.0, 3 * _noise(x, y, z) - 1))
        elif pattern == PATCHES:
            mix = _hash(int(x + 99.3), int(y + 99.3), int(z + 99.3))
        elif pattern == STRIPES:
            mix = _hash(int(x + y + 999), 0, 0)
        else:
            mix = 0.6 * _hash(int(x + 99.3), int(y + 99.3), int(z + 99.3)) ** 3
        for channel in range(3):
            rgb[row, channel] = paint[row, channel] * (1 - mix) + paint[row, channel + 3] * mix
    return rgb


@njit(cache=True, nogil=True)
def record(
    eye: np.ndarray,
    rays: np.ndarray,
    struck: np.ndarray,
    planes: np.ndarray,
    limits: np.ndarray,
    grid: np.ndarray,
    cell: float,
    points: np.ndarray,
    triangle: np.ndarray,
    count: int,
) -> int:
    """Add one view's hits to the empty cells of `grid`, and return the new number of points.

    `planes` holds each triangle's normal and offset. `limits` is the nearest and the farthest range
    and the smallest cosine of incidence. A row of `points` is a position and the normal that faces
    the eye.
    """
    for ray in range(len(rays)):
        hit = struck[ray]
        if hit < 0 or count == len(points):
            continue
        slope, height = 0.0, np.float64(planes[hit, 3])
        for axis in range(3):
            slope += planes[hit, axis] * rays[ray, axis]
            height -= planes[hit, axis] * eye[axis]
        if abs(slope) < limits[2] or not limits[0] < height / slope < limits[1]:
            continue
        for axis in range(3):
            points[count, axis] = eye[axis] + rays[ray, axis] * height / slope
            points[count, axis + 3] = planes[hit, axis] if slope < 0 else -planes[hit, axis]
        i, j, k = (
            int(points[count, 0] / cell),
            int(points[count, 1] / cell),
            int(points[count, 2] / cell),
        )
        inside = (
            0 < i < grid.shape[0] - 1 and 0 < j < grid.shape[1] - 1 and 0 < k < grid.shape[2] - 1
        )
        if inside and grid[i, j, k] == 0:
            triangle[count] = hit
            count += 1
            grid[i, j, k] = count
    return count


@njit(cache=True, nogil=True)
def neighbours(points: np.ndarray, grid: np.ndarray, cell: float) -> np.ndarray:
    """Per point, how many points lie in the 27 cells around it, followed by their row numbers."""
    table = np.zeros((len(points), 28), np.int32)
    for row in range(len(points)):
        i, j, k = int(points[row, 0] / cell), int(points[row, 1] / cell), int(points[row, 2] / cell)
        for a in range(i - 1, i + 2):
            for b in range(j - 1, j + 2):
                for c in range(k - 1, k + 2):
                    if grid[a, b, c]:
                        table[row, 0] += 1
                        table[row, table[row, 0]] = grid[a, b, c] - 1
    return table


@njit(cache=True, nogil=True)
def blur(values: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The mean of each point's neighbours' rows."""
    means = np.empty_like(values)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            total = 0.0
            for slot in range(1, table[row, 0] + 1):
                total += values[table[row, slot], column]
            means[row, column] = total / table[row, 0]
    return means
