"""Painted triangles, and the few solids that all furniture is made of."""

from dataclasses import dataclass
from functools import cache
from math import cos, pi, sin
from typing import NamedTuple, Self

import numpy as np

from ease.simulate.indoor.labels import LABEL_OF
from ease.simulate.indoor.paints import Paint

Point = tuple[float, float, float]
Span = tuple[float, float]


class Extent(NamedTuple):
    """An upright box, as its (low, high) along each axis."""

    x: Span
    y: Span
    z: Span


def span(width: float, centre: float = 0.0) -> Span:
    return centre - width / 2, centre + width / 2


@cache
def _grid_faces(rows: int, columns: int) -> np.ndarray:
    first = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1, 1)
    return (first + np.array([(0, 1, columns + 1), (0, columns + 1, columns)])).reshape(-1, 3)


def _triangles(grid: np.ndarray) -> np.ndarray:
    return grid.reshape(-1, 3)[_grid_faces(*grid.shape[:2])]


def _signed_power(values: np.ndarray, power: float) -> np.ndarray:
    return np.sign(values) * np.abs(values) ** power


@cache
def _ring(roundness: float) -> np.ndarray:
    """A closed outline between a square (roundness near 0) and the unit circle (1)."""
    angles = np.linspace(0, 2 * pi, 17)
    return _signed_power(np.c_[np.cos(angles), np.sin(angles)].round(9), roundness)


@cache
def _unit_cushion(roundness: float) -> np.ndarray:
    radius, height = _ring(roundness)[np.arange(-4, 5) % 16].T
    outline = radius[:, None, None] * _ring(roundness)
    return (_triangles(np.dstack([outline, np.tile(height[:, None], 17)])) + 1) / 2


_CUBE_FACES = [(0, 1, 3, 2), (4, 5, 7, 6), (0, 1, 5, 4), (2, 3, 7, 6), (0, 2, 6, 4), (1, 3, 7, 5)]
_CUBE = np.array(list(np.ndindex(2, 2, 2)), float)[
    np.array(_CUBE_FACES)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
]


@dataclass(frozen=True)
class PaintedMesh:
    corners: np.ndarray  # [triangles, 3, 3]
    paint: np.ndarray  # [triangles, fields of Paint]
    owner: np.ndarray  # [triangles]: the index in `Item.labels`


class Item:
    """An object that faces +y and stands on z = 0, with any other objects put on or around it."""

    def __init__(self, name: str = "clutter") -> None:
        self.labels = [LABEL_OF[name]]
        self._parts: list[PaintedMesh] = []

    def called(self, name: str) -> Self:
        self.labels[0] = LABEL_OF[name]
        return self

    def triangles(self, corners: np.ndarray, paint: Paint | np.ndarray) -> Self:
        paints = np.empty((len(corners), len(Paint._fields)), np.float32)
        paints[:] = paint
        self._parts.append(PaintedMesh(corners, paints, np.zeros(len(corners), np.int32)))
        return self

    def box(
        self, x: Span, y: Span, z: Span, paint: Paint, soft: float = 0, lean: float = 0
    ) -> Self:
        """A block. `soft` rounds it, up to an ellipsoid at 1; `lean` tips its top towards -y."""
        unit = _unit_cushion(round(soft, 1)) if soft >= 0.1 else _CUBE
        corners = unit * (x[1] - x[0], y[1] - y[0], z[1] - z[0]) + (x[0], y[0], z[0])
        if lean:
            corners[..., 1] -= lean * (corners[..., 2] - z[0])
        return self.triangles(corners, paint)

    def rod(self, start: Point, end: Point, width: float, paint: Paint) -> Self:
        along = np.subtract(end, start)
        across = np.eye(3)[np.argsort(np.abs(along))[:2]] * width
        return self.triangles((_CUBE - (0.5, 0.5, 0)) @ np.vstack([across, along]) + start, paint)

    def turned(
        self, x: Span, y: Span, profile: list[Span], paint: Paint, roundness: float = 1
    ) -> Self:
        """A vessel or column: the outline within `x` and `y` at each (scale, height)."""
        scale, height = np.array(profile).T
        ring = _ring(round(roundness, 1)) * ((x[1] - x[0]) / 2, (y[1] - y[0]) / 2)
        outline = scale[:, None, None] * ring + (sum(x) / 2, sum(y) / 2)
        return self.sheet(outline[..., 0], outline[..., 1], height[:, None], paint)

    def column(self, x: Span, y: Span, z: Span, paint: Paint, roundness: float = 1) -> Self:
        return self.turned(x, y, [(0, z[0]), (1, z[0]), (1, z[1]), (0, z[1])], paint, roundness)

    def sheet(self, x: np.ndarray, y: np.ndarray, z: np.ndarray, paint: Paint) -> Self:
        return self.triangles(_triangles(np.dstack(np.broadcast_arrays(x, y, z))), paint)

    def put(self, other: "Item", x: float = 0, y: float = 0, z: float = 0, turn: float = 0) -> Self:
        """Add a copy of `other` as a separate object."""
        mesh = other.moved(x, y, z, turn)
        self._parts.append(PaintedMesh(mesh.corners, mesh.paint, mesh.owner + len(self.labels)))
        self.labels += other.labels
        return self

    def join(
        self, other: "Item", x: float = 0, y: float = 0, z: float = 0, turn: float = 0
    ) -> Self:
        """Add a copy of `other` as a part of this object."""
        mesh = other.moved(x, y, z, turn)
        return self.triangles(mesh.corners, mesh.paint)

    def merge(self, other: "Item", x: float, y: float, z: float, turn: float) -> Self:
        """Like `join`, but what was put on `other` stays separate."""
        self.put(other, x, y, z, turn)
        owner = self._parts[-1].owner
        owner[owner == len(self.labels) - len(other.labels)] = 0
        return self

    def moved(self, x: float, y: float, z: float, turn: float) -> PaintedMesh:
        mesh = self.mesh()
        rotation = np.array([(cos(turn), sin(turn), 0), (-sin(turn), cos(turn), 0), (0, 0, 1)])
        corners = mesh.corners.reshape(-1, 3) @ rotation + (x, y, z)
        return PaintedMesh(corners.reshape(-1, 3, 3), mesh.paint, mesh.owner)

    def mesh(self) -> PaintedMesh:
        if len(self._parts) > 1:
            fields = zip(*((p.corners, p.paint, p.owner) for p in self._parts), strict=True)
            self._parts = [PaintedMesh(*map(np.concatenate, fields))]
        return self._parts[0]

    def bounds(self) -> Extent:
        corners = self.mesh().corners
        x, y, z = ((float(axis.min()), float(axis.max())) for axis in corners.reshape(-1, 3).T)
        return Extent(x, y, z)

    def object_bounds(self, x: float, y: float, turn: float) -> list[Extent]:
        """The box around each of its objects that is not tiny, once it is turned and moved."""
        mesh = self.moved(x, y, 0, turn)
        starts = 3 * np.flatnonzero(np.diff(mesh.owner, prepend=-1))
        points = mesh.corners.reshape(-1, 3)
        low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
        boxes = np.dstack([low, high])[(high - low).max(1) > 0.3].tolist()
        return [Extent((x0, x1), (y0, y1), (z0, z1)) for (x0, x1), (y0, y1), (z0, z1) in boxes]

    def size(self) -> Point:
        x, y, z = self.bounds()
        return x[1] - x[0], y[1] - y[0], z[1] - z[0]

    def legs(
        self, x: Span, y: Span, top: float, width: float, paint: Paint, splay: float = 0
    ) -> Self:
        for side, leg_x in ((-1, x[0] + width / 2), (1, x[1] - width / 2)):
            for end, leg_y in ((-1, y[0] + width / 2), (1, y[1] - width / 2)):
                foot = (leg_x + side * splay, leg_y + end * splay, 0)
                self.rod(foot, (leg_x, leg_y, top), width, paint)
        return self
