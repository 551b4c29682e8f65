"""Casting parallel rays through terrain, blocks and foliage.

An aircraft is far enough away for the rays of one pass to be parallel. A ray is the line
(x, y) = start + slant * z, so a hit is just a height, and each shape need only visit the rays that
start under its sheared outline. Unlike triangles, puffs let a ray through by chance.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from ease.simulate.aerial.shapes import (
    World,
    cross_puff,
    enter_block,
    ground_height,
    height_range,
)
from ease.simulate.aerial.site import OPAQUE

_SLOTS = 8  # partial hits kept for each ray, the highest ones
_BINS = 96  # rays are sorted into this many bins each way
_THIN_STOPS = 0.15  # the chance that nothing more is heard after a wire, a railing or glass
NOTHING = -1e6


class RayHits(NamedTuple):
    """For each ray, its partial hits from the top down. The last column is where it stopped."""

    z: np.ndarray  # [rays, slots + 1], NOTHING where unused
    surface: np.ndarray  # [rays, slots + 1]: rows of the World's tables


class _Rays(NamedTuple):
    starts: np.ndarray
    order: np.ndarray  # ray numbers, bin after bin
    first: np.ndarray  # where each bin starts in `order`
    half_side: float  # of the square that the bins cover
    sx: float
    sy: float
    onward: float
    z: np.ndarray  # this and `surface` are filled in as RayHits describes
    surface: np.ndarray


def cast(
    world: World,
    rng: np.random.Generator,
    starts: np.ndarray,
    slant: np.ndarray,
    onward: float = 0,
    leafiness: float = 1,
) -> RayHits:
    """`onward` is the chance that a ray survives a leaf; `leafiness` scales foliage density."""
    half_side = float(np.abs(starts).max(initial=0)) + 1
    columns, rows = ((starts.T / half_side + 1) * (_BINS / 2)).astype(np.uint16)
    keys = columns * _BINS + rows
    order = np.argsort(keys, kind="stable")
    first = np.append(0, np.bincount(keys, minlength=_BINS**2).cumsum())
    shape = (len(starts), _SLOTS + 1)
    z, surface = np.full(shape, NOTHING, np.float32), np.zeros(shape, np.int32)
    sx, sy = map(float, slant)
    _hit_ground(world.terrain.height, world.grid.cell, starts, sx, sy, z)
    rays = _Rays(starts, order, first, half_side, sx, sy, float(onward), z, surface)
    _hit_blocks(rng, world.blocks, rays)
    if leafiness:
        _hit_puffs(rng, world.puffs, world.first_puff, float(leafiness), rays)
    z[z < z[:, -1:]] = NOTHING
    return RayHits(z, surface)


@njit(cache=True, nogil=True)
def _hit_ground(
    height: np.ndarray,
    cell: float,
    starts: np.ndarray,
    sx: float,
    sy: float,
    z: np.ndarray,
) -> None:
    lowest, highest = height.min(), height.max()
    for ray in range(len(starts)):
        low, high, guess = lowest, highest, (lowest + highest) / 2
        for step in range(20):
            x, y = starts[ray, 0] + sx * guess, starts[ray, 1] + sy * guess
            ground = ground_height(height, cell, x, y)
            if abs(ground - guess) < 0.005:
                break
            if ground > guess:
                low = guess
            else:
                high = guess
            # Jumping to the ground is quickest on gentle slopes; halving also copes with cliffs.
            guess = ground if step < 4 and low <= ground <= high else (low + high) / 2
        z[ray, _SLOTS] = guess


@njit(cache=True, nogil=True)
def _bin_range(
    centre: float, radius: float, slant: float, low: float, high: float, half_side: float
) -> tuple[int, int]:
    """Along one axis, the first bin whose rays can meet a shape, and the one after the last."""
    middle, scale = centre - slant * (low + high) / 2 + half_side, _BINS / 2 / half_side
    radius += abs(slant) * (high - low) / 2
    first, end = int((middle - radius) * scale), int((middle + radius) * scale) + 1
    return min(max(first, 0), _BINS), min(max(end, 0), _BINS)


@njit(cache=True, nogil=True)
def _record(
    z: np.ndarray, surface: np.ndarray, ray: int, height: float, what: int, stops: bool
) -> None:
    slot = _SLOTS
    if not stops:
        slot -= 1
        if height <= z[ray, slot]:
            return
        while slot > 0 and z[ray, slot - 1] < height:
            z[ray, slot], surface[ray, slot] = z[ray, slot - 1], surface[ray, slot - 1]
            slot -= 1
    z[ray, slot], surface[ray, slot] = height, what


@njit(cache=True, nogil=True)
def _hit_blocks(rng: np.random.Generator, blocks: np.ndarray, rays: _Rays) -> None:
    starts, order, first, half_side, sx, sy, onward, z, surface = rays
    for index, block in enumerate(blocks):
        cos, sin = math.cos(block["angle"]), math.sin(block["angle"])
        low, high = height_range(block)
        reach_x = (abs(cos) * block["length"] + abs(sin) * block["width"]) / 2
        reach_y = (abs(sin) * block["length"] + abs(cos) * block["width"]) / 2
        left, right = _bin_range(block["x"], reach_x, sx, low, high, half_side)
        near, far = _bin_range(block["y"], reach_y, sy, low, high, half_side)
        for column in range(left, right):
            for place in range(first[column * _BINS + near], first[column * _BINS + far]):
                ray = order[place]
                start = starts[ray, 0], starts[ray, 1], 0.0
                enter, side = enter_block(block, cos, sin, start, (-sx, -sy, -1.0))
                if -enter > z[ray, _SLOTS] and rng.random() < block["opacity"]:
                    stops = block["opacity"] == 1 or onward == 0 or rng.random() < _THIN_STOPS
                    _record(z, surface, ray, -enter, 1 + 2 * index + side, stops)


@njit(cache=True, nogil=True)
def _hit_puffs(
    rng: np.random.Generator, puffs: np.ndarray, first_surface: int, leafiness: float, rays: _Rays
) -> None:
    starts, order, first, half_side, sx, sy, onward, z, surface = rays
    for index, puff in enumerate(puffs):
        low, high = puff["z"] - puff["half_height"], puff["z"] + puff["half_height"]
        left, right = _bin_range(puff["x"], puff["radius"], sx, low, high, half_side)
        near, far = _bin_range(puff["y"], puff["radius"], sy, low, high, half_side)
        for column in range(left, right):
            for place in range(first[column * _BINS + near], first[column * _BINS + far]):
                ray = order[place]
                start = starts[ray, 0], starts[ray, 1], 0.0
                enter, chord = cross_puff(puff, start, (-sx, -sy, -1.0))
                if chord == 0 or high < z[ray, _SLOTS]:
                    continue
                depth = rng.standard_exponential() / (puff["density"] * leafiness)
                if depth < chord and -enter - depth > z[ray, _SLOTS]:
                    stops = puff["density"] >= OPAQUE or rng.random() >= onward
                    _record(z, surface, ray, -enter - depth, first_surface + index, stops)
