"""Airborne lidar and photogrammetry."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from ease.simulate.aerial.photo import develop, grid, paint, photograph, pixel_of
from ease.simulate.aerial.rays import NOTHING, Hits, World
from ease.simulate.aerial.site import BUILDING, CLUTTER, Site
from ease.simulate.aerial.terrain import TILE, cell_of, noise


class Scan(NamedTuple):
    xyz: np.ndarray
    rgb: np.ndarray
    owner: np.ndarray


def _heading(angle: float) -> np.ndarray:
    return np.array([np.cos(angle), np.sin(angle)])


def _window(world: World, slant: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper corner of the ray starts that can reach the tile."""
    ground = world.terrain.height
    top = max(world.puffs[:, 2].max(initial=ground.max()), world.blocks[:, 6].max(initial=0))
    shifts = -np.outer([ground.min(), top], slant)
    return shifts.min(0) - TILE, shifts.max(0) + TILE


def _points(starts: np.ndarray, slant: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.column_stack([starts + z[:, None] * slant, z])


def _in_tile(xyz: np.ndarray) -> np.ndarray:
    return (np.abs(xyz[:, 0]) < TILE) & (np.abs(xyz[:, 1]) < TILE)


def _pulses(
    rng: np.random.Generator, low: np.ndarray, high: np.ndarray, density: float, angle: float
) -> np.ndarray:
    """Scan lines across a flight along `angle`: parallel, zigzag or curved, and unevenly spaced."""
    radius = float(np.linalg.norm(high - low)) / 2
    line_gap = np.sqrt(np.exp(rng.uniform(-0.2, 0.9)) / density)
    lines = np.arange(-radius, radius, line_gap)
    wobble = rng.uniform(0, 0.3) * np.sin(lines / rng.uniform(1, 5) + rng.uniform(0, 6))
    lines += line_gap * (wobble.cumsum() + rng.normal(0, 0.05, len(lines)))
    lines[::2] += line_gap * rng.choice([0, rng.uniform(0, 0.5)])
    step = 1 / (density * line_gap)
    across = np.arange(-radius, radius, step) + step * rng.random((len(lines), 1))
    along = lines[:, None] + rng.choice([0, 0.002]) * across**2
    cos, sin = _heading(angle)
    x = (along * cos - across * sin).ravel() + (low[0] + high[0]) / 2
    y = (along * sin + across * cos).ravel() + (low[1] + high[1]) / 2
    inside = (x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1])
    return np.stack([x[inside], y[inside]], axis=1)


def echoes(hits: Hits, dead_zone: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The ray and slot of each return: a receiver is blind for `dead_zone` metres after one."""
    previous, count = np.full(len(hits.z), np.inf), np.zeros(len(hits.z), int)
    heard = np.empty(hits.z.shape, bool)
    for slot, z in enumerate(hits.z.T):
        room = most if slot == hits.z.shape[1] - 1 else most - 1  # the last echo is always kept
        heard[:, slot] = now = (z > NOTHING) & (z < previous - dead_zone) & (count < room)
        previous = np.where(now, z, previous)
        count += now
    rays, slots = np.nonzero(heard)
    return rays, slots


def _strips(
    world: World, rng: np.random.Generator, density: float
) -> tuple[np.ndarray, np.ndarray]:
    """The points of one to three overlapping flight strips, and the surface of each."""
    count = min(int(rng.choice([1, 2, 3], p=[0.4, 0.4, 0.2])), int(density / 1.5))
    angle, widest = rng.uniform(0, np.pi), rng.uniform(0.12, 0.45)
    onward, dead_zone = rng.uniform(0.5, 0.85), rng.uniform(0.6, 2.4)
    most = int(rng.integers(4, 7))
    if rng.random() < 0.06:  # an instrument that records one return
        onward = 0
    points, surfaces = [], []
    for strip in range(count):
        flight = angle + rng.normal(0, 0.05) + np.pi / 2 * (rng.random() < 0.15)
        slant = _heading(flight + np.pi / 2) * rng.uniform(-widest, widest)
        slant += _heading(flight) * rng.normal(0, 0.25 * widest)
        starts = _pulses(rng, *_window(world, slant), density / count, flight)
        if strip and rng.random() < 0.3:  # the strip's edge crosses the tile
            starts = starts[starts @ _heading(flight + np.pi / 2) < rng.uniform(-15, 15)]
        hits = world.cast(rng, starts, slant, onward)
        rays, slots = echoes(hits, dead_zone, most)
        misfit = rng.normal(0, (0.08, 0.08, 0.025))
        points.append(_points(starts[rays], slant, hits.z[rays, slots]) + misfit)
        surfaces.append(hits.surface[rays, slots])
    xyz, surface = np.concatenate(points), np.concatenate(surfaces)
    inside = _in_tile(xyz)
    return xyz[inside], surface[inside]


def _return_chance(site: Site, world: World) -> np.ndarray:
    """Per surface. Facades are met at a glancing angle, and glass and black paint echo weakly."""
    rng = site.rng
    dark = (rng.random(len(world.owner)) < 0.03) | (world.colour.sum(1) < 110)
    chance = np.where(dark & ~world.is_puff, rng.uniform(0.15, 1), 1)
    is_building = np.array(site.labels)[world.owner] == BUILDING
    chance[world.is_side & is_building] = np.clip(rng.uniform(-0.1, 1.5), 0, 1)
    return chance


def lidar(site: Site) -> Scan:
    """A laser scan, coloured from an orthophoto that does not quite line up with it."""
    world, rng = World(site), site.rng
    usual = 11 if BUILDING in site.labels else 5  # pulses per m²: towns are flown more densely
    xyz, surface = _strips(world, rng, float(np.clip(rng.lognormal(np.log(usual), 0.7), 2, 40)))
    cells, on_ground = (cell_of(xyz[:, 0]), cell_of(xyz[:, 1])), surface == 0
    xyz[:, 2] += on_ground * world.terrain.growth[cells] * rng.random(len(xyz)) ** 2
    chance = np.where(on_ground, world.terrain.echo[cells], _return_chance(site, world)[surface])
    kept = rng.random(len(xyz)) < chance * rng.uniform(0.93, 1)
    xyz, owner = xyz[kept], world.owner[surface[kept]]
    # An echo from foliage is placed on the beam's axis, wherever in the beam the leaves were.
    error = rng.uniform(0.015, 0.06) + rng.uniform(0.02, 0.12) * world.is_puff[surface[kept], None]
    xyz += rng.standard_normal(xyz.shape) * error * (1.4, 1.4, 1)
    if rng.random() < 0.15:  # birds, dust and echoes that took a detour
        strays = rng.integers(len(xyz), size=rng.integers(1, 8))
        xyz[strays, 2] += rng.normal(3, 12, len(strays))
        owner[strays] = site.new(CLUTTER)
    photo = photograph(world, rng, lean=rng.uniform(0, 0.08))
    return Scan(
        xyz, develop(photo.colour[pixel_of(xyz[:, :2] + rng.normal(0, 0.3, 2))], rng), owner
    )


def _depth_map(
    world: World, rng: np.random.Generator, slant: np.ndarray, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """The first surface seen from one direction, rounded off as image matching leaves it."""
    low, high = _window(world, slant)
    xs, ys = np.arange(low[0], high[0], spacing), np.arange(low[1], high[1], spacing)
    starts = grid(xs, ys) + rng.uniform(-0.3, 0.3, (len(xs) * len(ys), 2)) * spacing
    hits = world.cast(rng, starts, slant, leafiness=5)
    z, surface = hits.z[:, -1], hits.surface[:, -1]
    smooth = gaussian_filter(z.reshape(len(xs), -1), rng.uniform(0.2, 0.4) / spacing).ravel()
    close = np.abs(smooth - z) < np.where(world.is_puff[surface], 1.2, 0.3)
    xyz = _points(starts, slant, np.where(close, smooth, z))
    # Matching fails in the narrow gaps of a canopy.
    kept = _in_tile(xyz) & (z > smooth - np.where(world.is_side[surface], np.inf, 2))
    return xyz[kept], surface[kept]


def photogrammetry(site: Site) -> Scan:
    """A surface matched from vertical and, mostly, oblique pictures, in its true colours."""
    world, rng = World(site), site.rng
    slants = [np.zeros(2)]
    if rng.random() < 0.75:
        angle, tilt = rng.uniform(0, 2 * np.pi), rng.uniform(0.3, 0.8)
        slants += [tilt * _heading(angle + side * 2 * np.pi / 3) for side in range(3)]
    spacing = np.sqrt(len(slants) / rng.uniform(8, 22))
    points, surfaces = zip(*(_depth_map(world, rng, s, spacing) for s in slants), strict=True)
    xyz, surface = np.concatenate(points), np.concatenate(surfaces)
    cells = cell_of(xyz[:, 0]), cell_of(xyz[:, 1])
    photo, pixels = photograph(world, rng, lean=0), pixel_of(xyz[:, :2])
    sunny = (xyz[:, 2] > photo.height[pixels] - 1.5)[:, None]
    light = np.where(sunny, photo.light[pixels], (photo.shade + 0.8) / 2)
    rgb = develop(paint(world, rng, xyz[:, :2], surface) * light, rng)
    xyz[:, 2] += rng.uniform(0.01, 0.06) * noise(rng, 1.5)[cells]
    xyz[:, 2] += (surface == 0) * 0.6 * gaussian_filter(world.terrain.growth, 1)[cells]
    return Scan(xyz + rng.normal(0, 0.02, xyz.shape), rgb, world.owner[surface])
