"""A ragged outline as few straight walls, square to each other where the outline allows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

_MOST_BENDS = 500  # along one ring; the search is quadratic in them
_FEWEST_SAMPLES = 24
_LEAST_WALL_COST = 1.0  # m³: squared distance from the outline, times length
_SKEW_COST = 2.5  # of a wall in a direction of its own, where a square one costs 1
_WING_COST = 0.5  # more, for a wall that is square to a second axis
_ALIKE = np.radians(8)
_LONG_WALL, _SHORTEST_WING = 12.0, 40.0  # metres; this much of long walls makes a second axis
_SHED_PERIMETER = 8  # times the reach of a corner
_LEAST_FILL = 0.7  # of its rectangle, by a shape too small to show four walls; a triangle has 0.5
_SHALLOWEST_CORNER = np.sin(np.radians(10))


class _Wall(NamedTuple):
    """Places and directions are complex numbers."""

    middle: complex
    direction: complex
    end: complex


class _Ring:
    """Even samples from a corner round to the same corner, and their scatter between bends."""

    def __init__(self, ring: shapely.LinearRing, spacing: float) -> None:
        corners = shapely.get_coordinates(ring)[:-1] @ [1, 1j]
        corners = np.roll(corners, -np.abs(corners - corners.mean()).argmax())
        corners = np.append(corners, corners[0])
        along = np.append(0, np.abs(np.diff(corners)).cumsum())
        count = max(int(along[-1] / spacing), _FEWEST_SAMPLES)
        self.step = along[-1] / count
        self.points = np.interp(np.linspace(0, along[-1], count + 1), along, corners)
        self.bends = _bends(self.points, self.step / 4)
        z = self.points - corners[0]

        def between(values: np.ndarray) -> np.ndarray:
            """[last, first]: the sum from one bend to another."""
            total = values.cumsum()
            return total[self.bends, None] - (total - values)[self.bends]

        sizes, sums = between(np.ones(count + 1)).clip(1), between(z)
        # The squared distance from a line along d is (spread - Re(stretch / d²)) / 2.
        self.spread = between(np.abs(z) ** 2) - np.abs(sums) ** 2 / sizes
        self.stretch = between(z**2) - sums**2 / sizes

    def split(self, axes: list[complex], wall_cost: float) -> list[tuple[int, int, bool]]:
        """The cheapest walls: first bend, last bend, and whether it is square to an axis."""
        cost = self.step * (self.spread - np.abs(self.stretch)) / 2 + wall_cost
        is_square = np.zeros(cost.shape, bool)
        if axes:
            cost += (_SKEW_COST - 1) * wall_cost
            misfits = [
                self.step * (self.spread - np.abs((self.stretch / a**2).real)) / 2 for a in axes
            ]
            square = np.min([misfits[0], *(m + _WING_COST * wall_cost for m in misfits[1:])], 0)
            is_square = square + wall_cost < cost
            cost = np.minimum(cost, square + wall_cost)
        least, previous = np.zeros(len(cost)), [0]
        for last in range(1, len(cost)):
            totals = least[:last] + cost[last, :last]
            previous.append(int(totals.argmin()))
            least[last] = totals[previous[-1]]
        breaks = [len(cost) - 1]
        while breaks[-1]:
            breaks.append(previous[breaks[-1]])
        return [(first, last, is_square[last, first]) for first, last in pairwise(breaks[::-1])]

    def main_axes(self, wall_cost: float) -> list[complex]:
        """The direction along or across which most walls run, and those of any long wings."""
        walls = self.split([], wall_cost)
        stretch = np.array([self.stretch[last, first] for first, last, _ in walls])
        lengths = self.step * np.array(
            [self.bends[last] - self.bends[first] for first, last, _ in walls]
        )
        turns = np.exp(2j * np.angle(stretch))  # equal for walls at right angles
        alike = np.abs(np.angle(turns[:, None] / turns)) < 4 * _ALIKE
        axes: list[complex] = []
        while not axes or (alike @ lengths).max() > _SHORTEST_WING:
            chosen = alike[(alike @ lengths**1.5).argmax()] & (lengths > 0)
            axes.append(np.exp(1j * np.angle((turns * np.abs(stretch))[chosen].sum()) / 4))
            lengths[chosen | (lengths < _LONG_WALL)] = 0
        return axes

    def squared(self, axes: list[complex], wall_cost: float) -> shapely.Geometry:
        walls, squares = [], np.outer(axes, [1, 1j]).ravel()
        for first, last, is_square in self.split(axes, wall_cost):
            stretch = self.stretch[last, first]
            points = self.points[self.bends[first] : self.bends[last] + 1]
            direction = np.exp(0.5j * np.angle(stretch))
            if is_square:
                direction = squares[(stretch / squares**2).real.argmax()]
            local, half = points / direction, len(points) // 2
            # The median, which rounded corners do not move.
            middle = direction * complex(local[half].real, np.sort(local.imag)[half])
            walls.append(_Wall(middle, direction, points[-1]))
        reach = 3 * wall_cost ** (1 / 3)
        corners = [c for pair in pairwise([*walls, walls[0]]) for c in _corners(*pair, reach)]
        if len(walls) < 4 or self.step * len(self.points) < _SHED_PERIMETER * reach:
            ragged = shapely.polygons(_as_xy(self.points))
            if len(corners) < 3 or ragged.area > _LEAST_FILL * ragged.oriented_envelope.area:
                return ragged.oriented_envelope
        polygon = shapely.polygons(_as_xy(np.array(corners)))
        return shapely.make_valid(polygon, method="structure", keep_collapsed=False)


def _bends(points: np.ndarray, tolerance: float) -> np.ndarray:
    """The rows at which a wall may end: those that Douglas and Peucker's method keeps."""
    line = shapely.linestrings(points.real, points.imag, np.arange(len(points)))
    line = line.simplify(tolerance, preserve_topology=False)
    kept = np.union1d(
        shapely.get_coordinates(line, include_z=True)[:, 2].astype(int), [0, len(points) - 1]
    )
    return kept if len(kept) <= _MOST_BENDS else _bends(points, 1.5 * tolerance)


def _as_xy(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points.real, points.imag])


def _corners(wall: _Wall, following: _Wall, reach: float) -> list[complex]:
    """Where two walls meet, or a step between them if that is far from where the first ends."""
    sine = (wall.direction / following.direction).imag
    if abs(sine) > _SHALLOWEST_CORNER:
        distance = ((following.middle - wall.middle) / following.direction).imag / sine
        if abs((corner := wall.middle + distance * wall.direction) - wall.end) < reach:
            return [corner]
    return [
        side.middle + side.direction * ((wall.end - side.middle) / side.direction).real
        for side in (wall, following)
    ]


def square_walls(outline: shapely.Polygon, spacing: float) -> shapely.Geometry:
    """`spacing` is that of the points that gave the outline, in metres."""
    wall_cost = _LEAST_WALL_COST + 3 * spacing**3
    outer, *holes = (_Ring(ring, max(spacing, 0.3)) for ring in shapely.get_rings(outline))
    axes = outer.main_axes(wall_cost)
    shape = outer.squared(axes, wall_cost)
    for hole in holes:
        shape = shape.difference(hole.squared(axes, wall_cost))
    return shape.simplify(spacing / 10)
