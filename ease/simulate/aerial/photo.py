"""Colour: a sunlit picture of the site from above."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from ease.simulate.aerial.rays import World
from ease.simulate.aerial.terrain import TILE, cell_of, noise

_PIXEL = 0.35
_AXIS = np.arange(-TILE - 3, TILE + 3, _PIXEL)


class Photo(NamedTuple):
    height: np.ndarray  # [x, y]
    light: np.ndarray  # [x, y, 3]
    colour: np.ndarray  # [x, y, 3], lit
    shade: np.ndarray  # [3]: the light where the sun does not reach


def grid(xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Every (x, y), with y running fastest."""
    return np.stack([np.repeat(xs, len(ys)), np.tile(ys, len(xs))], axis=1)


def pixel_of(xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pixels = np.clip((xy - _AXIS[0]) / _PIXEL + 0.5, 0, len(_AXIS) - 1).astype(np.intp)
    return pixels[:, 0], pixels[:, 1]


def paint(world: World, rng: np.random.Generator, xy: np.ndarray, hit: np.ndarray) -> np.ndarray:
    """The unlit colour of the surfaces `hit` at these places."""
    cells = cell_of(xy[:, 0]), cell_of(xy[:, 1])
    colour = np.where(hit[:, None] == 0, world.terrain.colour[cells], world.colour[hit])
    stains = rng.uniform(0.02, 0.09) * noise(rng, 1.5)[cells]
    grain = np.where(world.is_puff[hit], 0.14, 0.04) * rng.standard_normal(len(hit))
    return colour * (1 + stains + grain)[:, None]


def _sunlight(height: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Direct light relative to open level ground."""
    azimuth, rise = rng.uniform(0, 2 * np.pi), np.tan(np.radians(rng.uniform(30, 68)))
    towards = np.array([np.cos(azimuth), np.sin(azimuth)])
    horizon = height.copy()
    for distance in (1, 2, 4, 8, 16, 32):  # each shift doubles the length of the shadows
        shifts = np.rint(distance * towards).astype(int)
        rows, columns = (np.clip(np.arange(len(height)) + s, 0, len(height) - 1) for s in shifts)
        horizon = np.maximum(horizon, horizon[rows][:, columns] - rise * _PIXEL * np.hypot(*shifts))
    dx, dy = np.clip(np.gradient(gaussian_filter(height, 0.6), _PIXEL), -1.2, 1.2)
    facing = (1 - (dx * towards[0] + dy * towards[1]) / rise) / np.sqrt(1 + dx * dx + dy * dy)
    return np.clip(facing, 0, 1.3) * (horizon < height + 0.3)


def photograph(world: World, rng: np.random.Generator, lean: float) -> Photo:
    """Tall things lean by about `lean` of their height, as in an ordinary orthophoto."""
    starts, size = grid(_AXIS, _AXIS), (len(_AXIS), len(_AXIS))
    hits = world.cast(rng, starts, rng.normal(0, lean, 2), leafiness=2)
    height = hits.z[:, -1].reshape(size)
    shade = rng.uniform(0.28, 0.75) * np.array([1, 1.03, rng.uniform(1.02, 1.2)])
    light = shade + (1 - shade) * _sunlight(height, rng)[..., None]
    colour = paint(world, rng, starts, hits.surface[:, -1]).reshape(*size, 3) * light
    blur = rng.uniform(0.3, 0.8)
    return Photo(height, light, gaussian_filter(colour, (blur, blur, 0)), shade)


def develop(colour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bytes from a camera with its own exposure, saturation, colour cast and haze."""
    grey = colour @ np.full((3, 1), 1 / 3)
    colour = grey + rng.uniform(0.55, 1.25) * (colour - grey)
    colour = colour * rng.uniform(0.8, 1.25) * rng.normal(1, 0.02, 3) + rng.uniform(-10, 25)
    return np.clip(colour, 0, 255).astype(np.uint8)
