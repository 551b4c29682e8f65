"""Casting parallel rays through terrain, blocks and foliage.

An aircraft is far enough away for the rays of one pass to be parallel. A ray is the line
(x, y) = start + slant * z, so a hit is just a height, and each shape need only visit the rays that
start under its sheared outline. Unlike triangles, puffs let a ray through by chance.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from ease.simulate.aerial.site import OPAQUE, STEEP, Site
from ease.simulate.aerial.terrain import CELL, REACH, SIDE

_SLOTS = 8  # partial hits kept for each ray, the highest ones
_BINS = 160  # rays are sorted into this many one-metre bins each way
NOTHING = -1e6


class Hits(NamedTuple):
    """For each ray, its partial hits from the top down. The last column is where it stopped."""

    z: np.ndarray  # [rays, slots + 1], NOTHING where unused
    surface: np.ndarray  # [rays, slots + 1]: rows of the World's tables


class _Rays(NamedTuple):
    starts: np.ndarray
    order: np.ndarray  # ray numbers, bin after bin
    first: np.ndarray  # where each bin starts in `order`
    sx: float
    sy: float
    onward: float
    z: np.ndarray  # this and `surface` are filled in as Hits describes
    surface: np.ndarray


class World:
    """A finished site as arrays. Surfaces are the ground, each block's top and side, then puffs."""

    def __init__(self, site: Site) -> None:
        self.terrain = site.terrain
        self.blocks = np.array(site.blocks, float).reshape(-1, 12)
        self.puffs = np.concatenate(site.puffs)
        looks = np.concatenate([np.array([(0, 0, 0, 0), *site.block_looks]), *site.puff_looks])
        self.owner = looks[:, 0].astype(np.intp)
        self.colour = looks[:, 1:]
        self.is_side = np.zeros(len(looks), bool)
        self.is_side[2 : 2 * len(self.blocks) + 1 : 2] = True
        self.is_puff = np.arange(len(looks)) > 2 * len(self.blocks)

    def cast(
        self,
        rng: np.random.Generator,
        starts: np.ndarray,
        slant: np.ndarray,
        onward: float = 0,
        leafiness: float = 1,
    ) -> Hits:
        """`onward` is the chance that a ray survives a leaf; `leafiness` scales foliage density."""
        bins = np.clip(starts + _BINS // 2, 0, _BINS - 1).astype(np.uint16)
        keys = bins[:, 0] * _BINS + bins[:, 1]
        order = np.argsort(keys, kind="stable")
        first = np.append(0, np.bincount(keys, minlength=_BINS**2).cumsum())
        shape = (len(starts), _SLOTS + 1)
        z, surface = np.full(shape, NOTHING, np.float32), np.zeros(shape, np.int32)
        height, (sx, sy) = self.terrain.height, slant
        _hit_ground(height, height.min(), height.max(), starts, sx, sy, z)
        rays = _Rays(starts, order, first, sx, sy, float(onward), z, surface)
        _hit_blocks(rng, self.blocks, rays)
        _hit_puffs(rng, self.puffs, 2 * len(self.blocks) + 1, float(leafiness), rays)
        z[z < z[:, -1:]] = NOTHING
        return Hits(z, surface)


@njit(cache=True, nogil=True)
def _hit_ground(
    height: np.ndarray,
    lowest: float,
    highest: float,
    starts: np.ndarray,
    sx: float,
    sy: float,
    z: np.ndarray,
) -> None:
    for ray in range(len(starts)):
        low, high, guess = lowest, highest, (lowest + highest) / 2
        for step in range(20):
            x = min(max((starts[ray, 0] + sx * guess + REACH) / CELL, 0.0), SIDE - 1.001)
            y = min(max((starts[ray, 1] + sy * guess + REACH) / CELL, 0.0), SIDE - 1.001)
            i, j = int(x), int(y)
            near = height[i, j] + (x - i) * (height[i + 1, j] - height[i, j])
            far = height[i, j + 1] + (x - i) * (height[i + 1, j + 1] - height[i, j + 1])
            ground = near + (y - j) * (far - near)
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
def _bin_range(centre: float, radius: float, slant: float, low: float, high: float) -> range:
    middle = centre - slant * (low + high) / 2 + _BINS // 2
    radius += abs(slant) * (high - low) / 2
    return range(min(max(int(middle - radius), 0), _BINS), min(int(middle + radius) + 1, _BINS))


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
def _enter_block(block: np.ndarray, u: float, v: float, du: float, dv: float) -> tuple[float, bool]:
    """Where the ray (u + du z, v + dv z) enters a block, and whether through an upright side."""
    bottom, top, grade, tilt = block[5], block[6], block[9], block[10]
    w, dw = -grade * u - tilt * v - bottom, 1 - grade * du - tilt * dv
    enter, leave, side = (top - bottom - w) / dw, -w / dw, False
    for face in range(4):
        sign = 1.0 - 2 * (face % 2)
        if face < 2:
            pitch, inset, drift = block[7], block[4] / 2 - sign * v, sign * dv
        else:
            pitch, inset, drift = block[8], block[3] / 2 - sign * u, sign * du
        rate = dw + pitch * drift
        crossing = (pitch * inset - w) / (rate if rate != 0 else 1e-12)
        if rate < 0:
            leave = max(leave, crossing)
        elif crossing < enter:
            enter, side = crossing, pitch >= STEEP
    return (enter if enter > leave else NOTHING), side


@njit(cache=True, nogil=True)
def _hit_blocks(rng: np.random.Generator, blocks: np.ndarray, rays: _Rays) -> None:
    starts, order, first, sx, sy, onward, z, surface = rays
    for index in range(len(blocks)):
        block = blocks[index]
        cos, sin = math.cos(block[2]), math.sin(block[2])
        half_length, half_width, opacity = block[3] / 2, block[4] / 2, block[11]
        climb = abs(block[9]) * half_length + abs(block[10]) * half_width
        low, high = block[5] - climb, block[6] + climb
        reach_x = abs(cos) * half_length + abs(sin) * half_width
        reach_y = abs(sin) * half_length + abs(cos) * half_width
        du, dv = sx * cos + sy * sin, sy * cos - sx * sin
        for i in _bin_range(block[0], reach_x, sx, low, high):
            for j in _bin_range(block[1], reach_y, sy, low, high):
                for place in range(first[i * _BINS + j], first[i * _BINS + j + 1]):
                    ray = order[place]
                    x, y = starts[ray, 0] - block[0], starts[ray, 1] - block[1]
                    hit, side = _enter_block(block, x * cos + y * sin, y * cos - x * sin, du, dv)
                    if hit > z[ray, _SLOTS] and rng.random() < opacity:
                        stops = opacity == 1 or onward == 0
                        _record(z, surface, ray, hit, 1 + 2 * index + side, stops)


@njit(cache=True, nogil=True)
def _hit_puffs(
    rng: np.random.Generator, puffs: np.ndarray, first_surface: int, leafiness: float, rays: _Rays
) -> None:
    starts, order, first, sx, sy, onward, z, surface = rays
    for index in range(len(puffs)):
        cx, cy, cz = puffs[index, 0], puffs[index, 1], puffs[index, 2]
        radius, half_height, density = puffs[index, 3], puffs[index, 4], puffs[index, 5]
        a = sx * sx + sy * sy + (radius / half_height) ** 2
        low, high = cz - half_height, cz + half_height
        for i in _bin_range(cx, radius, sx, low, high):
            for j in _bin_range(cy, radius, sy, low, high):
                for place in range(first[i * _BINS + j], first[i * _BINS + j + 1]):
                    ray = order[place]
                    x, y = starts[ray, 0] + sx * cz - cx, starts[ray, 1] + sy * cz - cy
                    b = x * sx + y * sy
                    discriminant = b * b - a * (x * x + y * y - radius * radius)
                    if discriminant <= 0 or high < z[ray, _SLOTS]:
                        continue
                    half_chord = math.sqrt(discriminant) / a
                    depth = -math.log(1 - rng.random()) / (density * leafiness)
                    hit = cz - b / a + half_chord - depth
                    if depth < 2 * half_chord and hit > z[ray, _SLOTS]:
                        stops = density >= OPAQUE or rng.random() >= onward
                        _record(z, surface, ray, hit, first_surface + index, stops)
