"""Colour: a sunlit picture of the site from above."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from ease.simulate.aerial.rays import cast
from ease.simulate.aerial.shapes import World

_PIXELS = 140  # each way
_BORDER = 1.05  # the picture's side over the tile's


class Photo(NamedTuple):
    height: np.ndarray  # [x, y]
    light: np.ndarray  # [x, y, 3]
    colour: np.ndarray  # [x, y, 3], lit
    shade: np.ndarray  # [3]: the light where the sun does not reach


def grid(xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Every (x, y), with y running fastest."""
    return np.stack([np.repeat(xs, len(ys)), np.tile(ys, len(xs))], axis=1)


def pixel_of(world: World, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scaled = (points.T[:2] / (_BORDER * world.grid.half_side) + 1) * (_PIXELS - 1) / 2
    columns, rows = np.clip(scaled + 0.5, 0, _PIXELS - 1).astype(np.intp)
    return columns, rows


def paint(world: World, rng: np.random.Generator, xy: np.ndarray, hit: np.ndarray) -> np.ndarray:
    """The unlit colour of the surfaces `hit` at these places."""
    cells = world.grid.cells(xy)
    colour = np.where(hit[:, None] == 0, world.terrain.colour[cells], world.colour[hit])
    stains = rng.uniform(0.02, 0.09) * world.grid.noise(rng, 1.5)[cells]
    grain = np.where(world.is_puff[hit], 0.14, 0.04) * rng.standard_normal(len(hit))
    return colour * (1 + stains + grain)[:, None]


def _sunlight(height: np.ndarray, pixel: float, rng: np.random.Generator) -> np.ndarray:
    """Direct light relative to open level ground."""
    azimuth, rise = rng.uniform(0, 2 * np.pi), np.tan(np.radians(rng.uniform(30, 68)))
    towards = np.array([np.cos(azimuth), np.sin(azimuth)])
    horizon = height.copy()
    for distance in (1, 2, 4, 8, 16, 32):  # each shift doubles the length of the shadows
        shifts = np.rint(distance * towards).astype(int)
        rows, columns = (np.clip(np.arange(len(height)) + s, 0, len(height) - 1) for s in shifts)
        horizon = np.maximum(horizon, horizon[rows][:, columns] - rise * pixel * np.hypot(*shifts))
    dx, dy = np.clip(np.gradient(gaussian_filter(height, 0.6), pixel), -1.2, 1.2)
    facing = (1 - (dx * towards[0] + dy * towards[1]) / rise) / np.sqrt(1 + dx * dx + dy * dy)
    return np.clip(facing, 0, 1.3) * (horizon < height + 0.3)


def photograph(world: World, rng: np.random.Generator, lean: float) -> Photo:
    """Tall things lean by about `lean` of their height, as in an ordinary orthophoto."""
    axis = np.linspace(-_BORDER, _BORDER, _PIXELS) * world.grid.half_side
    starts, size = grid(axis, axis), (_PIXELS, _PIXELS)
    hits = cast(world, rng, starts, rng.normal(0, lean, 2), leafiness=2)
    height = hits.z[:, -1].reshape(size)
    shade = rng.uniform(0.28, 0.75) * np.array([1, 1.03, rng.uniform(1.02, 1.2)])
    light = shade + (1 - shade) * _sunlight(height, axis[1] - axis[0], rng)[..., None]
    colour = paint(world, rng, starts, hits.surface[:, -1]).reshape(*size, 3) * light
    blur = rng.uniform(0.3, 0.8)
    return Photo(height, light, gaussian_filter(colour, (blur, blur, 0)), shade)


def develop(colour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bytes from a camera with its own exposure, saturation, colour cast and haze."""
    grey = colour @ np.full((3, 1), 1 / 3)
    colour = grey + rng.uniform(0.55, 1.25) * (colour - grey)
    colour = colour * rng.uniform(0.8, 1.25) * rng.normal(1, 0.02, 3) + rng.uniform(-10, 25)
    return np.clip(colour, 0, 255).astype(np.uint8)
