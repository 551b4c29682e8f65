"""The ground: rasters of height, colour and low growth."""

import math

import numpy as np
from scipy.ndimage import map_coordinates

_MARGIN = 8.0  # things this far outside the tile still lean into it
_LARGE = 40.0  # a tile of more than this half side is sparsely scanned, and needs less detail

Cells = tuple[np.ndarray, np.ndarray]

_COVERS = np.array(
    [
        (85, 110, 62),  # lawn
        (62, 84, 52),
        (112, 124, 82),
        (150, 142, 104),  # dry grass
        (122, 102, 80),  # soil
        (176, 166, 148),  # sand and bare rock
        (84, 74, 58),  # leaf litter
    ]
)


class MapGrid:
    """The cells of a site's rasters, which are indexed [x, y] and centred on the origin."""

    def __init__(self, half_side: float) -> None:
        self.half_side = half_side  # of the scanned tile
        self.is_coarse = half_side > _LARGE
        self.cell = 1.0 if self.is_coarse else 0.5
        self.reach = math.ceil(half_side + _MARGIN)  # half the side of the modelled ground
        self.axis = np.arange(-self.reach, self.reach + self.cell / 2, self.cell)

    def index(self, position: float) -> int:
        return min(max(int((position + self.reach) / self.cell + 0.5), 0), len(self.axis) - 1)

    def cells(self, points: np.ndarray) -> Cells:
        """The cell nearest to each of these [points, 2 or 3]."""
        scaled = (points.T[:2] + self.reach) / self.cell + 0.5
        columns, rows = np.clip(scaled, 0, len(self.axis) - 1).astype(np.intp)
        return columns, rows

    def noise(self, rng: np.random.Generator, wavelength: float) -> np.ndarray:
        """A smooth random raster with a spread of about one."""
        knots = np.arange(-self.reach - wavelength, self.reach + 2 * wavelength, wavelength)
        weights = np.exp(-np.minimum(((self.axis[:, None] - knots) / (0.8 * wavelength)) ** 2, 30))
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        return weights @ rng.standard_normal((len(knots), len(knots))) @ weights.T


class Terrain:
    """Level, bare and dry until it is changed."""

    def __init__(self, grid: MapGrid) -> None:
        shape = len(grid.axis), len(grid.axis)
        self.grid = grid
        self.height = np.zeros(shape)
        self.colour = np.full((*shape, 3), 100.0)  # 0 to 255
        self.growth = np.zeros(shape)  # height of grass, crops and ferns
        self.echo = np.ones(shape)  # chance that a laser pulse comes back
        self.wet = np.zeros(shape, bool)

    def height_at(self, points: np.ndarray) -> np.ndarray:
        """Interpolated under these [points, 2 or 3]."""
        scaled = (points.T[:2] + self.grid.reach) / self.grid.cell
        return map_coordinates(self.height, scaled, order=1, mode="nearest")

    def across(self, rng: np.random.Generator, bend: float) -> np.ndarray:
        """Signed distance from a random winding line."""
        angle, grid = rng.uniform(0, 2 * np.pi), self.grid
        straight = np.add.outer(grid.axis * np.cos(angle), grid.axis * np.sin(angle))
        return straight + rng.uniform(-0.7, 0.7) * grid.half_side + bend * grid.noise(rng, 18)

    def flood(self, rng: np.random.Generator, wet: np.ndarray, level: float) -> None:
        """Water, calm or rippled, that echoes everywhere, thinly, in patches or hardly at all."""
        ripples = rng.choice([0, 0.02, 0.08]) * self.grid.noise(rng, rng.uniform(1.5, 5))
        patches = np.clip(self.grid.noise(rng, rng.uniform(4, 20)) + rng.uniform(-0.5, 1), 0, 1)
        echo = rng.choice([1, 1, rng.uniform(0.03, 0.6), 0.003]) * patches ** rng.integers(2)
        self.height[wet], self.echo[wet] = level + ripples[wet], echo[wet]
        self.colour[wet] = rng.normal((52, 68, 70), 7) * rng.uniform(0.7, 1.8)
        self.growth[wet] = 0
        self.wet |= wet


def _terraced(rng: np.random.Generator, height: np.ndarray) -> np.ndarray:
    rise = rng.uniform(1, 4)
    level, rest = np.divmod(height / rise, 1)
    return rise * (level + np.minimum(rest / rng.uniform(0.05, 0.4), 1))


def _shape_relief(terrain: Terrain, rng: np.random.Generator, wildness: float) -> None:
    slope = min(rng.exponential(0.02 + 0.22 * wildness), 1.1)
    height = slope * terrain.across(rng, 2)
    for wavelength, size in ((70, 9 * wildness), (22, 1.6), (7, 0.35), (2, 0.08)):
        height += size * (0.1 + wildness) * rng.random() * terrain.grid.noise(rng, wavelength)
    if slope > 0.06 and rng.random() < 0.3 - 0.2 * wildness:
        height = _terraced(rng, height)
    if rng.random() < 0.3:  # a bank, a retaining wall or a small cliff
        run = rng.choice([0.4, 2, 6])
        height += rng.uniform(0.7, 4) * np.clip(terrain.across(rng, 3 * wildness) / run, 0, 1)
    if rng.random() < 0.25:  # a ditch or an embankment
        depth = rng.uniform(-2.5, 2)
        section = 2 - np.abs(terrain.across(rng, 2)) / (abs(depth) * rng.uniform(0.7, 2) + 0.3)
        height += depth * np.clip(section, 0, 1)
    terrain.height = height - np.median(height)


def add_cliffs(terrain: Terrain, rng: np.random.Generator) -> None:
    """A sea cliff, the benches of a quarry, or crags."""
    grid = terrain.grid
    inland = terrain.across(rng, rng.uniform(1, 6)) + rng.random() * grid.noise(rng, 3)
    if rng.random() < 0.3:
        inland = 10 * grid.noise(rng, rng.uniform(10, 30))
    steps, tall = int(rng.choice([1, 1, 2, 4])), rng.uniform(4, 35)
    run = tall / steps / rng.uniform(1.2, 8)
    for step in range(steps):
        face = np.clip((inland - step * (run + 5)) / run, 0, 1)
        terrain.height += tall / steps * face
        terrain.growth[(face > 0) & (face < 1)] = 0
    terrain.height += rng.uniform(0, 0.3) * np.abs(grid.noise(rng, 2.5))


def add_dyke(terrain: Terrain, rng: np.random.Generator) -> np.ndarray:
    """A flat-topped bank. Returns the signed distance from its crest."""
    away, tall = terrain.across(rng, rng.uniform(0, 2)), rng.uniform(1.5, 8)
    fall = (np.abs(away) - rng.uniform(1, 6)) * rng.uniform(0.2, 0.7)
    terrain.height += np.clip(tall - fall, 0, tall)
    return away


def make_terrain(rng: np.random.Generator, grid: MapGrid, wildness: float) -> Terrain:
    """Ground that is steeper, rougher and more overgrown as `wildness` goes from 0 to 1."""
    terrain = Terrain(grid)
    broad, fine, grain = (grid.noise(rng, size) for size in (9, 2, 2 * grid.cell))
    first, second = _COVERS[rng.integers(len(_COVERS), size=2)] + rng.normal(0, 4, (2, 3))
    mix = np.clip(0.4 + 0.5 * broad + 0.3 * fine, 0, 1)[..., None]
    terrain.colour = (first + mix * (second - first)) * (1 + 0.06 * grain)[..., None]
    patches = np.maximum(grid.noise(rng, 5) + 0.5 * fine + rng.uniform(-1, 0.7), 0)
    terrain.growth = np.minimum(patches * rng.exponential(0.07 + 0.2 * wildness), 1.5)
    _shape_relief(terrain, rng, wildness)
    if rng.random() < 0.05:
        level = float(np.quantile(terrain.height, rng.uniform(0.1, 0.3)))
        terrain.flood(rng, terrain.height < level, level)
    return terrain
