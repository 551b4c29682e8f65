"""A landscape under construction: the ground, the shapes standing on it and who owns them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ease.simulate.aerial.terrain import AXIS, CELL, REACH, SIDE, Terrain

CLASSES = ("building", "tree", "shrub", "vehicle", "pole", "fence")
BACKGROUND_KINDS = ("ground", "clutter")
BUILDING, TREE, SHRUB, VEHICLE, POLE, FENCE, GROUND, CLUTTER = range(8)

OPAQUE = 100.0  # the density of a puff that is wood or stone
STEEP = 1000.0  # the pitch of an upright face

Colour = Sequence[float] | np.ndarray


def _index(position: float) -> int:
    return min(max(int((position + REACH) / CELL + 0.5), 0), SIDE - 1)


class Plot(NamedTuple):
    """A rectangle on the map. Its own axes are u, along its length, and v, across it."""

    x: float
    y: float
    angle: float
    length: float
    width: float

    def at(self, u: float, v: float) -> tuple[float, float]:
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return self.x + u * cos - v * sin, self.y + u * sin + v * cos

    def part(self, u: float, v: float, length: float, width: float, turn: float = 0) -> "Plot":
        return Plot(*self.at(u, v), self.angle + turn, length, width)

    def grown(self, margin: float) -> "Plot":
        return self.part(0, 0, self.length + 2 * margin, self.width + 2 * margin)

    def turned(self) -> "Plot":
        """The same rectangle with u and v swapped."""
        return self.part(0, 0, self.width, self.length, math.pi / 2)

    def somewhere(self, rng: np.random.Generator, length: float, width: float) -> "Plot":
        """A random rectangle inside this one."""
        u = (rng.random() - 0.5) * max(self.length - length, 0)
        v = (rng.random() - 0.5) * max(self.width - width, 0)
        return self.part(u, v, length, width)

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The terrain cells that it covers."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        radius = math.hypot(self.length, self.width) / 2
        left, bottom = _index(self.x - radius), _index(self.y - radius)
        x = AXIS[left : _index(self.x + radius) + 1, None] - self.x
        y = AXIS[bottom : _index(self.y + radius) + 1] - self.y
        along, across = np.abs(x * cos + y * sin), np.abs(y * cos - x * sin)
        columns, rows = np.nonzero((along <= self.length / 2) & (across <= self.width / 2))
        return columns + left, rows + bottom


class Site:
    """Everything is made of blocks, which are convex solids, and puffs, which are foliage.

    An owner is one thing, such as a house or a tree, and indexes `labels`. Owner 0 is the ground.
    """

    def __init__(self, rng: np.random.Generator, terrain: Terrain) -> None:
        self.rng = rng
        self.terrain = terrain
        self.labels = [GROUND]
        self.blocks: list[tuple[float, ...]] = []
        self.block_looks: list[tuple[float, ...]] = []  # owner and colour: tops, then sides
        self.puffs = [np.empty((0, 6))]
        self.puff_looks = [np.empty((0, 4))]
        self.footprints: list[tuple[int, tuple[np.ndarray, np.ndarray]]] = []
        self.taken = terrain.echo < 1

    def new(self, label: int) -> int:
        self.labels.append(label)
        return len(self.labels) - 1

    def ground(self, x: float, y: float) -> float:
        return float(self.terrain.height[_index(x), _index(y)])

    def is_free(self, x: float, y: float) -> bool:
        return max(abs(x), abs(y)) < REACH - 4 and not self.taken[_index(x), _index(y)]

    def claim(self, plot: Plot) -> bool:
        """Reserve a plot, unless it is off the map or in use."""
        cells = plot.cells()
        if not len(cells[0]) or self.taken[cells].any():
            return False
        self.taken[cells] = True
        return True

    def join(self, owner: int, plot: Plot) -> None:
        """Record a footprint. Owners of one class whose footprints touch become one object."""
        cells = plot.grown(0.3).cells()
        self.taken[cells] = True
        self.footprints.append((owner, cells))

    def cover(self, plot: Plot, colour: Colour, growth: float = 0) -> None:
        """Pave, mow or sow a plot."""
        cells = plot.cells()
        brightness = self.terrain.colour[cells].sum(1, keepdims=True)
        if len(brightness):
            self.terrain.colour[cells] = (brightness / brightness.mean()) ** 0.4 * colour
            self.terrain.growth[cells] = growth

    def count(self, low: int, high: int) -> int:
        """A random whole number from `low` up to, but not including, `high`."""
        return int(self.rng.integers(low, high))

    def pick(self, palette: Sequence[Colour], spread: float = 3.5) -> np.ndarray:
        """A colour near one of these."""
        colour = palette[self.count(0, len(palette))]
        return self.rng.normal(0, spread, 3) + np.multiply(colour, self.rng.uniform(0.8, 1.15))

    def block(
        self,
        owner: int,
        plot: Plot,
        bottom: float,
        top: float,
        colour: Colour,
        *,
        sides: Colour | None = None,
        pitch: float = STEEP,
        end_pitch: float = STEEP,
        grade: float = 0,
        tilt: float = 0,
        opacity: float = 1,
    ) -> None:
        """Add a box whose long sides rise from `bottom` at `pitch` and whose ends at `end_pitch`.

        The whole shape climbs by `grade` along u and by `tilt` along v.
        """
        self.blocks.append((*plot, bottom, top, pitch, end_pitch, grade, tilt, opacity))
        self.block_looks += [(owner, *colour), (owner, *(colour if sides is None else sides))]

    def puff(
        self,
        owner: int,
        centres: np.ndarray,
        radius: np.ndarray | float,
        half_height: np.ndarray | float,
        density: float,
        colour: Colour,
    ) -> None:
        """Add upright spheroids in which a ray meets `density` leaves per metre."""
        shapes, looks = np.empty((len(centres), 6)), np.empty((len(centres), 4))
        shapes[:, :3], shapes[:, 3], shapes[:, 4] = centres, radius, half_height
        shapes[:, 5] = density
        looks[:, 0] = owner
        looks[:, 1:] = self.rng.uniform(0.85, 1.15, (len(centres), 1)) * colour
        self.puffs.append(shapes)
        self.puff_looks.append(looks)
