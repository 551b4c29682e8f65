"""A landscape under construction: the ground, the shapes standing on it and who owns them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ease.simulate.aerial.terrain import Cells, Terrain

CLASSES = ("building", "tree", "shrub", "vehicle", "pole", "fence")
BACKGROUND_KINDS = ("ground", "clutter", "bridge", "wire", "noise")
BUILDING, TREE, SHRUB, VEHICLE, POLE, FENCE, GROUND, CLUTTER, BRIDGE, WIRE, NOISE = range(11)

OPAQUE = 100.0  # the density of a puff that is wood or stone
STEEP = 1000.0  # the pitch of an upright face

Colour = Sequence[float] | np.ndarray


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

    def corners(self) -> list[tuple[float, float]]:
        u, v = self.length / 2, self.width / 2
        return [self.at(-u, -v), self.at(u, -v), self.at(u, v), self.at(-u, v)]

    def local(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The u and v of map coordinates, which may be numbers or arrays."""
        cos, sin, x, y = math.cos(self.angle), math.sin(self.angle), x - self.x, y - self.y
        return x * cos + y * sin, y * cos - x * sin


_BLOCK_SHAPE = ("bottom", "top", "pitch", "end_pitch", "grade", "tilt", "opacity")
BLOCK = np.dtype([(name, float) for name in Plot._fields + _BLOCK_SHAPE])


class Puffs(NamedTuple):
    """Upright spheroids in which a ray meets `density` leaves per metre."""

    owner: int
    centres: np.ndarray  # [puffs, 3]
    radii: np.ndarray
    half_heights: np.ndarray
    density: float
    colour: Colour


class Site:
    """Everything is made of blocks, which are convex solids, and puffs, which are foliage.

    An owner is one thing, such as a house or a tree, and indexes `labels`. Owner 0 is the ground.
    """

    def __init__(self, rng: np.random.Generator, terrain: Terrain) -> None:
        self.rng, self.terrain, self.grid = rng, terrain, terrain.grid
        reach = self.grid.reach
        self.everywhere = Plot(0, 0, 0, 2 * reach - 8, 2 * reach - 8)
        self.span = 3.0 * reach  # a line this long crosses the whole site
        self.labels = [GROUND]
        self.blocks: list[tuple[float, ...]] = []  # records of BLOCK
        self.face_owners: list[int] = []  # for each block its top, then its sides
        self.face_colours: list[Colour] = []
        self.puffs: list[Puffs] = []
        self.footprints: dict[int, Plot] = {}
        self.roads: list[Plot] = []
        self.moorings: list[Plot] = []  # water that is in use
        self.taken = terrain.wet.copy()
        self.treeless = np.zeros_like(self.taken)
        self.thicket = 0  # the owner of all scrub, once there is any
        self.real_trees: Sequence[np.ndarray] = ()
        self.crowns: dict[tuple[str, int], Puffs] = {}  # shapes that a large site uses again

    def new(self, label: int) -> int:
        self.labels.append(label)
        return len(self.labels) - 1

    def cell(self, x: float, y: float) -> tuple[int, int]:
        return self.grid.index(x), self.grid.index(y)

    def cells(self, plot: Plot) -> Cells:
        """The terrain cells that a plot covers."""
        radius, axis = math.hypot(plot.length, plot.width) / 2, self.grid.axis
        left, bottom = self.cell(plot.x - radius, plot.y - radius)
        right, top = self.cell(plot.x + radius, plot.y + radius)
        u, v = plot.local(axis[left : right + 1, None], axis[bottom : top + 1])
        columns, rows = np.nonzero((np.abs(u) <= plot.length / 2) & (np.abs(v) <= plot.width / 2))
        return columns + left, rows + bottom

    def ground(self, x: float, y: float) -> float:
        return float(self.terrain.height[self.cell(x, y)])

    def holds(self, x: float, y: float, margin: float = 0) -> bool:
        return max(abs(x), abs(y)) < self.grid.reach + margin

    def is_free(self, x: float, y: float) -> bool:
        return self.holds(x, y, -3) and not self.taken[self.cell(x, y)]

    def anywhere(self, spread: float, length: float, width: float) -> Plot:
        """A plot at any angle, centred within `spread` of the middle each way."""
        x, y = self.rng.uniform(-spread, spread, 2).tolist()
        return Plot(x, y, self.rng.uniform(0, 2 * math.pi), length, width)

    def scaled(self, count: float) -> int:
        """As many things for this site as `count` is for one of 60 m square."""
        return round(count * (self.grid.reach - 3) ** 2 / 30**2)

    def claim(self, plot: Plot) -> bool:
        """Reserve a plot, unless it is off the map or in use."""
        cells = self.cells(plot)
        if not len(cells[0]) or self.taken[cells].any():
            return False
        self.taken[cells] = True
        return True

    def join(self, owner: int, plot: Plot) -> None:
        """Record a footprint. Owners of one class whose footprints touch become one object."""
        self.taken[self.cells(plot.grown(0.3))] = True
        self.footprints[owner] = plot

    def cover(self, plot: Plot, colour: Colour, growth: float = 0) -> None:
        """Pave, mow or sow a plot."""
        columns, rows = self.cells(plot)
        dry = ~self.terrain.wet[columns, rows]
        cells = columns[dry], rows[dry]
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
        self.face_owners += [owner, owner]
        self.face_colours += [colour, colour if sides is None else sides]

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
        ones = np.ones(len(centres))
        self.puffs.append(Puffs(owner, centres, radius * ones, half_height * ones, density, colour))
