"""Farthest-point sampling, on the host: its turns are too small and too many for a GPU."""

import numpy as np
from numba import njit

_FAR = np.float32(1e30)  # finite, so that the weights decide the first point
_LEAST_INT32 = np.int32(-(2**31))


def farthest_points(
    points: np.ndarray, count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """int64 [count]: rows of the [n, 3] points.

    A weight scales a row's squared distance, and the greatest starts. None may be negative.
    """
    columns = np.ascontiguousarray(points.T, np.float32)  # [3, n]
    scale = np.ones(len(points)) if weights is None else weights
    return _farthest_points(columns, np.ascontiguousarray(scale, np.float32), count)


@njit(cache=True, nogil=True)
def _farthest_points(columns: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    x, y, z = columns[0], columns[1], columns[2]
    gaps = weights * _FAR
    # Floats that are not negative sort as their bits do, and LLVM vectorises an integer maximum.
    gap_bits = gaps.view(np.int32)
    chosen = np.empty(count, np.int64)
    for turn in range(count):
        widest = _LEAST_INT32
        for row in range(len(gaps)):
            widest = max(widest, gap_bits[row])
        best = 0
        while gap_bits[best] != widest:
            best += 1
        chosen[turn] = best
        best_x, best_y, best_z = x[best], y[best], z[best]
        for row in range(len(gaps)):
            dx, dy, dz = x[row] - best_x, y[row] - best_y, z[row] - best_z
            gap = (dx * dx + dy * dy + dz * dz) * weights[row]
            gaps[row] = gap if gap < gaps[row] else gaps[row]
    return chosen
