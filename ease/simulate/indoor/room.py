"""A room's walls, and the search for free places in it."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import cos, pi, sin
from typing import NamedTuple

from ease.simulate.indoor import paints
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.openings import WALL_THICKNESS
from ease.simulate.indoor.paints import Paint
from ease.simulate.indoor.shapes import Extent, Item, Span

TOUCH = 0.03  # boxes may overlap by this much
PLACING_ATTEMPTS = 30


def _moved(bounds: Extent, x: float, y: float, turn: float) -> Extent:
    """The upright box around `bounds` after it is turned and moved."""
    c, s = cos(turn), sin(turn)
    xs = [x + u * c - v * s for u in bounds.x for v in bounds.y]
    ys = [y + u * s + v * c for u in bounds.x for v in bounds.y]
    return Extent((min(xs), max(xs)), (min(ys), max(ys)), bounds.z)


def _overlaps(box: Extent, others: list[Extent]) -> bool:
    (x0, x1), (y0, y1), (z0, z1) = box
    x0, x1, y0, y1 = x0 + TOUCH, x1 - TOUCH, y0 + TOUCH, y1 - TOUCH
    return any(
        x0 < u1 and u0 < x1 and y0 < v1 and v0 < y1 and z0 < w1 and w0 < z1
        for (u0, u1), (v0, v1), (w0, w1) in others
    )


class Hole(NamedTuple):
    along: Span
    up: Span


@dataclass
class Wall:
    """Starts at (x, y), heads along `turn`, and has the room on its left."""

    x: float
    y: float
    turn: float
    length: float
    holes: list[Hole] = field(default_factory=list)

    def point(self, along: float, out: float) -> tuple[float, float]:
        c, s = cos(self.turn), sin(self.turn)
        return self.x + along * c - out * s, self.y + along * s + out * c

    def stretches(self) -> list[Span]:
        """The parts of its length, over half a metre, that have no hole."""
        ends = [0, *sorted(end for hole in self.holes for end in hole.along), self.length]
        return [(a, b) for a, b in zip(ends[::2], ends[1::2], strict=True) if b - a > 0.5]

    def build(self, height: float, paint: Paint, skirting: Paint | None) -> Item:
        item, y = Item("wall"), (0.005 - WALL_THICKNESS, 0.0)
        cuts = sorted({0.0, self.length, *(end for hole in self.holes for end in hole.along)})
        for x in pairwise(cuts):
            gap = next((z for (a, b), z in self.holes if a < sum(x) / 2 < b), (height, height))
            if gap[0] > 0:
                item.box(x, y, (0, gap[0]), paint)
                if skirting:
                    item.box(x, (0, 0.015), (0, 0.1), skirting)
            item.box(x, y, (gap[1], height + 0.05), paint)
        return item


class Spot(NamedTuple):
    wall: Wall
    along: float


class Slant(NamedTuple):
    """A plane that bounds a room: it meets `wall` at `knee`, and leans in by `run` a metre."""

    wall: Wall
    knee: float
    run: float

    def cuts(self, box: Extent) -> bool:
        wall, (_, top) = self.wall, box.z
        c, s = cos(wall.turn), sin(wall.turn)
        out = min((y - wall.y) * c for y in box.y) - max((x - wall.x) * s for x in box.x)
        return out + TOUCH < (top - self.knee) * self.run


class Room:
    """A rectangle of floor that adds what it is given to `scene`, wherever there is space."""

    def __init__(
        self, d: Dice, scene: Item, x: Span, y: Span, height: float, level: float = 0
    ) -> None:
        self.level = level  # of its floor in the scene; every other height is above that
        self.d, self.scene, self.x, self.y, self.height = d, scene, x, y, height
        self.width, self.depth = x[1] - x[0], y[1] - y[0]
        self.area = self.width * self.depth
        self.paint = paints.wall(d)
        self.walls = [
            Wall(x[0], y[0], 0, self.width),
            Wall(x[1], y[0], pi / 2, self.depth),
            Wall(x[1], y[1], pi, self.width),
            Wall(x[0], y[1], -pi / 2, self.depth),
        ]
        self.south, self.east, self.north, self.west = self.walls
        self.faces: list[Wall] = []  # furniture stands against these too, but they have no holes
        self.curtains: list[Wall] = []  # only low furniture stands against these
        self.slants: list[Slant] = []
        self.solid: list[Extent] = []
        self.kept_clear: list[Extent] = []

    def fits(self, box: Extent, on: Wall | None = None) -> bool:
        (x0, x1), (y0, y1), _ = box
        if min(x0 - self.x[0], self.x[1] - x1, y0 - self.y[0], self.y[1] - y1) < -TOUCH:
            return False
        # The upright box of what stands `on` an angled wall always crosses that wall.
        if any(slant.cuts(box) for slant in self.slants if slant.run or slant.wall is not on):
            return False
        return not _overlaps(box, self.solid + self.kept_clear)

    def can_stand(self, x: float, y: float) -> bool:
        body = Extent((x - 0.12, x + 0.12), (y - 0.12, y + 0.12), (0.85, 1.8))
        if any(slant.cuts(body) for slant in self.slants):
            return False
        return not _overlaps(body, self.solid)

    def find_on_wall(self, bounds: Extent, front: float = 0, corner: float = 0.25) -> Spot | None:
        """A wall and a distance along it where `bounds` fits with `front` metres free before it."""
        d, (x, y, z) = self.d, bounds
        walls = self.walls + self.faces + self.curtains * (z[0] < 0.1 and z[1] < 1.6)
        needed = Extent(x, (y[0], y[1] + front), z)
        for _ in range(PLACING_ATTEMPTS):
            wall = d.pick(*walls)
            ends = (-x[0], wall.length - x[1])
            along = d.pick(*ends) if d.chance(corner) else d(*ends)
            if ends[0] > ends[1] or not self.fits(self.box_on(wall, along, needed), wall):
                continue
            if corner and d.chance(0.5):  # slide along until it touches a neighbour
                step = d.pick(-0.06, 0.06)
                while ends[0] < along + step < ends[1] and self.fits(
                    self.box_on(wall, along + step, needed), wall
                ):
                    along += step
            return Spot(wall, along)
        return None

    def box_on(self, wall: Wall, along: float, bounds: Extent) -> Extent:
        return _moved(bounds, *wall.point(along, 0), wall.turn)

    def mount(self, item: Item, wall: Wall, along: float, out: float = 0, skew: float = 0) -> None:
        self.scene.put(item, *wall.point(along, out), self.level, wall.turn + skew)

    def against_wall(
        self, item: Item, front: float = 0.3, corner: float = 0.25, flush: bool = False
    ) -> bool:
        x, y, z = item.bounds()
        out = -y[0] + (0 if flush else self.d.pick(0.01, 0.03, self.d(0.02, 0.15)))
        depth = max(0.1, y[1] + out)
        bounds = Extent(x, (0, depth), z)
        if not (place := self.find_on_wall(bounds, front, corner)):
            return False
        self.mount(item, *place, out, 0 if flush else self.d.around(0.015))
        wall, along = place
        self.solid += item.object_bounds(*wall.point(along, out), wall.turn)
        if front > 0.15:
            self.kept_clear.append(self.box_on(*place, Extent(x, (0, depth + front), z)))
        return True

    def hang(self, item: Item) -> bool:
        return self.against_wall(item, front=0, corner=0, flush=True)

    def on_floor(self, item: Item, squared: bool = True) -> bool:
        d, bounds = self.d, item.bounds()
        for _ in range(PLACING_ATTEMPTS):
            turn = d.count(0, 3) * pi / 2 + d.around(0.04) if squared else d(-pi, pi)
            (x0, x1), (y0, y1), _ = _moved(bounds, 0, 0, turn)
            x, y = d(self.x[0] - x0, self.x[1] - x1), d(self.y[0] - y0, self.y[1] - y1)
            if self.fits(_moved(bounds, x, y, turn)):
                self.scene.put(item, x, y, self.level, turn)
                self.solid += item.object_bounds(x, y, turn)
                return True
        return False
