"""The ground: rasters of height, colour and low growth."""

from dataclasses import dataclass

import numpy as np

TILE = 24.0  # half the side of the scanned tile
REACH = 34.0  # half the side of the modelled ground: things outside the tile still shade it
CELL = 0.5
AXIS = np.arange(-REACH, REACH + CELL / 2, CELL)
SIDE = len(AXIS)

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


@dataclass(frozen=True)
class Terrain:
    """Rasters indexed [x, y] over AXIS."""

    height: np.ndarray
    colour: np.ndarray  # [x, y, 3], 0 to 255
    growth: np.ndarray  # height of grass, crops and ferns
    echo: np.ndarray  # chance that a laser pulse comes back, low on water


def cell_of(position: np.ndarray | float) -> np.ndarray:
    """The raster index nearest to each coordinate."""
    return np.minimum(np.maximum((position + REACH) / CELL + 0.5, 0), SIDE - 1).astype(np.intp)


def noise(rng: np.random.Generator, wavelength: float) -> np.ndarray:
    """A smooth random raster with a spread of about one."""
    knots = np.arange(-REACH - wavelength, REACH + 2 * wavelength, wavelength)
    weights = np.exp(-(((AXIS[:, None] - knots) / (0.8 * wavelength)) ** 2))
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return weights @ rng.standard_normal((len(knots), len(knots))) @ weights.T


def _across(rng: np.random.Generator, bend: float) -> np.ndarray:
    """Signed distance from a random winding line."""
    angle = rng.uniform(0, 2 * np.pi)
    straight = np.add.outer(AXIS * np.cos(angle), AXIS * np.sin(angle))
    return straight + rng.uniform(-20, 20) + bend * noise(rng, 18)


def _relief(rng: np.random.Generator, wildness: float) -> np.ndarray:
    slope = min(rng.exponential(0.03 + 0.2 * wildness), 0.9)
    height = slope * _across(rng, 2)
    for wavelength, size in ((22, 1.6), (7, 0.35), (2, 0.08)):
        height += size * (0.1 + wildness) * rng.random() * noise(rng, wavelength)
    if slope > 0.06 and rng.random() < 0.25 - 0.2 * wildness:
        rise = rng.uniform(1, 3)
        level, rest = np.divmod(height / rise, 1)
        height = rise * (level + np.minimum(rest / rng.uniform(0.05, 0.4), 1))
    if rng.random() < 0.3:  # a bank, a retaining wall or a small cliff
        run = rng.choice([0.4, 2, 6])
        height += rng.uniform(0.7, 4) * np.clip(_across(rng, 3 * wildness) / run, 0, 1)
    if rng.random() < 0.25:  # a ditch or an embankment
        depth = rng.uniform(-2.5, 2)
        section = 2 - np.abs(_across(rng, 2)) / (abs(depth) * rng.uniform(0.7, 2) + 0.3)
        height += depth * np.clip(section, 0, 1)
    return height - height[SIDE // 2, SIDE // 2]


def make_terrain(rng: np.random.Generator, wildness: float) -> Terrain:
    """Ground that is steeper, rougher and more overgrown as `wildness` goes from 0 to 1."""
    first, second = _COVERS[rng.integers(len(_COVERS), size=2)] + rng.normal(0, 4, (2, 3))
    mix = np.clip(0.4 + 0.5 * noise(rng, 9) + 0.3 * noise(rng, 2), 0, 1)[..., None]
    colour = (first + mix * (second - first)) * (1 + 0.06 * noise(rng, 1))[..., None]
    patches = np.maximum(noise(rng, 5) + 0.5 * noise(rng, 1.5) + rng.uniform(-1, 0.7), 0)
    growth = np.minimum(patches * rng.exponential(0.06 + 0.05 * wildness), 0.9)
    terrain = Terrain(_relief(rng, wildness), colour, growth, np.ones((SIDE, SIDE)))
    if rng.random() < 0.05:
        _flood(terrain, rng)
    return terrain


def _flood(terrain: Terrain, rng: np.random.Generator) -> None:
    level = np.quantile(terrain.height, rng.uniform(0.1, 0.3))
    wet = terrain.height < level
    terrain.height[wet] = level
    terrain.colour[wet] = rng.normal((52, 68, 70), 7)
    terrain.growth[wet] = 0
    terrain.echo[wet] = rng.uniform(0, 0.4)
