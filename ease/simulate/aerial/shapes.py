"""A finished site as arrays, and where a straight line meets one of its shapes."""

import math

import numpy as np
from numba import njit

from ease.simulate.aerial.site import BLOCK, STEEP, Site

MISS = 1e6
PUFF = np.dtype([(name, float) for name in ("x", "y", "z", "radius", "half_height", "density")])
Vector = tuple[float, float, float]


class World:
    """Surfaces are numbered: the ground, each block's top and side, then the puffs."""

    def __init__(self, site: Site) -> None:
        self.terrain, self.grid = site.terrain, site.grid
        self.blocks = np.array(site.blocks, BLOCK)
        self.first_puff = 2 * len(self.blocks) + 1
        groups = site.puffs
        counts = np.array([len(group.centres) for group in groups], int)
        self.puffs = np.empty(counts.sum(), PUFF)
        if groups:
            centres = np.concatenate([group.centres for group in groups])
            self.puffs["x"], self.puffs["y"], self.puffs["z"] = centres.T
            self.puffs["radius"] = np.concatenate([group.radii for group in groups])
            self.puffs["half_height"] = np.concatenate([group.half_heights for group in groups])
            self.puffs["density"] = np.repeat([group.density for group in groups], counts)
        repeats = np.append(np.ones(self.first_puff, int), counts)
        self.owner = np.repeat([0, *site.face_owners, *(group.owner for group in groups)], repeats)
        colours = [(0.0, 0.0, 0.0), *site.face_colours, *(group.colour for group in groups)]
        self.colour = np.repeat(np.array(colours, np.float32), repeats, axis=0)  # [surfaces, 3]
        self.colour[self.first_puff :] *= site.rng.uniform(0.85, 1.15, (len(self.puffs), 1))
        self.is_side = np.zeros(len(self.owner), bool)
        self.is_side[2 : self.first_puff : 2] = True
        self.is_puff = np.arange(len(self.owner)) >= self.first_puff


@njit(cache=True, nogil=True)
def ground_height(height: np.ndarray, cell: float, x: float, y: float) -> float:
    """Interpolated in a square raster that is centred on the origin."""
    last = len(height) - 1
    x = min(max(x / cell + last / 2, 0.0), last - 0.001)
    y = min(max(y / cell + last / 2, 0.0), last - 0.001)
    i, j = int(x), int(y)
    near = height[i, j] + (x - i) * (height[i + 1, j] - height[i, j])
    far = height[i, j + 1] + (x - i) * (height[i + 1, j + 1] - height[i, j + 1])
    return near + (y - j) * (far - near)


@njit(cache=True, nogil=True)
def height_range(block: np.void) -> tuple[float, float]:
    climb = (abs(block["grade"]) * block["length"] + abs(block["tilt"]) * block["width"]) / 2
    return block["bottom"] - climb, block["top"] + climb


@njit(cache=True, nogil=True, inline="always")
def enter_block(
    block: np.void, cos: float, sin: float, start: Vector, step: Vector
) -> tuple[float, bool]:
    """The t at which start + t step enters a block, and whether through an upright side.

    `cos` and `sin` are those of the block's angle. Its own axes are u, v and w, up from its base.
    """
    x, y, z = start[0] - block["x"], start[1] - block["y"], start[2] - block["bottom"]
    u, du = x * cos + y * sin, step[0] * cos + step[1] * sin
    v, dv = y * cos - x * sin, step[1] * cos - step[0] * sin
    w = z - block["grade"] * u - block["tilt"] * v
    dw = step[2] - block["grade"] * du - block["tilt"] * dv
    pitch, end_pitch = block["pitch"], block["end_pitch"]
    half_length, half_width = block["length"] / 2, block["width"] / 2
    enter, leave, side = -MISS, MISS, False
    # The line is inside a face while t * rate < room.
    for room, rate, upright in (
        (block["top"] - block["bottom"] - w, dw, False),
        (w, -dw, False),
        (pitch * (half_width - v) - w, dw + pitch * dv, pitch >= STEEP),
        (pitch * (half_width + v) - w, dw - pitch * dv, pitch >= STEEP),
        (end_pitch * (half_length - u) - w, dw + end_pitch * du, end_pitch >= STEEP),
        (end_pitch * (half_length + u) - w, dw - end_pitch * du, end_pitch >= STEEP),
    ):
        crossing = room / (rate if rate != 0 else 1e-12)
        if rate >= 0:
            leave = min(leave, crossing)
        elif crossing > enter:
            enter, side = crossing, upright
    return (enter if enter < leave else MISS), side


@njit(cache=True, nogil=True, inline="always")
def cross_puff(puff: np.void, start: Vector, step: Vector) -> tuple[float, float]:
    """The t at which start + t step enters a puff, and for how much more it stays inside."""
    squash = puff["radius"] / puff["half_height"]
    x, y, z = start[0] - puff["x"], start[1] - puff["y"], (start[2] - puff["z"]) * squash
    dx, dy, dz = step[0], step[1], step[2] * squash
    a, b = dx * dx + dy * dy + dz * dz, x * dx + y * dy + z * dz
    discriminant = b * b - a * (x * x + y * y + z * z - puff["radius"] ** 2)
    if discriminant <= 0:
        return MISS, 0.0
    root = math.sqrt(discriminant)
    return (-b - root) / a, 2 * root / a
