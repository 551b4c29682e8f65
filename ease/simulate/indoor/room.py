"""A room's walls, and the search for free places in it."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import cos, pi, sin

from ease.simulate.indoor import paints
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.openings import WALL_THICKNESS
from ease.simulate.indoor.paints import Paint
from ease.simulate.indoor.shapes import Item, Span

Bounds = tuple[Span, Span, Span]
TOUCH = 0.03  # boxes may overlap by this much


def _moved(bounds: Bounds, x: float, y: float, turn: float) -> Bounds:
    """The upright box around `bounds` after it is turned and moved."""
    c, s = cos(turn), sin(turn)
    xs = [x + u * c - v * s for u in bounds[0] for v in bounds[1]]
    ys = [y + u * s + v * c for u in bounds[0] for v in bounds[1]]
    return (min(xs), max(xs)), (min(ys), max(ys)), bounds[2]


def _overlap(first: Bounds, second: Bounds) -> bool:
    (x0, x1), (y0, y1), (z0, z1) = first
    (u0, u1), (v0, v1), (w0, w1) = second
    return (
        x0 + TOUCH < u1
        and u0 + TOUCH < x1
        and y0 + TOUCH < v1
        and v0 + TOUCH < y1
        and z0 < w1
        and w0 < z1
    )


@dataclass
class Wall:
    """Starts at (x, y), heads along `turn`, and has the room on its left."""

    x: float
    y: float
    turn: float
    length: float
    holes: list[tuple[Span, Span]] = field(default_factory=list)  # along it, and up

    def point(self, along: float, out: float) -> tuple[float, float]:
        c, s = cos(self.turn), sin(self.turn)
        return self.x + along * c - out * s, self.y + along * s + out * c

    def build(self, height: float, paint: Paint, skirting: Paint | None) -> Item:
        item, y = Item("wall"), (0.005 - WALL_THICKNESS, 0.0)
        cuts = sorted({0.0, self.length, *(end for along, _ in self.holes for end in along)})
        for x in pairwise(cuts):
            gap = next((z for (a, b), z in self.holes if a < sum(x) / 2 < b), (height, height))
            if gap[0] > 0:
                item.box(x, y, (0, gap[0]), paint)
                if skirting:
                    item.box(x, (0, 0.015), (0, 0.1), skirting)
            item.box(x, y, (gap[1], height + 0.05), paint)
        return item


class Room:
    """A rectangle of floor that adds what it is given to `scene`, wherever there is space."""

    def __init__(self, d: Dice, scene: Item, x: Span, y: Span, height: float) -> None:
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
        self.block_faces: list[Wall] = []
        self.solid: list[Bounds] = []
        self.kept_clear: list[Bounds] = []

    def fits(self, box: Bounds) -> bool:
        (x0, x1), (y0, y1), _ = box
        if min(x0 - self.x[0], self.x[1] - x1, y0 - self.y[0], self.y[1] - y1) < -TOUCH:
            return False
        return not any(_overlap(box, other) for other in self.solid + self.kept_clear)

    def can_stand(self, x: float, y: float) -> bool:
        body = (x - 0.12, x + 0.12), (y - 0.12, y + 0.12), (0.85, 1.7)
        return not any(_overlap(body, other) for other in self.solid)

    def find_on_wall(
        self, bounds: Bounds, front: float = 0, corner: float = 0.25
    ) -> tuple[Wall, float] | None:
        """A wall and a distance along it where `bounds` fits with `front` metres free before it."""
        d, (x, y, z) = self.d, bounds
        needed = (x, (y[0], y[1] + front), z)
        for _ in range(40):
            wall = d.pick(*self.walls, *self.block_faces)
            ends = (-x[0], wall.length - x[1])
            along = d.pick(*ends) if d.chance(corner) else d(*ends)
            if ends[0] > ends[1] or not self.fits(self.box_on(wall, along, needed)):
                continue
            if corner and d.chance(0.5):  # slide along until it touches a neighbour
                step = d.pick(-0.04, 0.04)
                while ends[0] < along + step < ends[1] and self.fits(
                    self.box_on(wall, along + step, needed)
                ):
                    along += step
            return wall, along
        return None

    def box_on(self, wall: Wall, along: float, bounds: Bounds) -> Bounds:
        return _moved(bounds, *wall.point(along, 0), wall.turn)

    def mount(self, item: Item, wall: Wall, along: float, out: float = 0, skew: float = 0) -> None:
        self.scene.put(item, *wall.point(along, out), 0, wall.turn + skew)

    def against_wall(
        self, item: Item, front: float = 0.3, corner: float = 0.25, flush: bool = False
    ) -> bool:
        x, y, z = item.bounds()
        out = -y[0] + (0 if flush else self.d.pick(0.01, 0.03, self.d(0.02, 0.15)))
        bounds = (x, (0, max(0.1, y[1] + out)), z)
        if not (place := self.find_on_wall(bounds, front, corner)):
            return False
        self.mount(item, *place, out, 0 if flush else self.d.around(0.015))
        wall, along = place
        self.solid += item.object_bounds(*wall.point(along, out), wall.turn)
        if front > 0.15:
            self.kept_clear.append(self.box_on(*place, (x, (0, bounds[1][1] + front), z)))
        return True

    def hang(self, item: Item) -> bool:
        return self.against_wall(item, front=0, corner=0, flush=True)

    def on_floor(self, item: Item, squared: bool = True) -> bool:
        d, bounds = self.d, item.bounds()
        for _ in range(40):
            turn = d.count(0, 3) * pi / 2 + d.around(0.04) if squared else d(-pi, pi)
            (x0, x1), (y0, y1), _ = _moved(bounds, 0, 0, turn)
            x, y = d(self.x[0] - x0, self.x[1] - x1), d(self.y[0] - y0, self.y[1] - y1)
            if self.fits(_moved(bounds, x, y, turn)):
                self.scene.put(item, x, y, 0, turn)
                self.solid += item.object_bounds(x, y, turn)
                return True
        return False
