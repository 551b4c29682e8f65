"""The terrain under a cloud, from those of its points that are on the ground."""

from typing import NamedTuple

import numpy as np
from numba import njit

_FIT_REACH = 2  # cells either side, over which a slope is fitted and to which it is extended
_CELLS_IN_REACH = (2 * _FIT_REACH + 1) ** 2
_LEVELLING = 0.02  # pulls a slope that few points determine towards zero
_STEEPEST = 3.0
_PIT_DEPTH = 3  # cells
_PIT_NEIGHBOURS = 3  # higher ones, and as many more for each lower one


class TerrainFit(NamedTuple):
    height: np.ndarray  # [points]: over the terrain
    slope: np.ndarray  # [points, 2]: the terrain's rise along x and y
    distance: np.ndarray  # [points]: in cells, across to the nearest ground


class GroundCells(NamedTuple):
    """A cloud seen from above. The rasters are [width, depth], and hold rows of the cloud."""

    columns: np.ndarray  # int32 [2, points]: each point's cell
    lowest: np.ndarray  # each cell's lowest ground point, or -1
    nearest: np.ndarray  # the same, or else the nearest cell's

    @classmethod
    def of(cls, xyz: np.ndarray, is_ground: np.ndarray, cell: float) -> "GroundCells":
        """The points are finite, and at least one is ground."""
        xyz = np.ascontiguousarray(xyz, np.float32)
        columns, lowest = _lowest_in_columns(xyz, is_ground, cell)
        return cls(columns, lowest, _nearest(lowest, columns))

    @property
    def support(self) -> np.ndarray:
        """[points]: the ground point under or nearest to each."""
        return self.nearest.take(self.columns[0] * self.nearest.shape[1] + self.columns[1])


def fit_terrain(xyz: np.ndarray, is_ground: np.ndarray, cell: float) -> TerrainFit:
    """Each cell's terrain is a plane through its lowest ground point, or the nearest cell's.

    There is about one point to a voxel of this size.
    """
    cells = GroundCells.of(xyz, is_ground, cell)
    xyz = np.ascontiguousarray(xyz, np.float32) / np.float32(cell)
    slopes, support = _fit_slopes(xyz, cells.lowest), cells.support
    slope, step = slopes.take(support, axis=0), xyz - xyz.take(support, axis=0)
    along = step[:, :2].clip(-_FIT_REACH, _FIT_REACH) * slope
    height = (step[:, 2] - along[:, 0] - along[:, 1]) * np.float32(cell)
    return TerrainFit(height, slope, np.hypot(step[:, 0], step[:, 1]))


def pits(xyz: np.ndarray, is_ground: np.ndarray, cell: float) -> np.ndarray:
    """The rows of the `is_ground` points that lie alone, far under the ground all round them."""
    xyz = np.ascontiguousarray(xyz, np.float32)
    _, lowest = _lowest_in_columns(xyz, is_ground, cell)
    return np.flatnonzero(_is_pit(xyz[:, 2] / np.float32(cell), lowest))


def _lowest_in_columns(
    xyz: np.ndarray, is_ground: np.ndarray, cell: float
) -> tuple[np.ndarray, np.ndarray]:
    axes = np.ascontiguousarray(xyz.T[:2])
    columns = ((axes - axes.min(axis=1, keepdims=True)) / np.float32(cell)).astype(np.int32)
    return columns, _lowest_ground(xyz, columns, is_ground, *(columns.max(axis=1) + 1))


@njit(cache=True, nogil=True)
def _around(lowest: np.ndarray, x: int, y: int, rows: np.ndarray) -> int:
    """Put the points of the other cells within reach into `rows`, and return how many."""
    count = 0
    for i in range(max(x - _FIT_REACH, 0), min(x + _FIT_REACH + 1, lowest.shape[0])):
        for j in range(max(y - _FIT_REACH, 0), min(y + _FIT_REACH + 1, lowest.shape[1])):
            rows[np.uint32(count)] = other = lowest[np.uint32(i), np.uint32(j)]
            count += (other >= 0) & (other != lowest[x, y])
    return count


@njit(cache=True, nogil=True)
def _is_pit(z: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    is_pit, others = np.zeros(len(z), np.bool_), np.empty(_CELLS_IN_REACH, np.uint32)
    for x, y in np.ndindex(*lowest.shape):
        row, before = lowest[x, y], lowest[x, max(y - 1, 0)]
        if row < 0 or (0 <= before != row and abs(z[before] - z[row]) <= _PIT_DEPTH):
            continue  # as nearly all are, it is level with the cell before it
        count, higher, lower = _around(lowest, x, y, others), 0, 0
        for entry in range(count):
            higher += z[others[entry]] - z[row] > _PIT_DEPTH
            lower += z[others[entry]] - z[row] < -_PIT_DEPTH
        is_pit[row] = higher + lower == count and higher >= _PIT_NEIGHBOURS * (1 + lower)
    return is_pit


@njit(cache=True, nogil=True)
def _lowest_ground(
    xyz: np.ndarray, columns: np.ndarray, is_ground: np.ndarray, width: int, depth: int
) -> np.ndarray:
    """[width, depth]: the row of each cell's lowest ground point, or -1."""
    lowest = np.full((width, depth), -1, np.int32)
    for row in range(len(xyz)):
        x, y = columns[0, row], columns[1, row]
        if is_ground[row] and (lowest[x, y] < 0 or xyz[row, 2] < xyz[lowest[x, y], 2]):
            lowest[x, y] = row
    return lowest


@njit(cache=True, nogil=True, fastmath=True)
def _fit_slopes(xyz: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """[points, 2]: for the points in `lowest`, least squares over their neighbours."""
    slopes, others = np.zeros((len(xyz), 2), np.float32), np.empty(_CELLS_IN_REACH, np.uint32)
    for x, y in np.ndindex(*lowest.shape):
        row = lowest[x, y]
        if row < 0:
            continue
        xx, xy, yy, xz, yz = _LEVELLING, 0.0, _LEVELLING, 0.0, 0.0
        own_x, own_y, own_z = xyz[row, 0], xyz[row, 1], xyz[row, 2]
        for entry in range(_around(lowest, x, y, others)):
            other = others[entry]
            dx, dy, dz = xyz[other, 0] - own_x, xyz[other, 1] - own_y, xyz[other, 2] - own_z
            # By distance in space, so that the far side of a step counts for little.
            weight = 1 / (1 + dx * dx + dy * dy + dz * dz) ** 2
            xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
            xz, yz = xz + weight * dx * dz, yz + weight * dy * dz
        determinant = xx * yy - xy * xy
        slopes[row, 0] = min(max((xz * yy - yz * xy) / determinant, -_STEEPEST), _STEEPEST)
        slopes[row, 1] = min(max((yz * xx - xz * xy) / determinant, -_STEEPEST), _STEEPEST)
    return slopes


@njit(cache=True, nogil=True)
def _nearest(lowest: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`lowest`, with each empty cell given the nearest point, by a sweep in each direction."""
    nearest = lowest.copy()
    width, depth = lowest.shape
    for sign in (1, -1):
        for x, y in np.ndindex(width, depth):
            if sign < 0:
                x, y = width - 1 - x, depth - 1 - y
            if lowest[x, y] >= 0:
                continue
            least = np.inf
            for step_x, step_y in ((0, 0), (0, 1), (1, -1), (1, 0), (1, 1)):
                i, j = x - sign * step_x, y - sign * step_y
                row = nearest[i, j] if 0 <= i < width and 0 <= j < depth else -1
                if row >= 0:
                    squared = (columns[0, row] - x) ** 2 + (columns[1, row] - y) ** 2
                    if squared < least:
                        nearest[x, y], least = row, squared
    return nearest
