"""Airborne lidar and photogrammetry."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from ease.simulate.aerial.photo import develop, grid, paint, photograph, pixel_of
from ease.simulate.aerial.rays import NOTHING, RayHits, cast
from ease.simulate.aerial.shapes import World
from ease.simulate.aerial.site import BUILDING, Site

_SINGLE_RETURN_SHARE = 0.08
_OVERSAMPLING = 2.5  # pulses cast for each one's worth of points that thinning keeps


class Scan(NamedTuple):
    xyz: np.ndarray
    rgb: np.ndarray
    owner: np.ndarray
    growth: np.ndarray  # how far over the terrain a point in grass or crops is, else zero
    early_echo: np.ndarray | None


class _Instrument(NamedTuple):
    widest: float  # the tangent of the largest scan angle
    onward: float  # the chance that a pulse goes on past a leaf; zero if it records one return
    dead_zone: float
    most: int  # returns of a pulse
    beam: float  # radius on the ground
    has_lines: bool  # else its pulses fall at random


def _heading(angle: float) -> np.ndarray:
    return np.array([np.cos(angle), np.sin(angle)])


def _window(world: World, slant: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper corner of the ray starts that can reach the tile."""
    ground = world.terrain.height
    top = max(world.puffs["z"].max(initial=ground.max()), world.blocks["top"].max(initial=0))
    shifts = -np.outer([ground.min(), top], slant)
    return shifts.min(0) - world.grid.half_side, shifts.max(0) + world.grid.half_side


def _points(starts: np.ndarray, slant: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.column_stack([starts + z[:, None] * slant, z])


def in_tile(world: World, xyz: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(xyz[:, 0]), np.abs(xyz[:, 1])) < world.grid.half_side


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


def echoes(hits: RayHits, dead_zone: float, most: int) -> tuple[np.ndarray, np.ndarray]:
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


def _strip(
    world: World,
    rng: np.random.Generator,
    laser: _Instrument,
    starts: np.ndarray,
    slant: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One pass: its points, their surfaces, and which are not the last return of their pulse."""
    hits = cast(world, rng, starts, slant, laser.onward)
    rays, slots = echoes(hits, laser.dead_zone, laser.most)
    xyz, surface = _points(starts[rays], slant, hits.z[rays, slots]), hits.surface[rays, slots]
    early = np.diff(rays, append=-1) == 0
    # Where the beam's rim misses the edge of a roof, it echoes again from what lies below.
    solid = np.flatnonzero(~early & (surface > 0) & ~world.is_puff[surface] & (laser.onward > 0))
    rims = starts[rays[solid]] + rng.normal(0, laser.beam, (len(solid), 2))
    below = cast(world, rng, rims, slant, leafiness=0)
    split = below.z[:, -1] < xyz[solid, 2] - laser.dead_zone
    early[solid[split]] = True
    # Aerials, gutters and skylights split a few more, whose later echo is lost.
    early[solid] |= rng.random(len(solid)) < rng.uniform(0, 0.06)
    return (
        np.concatenate([xyz, _points(rims[split], slant, below.z[split, -1])]),
        np.append(surface, below.surface[split, -1]),
        np.append(early, np.zeros(split.sum(), bool)),
    )


def _flight(
    world: World, rng: np.random.Generator, laser: _Instrument, density: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One to three overlapping strips, each a little out of place."""
    count = min(int(rng.choice([1, 2, 3], p=[0.4, 0.4, 0.2])), int(density) + 1)
    angle, strips = rng.uniform(0, np.pi), []
    for strip in range(count):
        flight = angle + rng.normal(0, 0.05) + np.pi / 2 * (rng.random() < 0.15)
        sideways = _heading(flight + np.pi / 2)
        slant = laser.widest * (
            sideways * rng.uniform(-1, 1) + _heading(flight) * rng.normal(0, 0.25)
        )
        low, high = _window(world, slant)
        if laser.has_lines:
            starts = _pulses(rng, low, high, density / count, flight)
        else:
            starts = rng.uniform(low, high, (int(np.prod(high - low) * density / count), 2))
        if strip and rng.random() < 0.3:  # the strip's edge crosses the tile
            starts = starts[starts @ sideways < rng.uniform(-0.6, 0.6) * world.grid.half_side]
        xyz, surface, early = _strip(world, rng, laser, starts, slant)
        xyz += rng.normal(0, (0.08, 0.08, 0.025))
        inside = in_tile(world, xyz)
        strips.append((xyz[inside], surface[inside], early[inside]))
    xyz, surface, early = map(np.concatenate, zip(*strips, strict=True))
    return xyz, surface, early


def return_chance(site: Site, world: World, xyz: np.ndarray, surface: np.ndarray) -> np.ndarray:
    """Per point. Facades are met at a glancing angle; water, glass and black paint echo weakly."""
    rng, solids = site.rng, slice(world.first_puff)
    dark = (rng.random(world.first_puff) < 0.03) | (world.colour[solids].sum(1) < 110)
    chance = np.ones(len(world.owner))
    chance[solids] = np.where(dark, rng.uniform(0.15, 1), 1)
    is_building = np.array(site.labels)[world.owner] == BUILDING
    chance[world.is_side & is_building] = np.clip(rng.uniform(-0.1, 1.5), 0, 1)
    return np.where(surface == 0, site.terrain.echo[site.grid.cells(xyz)], chance[surface])


def growth_met(site: Site, xyz: np.ndarray, surface: np.ndarray) -> np.ndarray:
    """How high in the grass or crop each ray to the ground stops. Thick growth lets few down."""
    thinness = site.rng.choice([0.25, 1, 2, 3])
    depth = np.maximum(site.rng.uniform(-0.15, 1, len(xyz)), 0) ** thinness
    return (surface == 0) * site.terrain.growth[site.grid.cells(xyz)] * depth


def _laser_scan(
    site: Site, density: float, widest: float, has_lines: bool, kept_share: float = 1
) -> Scan:
    """Coloured from an orthophoto that does not quite line up with the points."""
    world, rng = World(site), site.rng
    # From a thick canopy that mostly echoes once to a bare one that never stops a pulse.
    onward = rng.uniform(0.9, 1) if rng.random() < 0.3 else rng.triangular(0.1, 0.75, 0.95)
    onward *= rng.random() > _SINGLE_RETURN_SHARE
    dead_zone, beam = rng.triangular(0.4, 0.8, 2.6), rng.uniform(0.05, 0.5)
    laser = _Instrument(widest, onward, dead_zone, site.count(2, 7), beam, has_lines)
    xyz, surface, early = _flight(world, rng, laser, density)
    chance = return_chance(site, world, xyz, surface) * kept_share * rng.uniform(0.93, 1)
    kept = rng.random(len(xyz)) < chance
    xyz, surface, early = xyz[kept], surface[kept], early[kept]
    growth = growth_met(site, xyz, surface)
    xyz[:, 2] += growth
    # An echo from foliage is placed on the beam's axis, wherever in the beam the leaves were.
    error = rng.uniform(0.008, 0.06) + rng.uniform(0.02, 0.12) * world.is_puff[surface, None]
    xyz += rng.standard_normal(xyz.shape) * error * (1.4, 1.4, 1)
    photo = photograph(world, rng, lean=rng.uniform(0, 0.08))
    rgb = develop(photo.colour, rng)[pixel_of(world, xyz + rng.normal(0, 0.3, 3))]
    return Scan(xyz, rgb, world.owner[surface], growth, early if onward else None)


def lidar(site: Site, density: float) -> Scan:
    """From an aircraft, at this many pulses per m²."""
    return _laser_scan(site, density, site.rng.uniform(0.12, 0.45), has_lines=True)


def thinned_lidar(site: Site, density: float) -> Scan:
    """A random few of a dense flight's points: no scan lines remain, and pulses lose returns."""
    widest = site.rng.uniform(0.12, 0.45)
    return _laser_scan(site, density * _OVERSAMPLING, widest, False, 1 / _OVERSAMPLING)


def drone_lidar(site: Site, density: float) -> Scan:
    """From low down, so at wide angles."""
    return _laser_scan(site, density, site.rng.uniform(0.3, 0.7), site.rng.random() < 0.5)


def _depth_map(
    world: World, rng: np.random.Generator, slant: np.ndarray, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """The first surface seen from one direction, rounded off as image matching leaves it."""
    low, high = _window(world, slant)
    xs, ys = np.arange(low[0], high[0], spacing), np.arange(low[1], high[1], spacing)
    starts = grid(xs, ys) + rng.uniform(-0.3, 0.3, (len(xs) * len(ys), 2)) * spacing
    hits = cast(world, rng, starts, slant, leafiness=5)
    z, surface = hits.z[:, -1], hits.surface[:, -1]
    smooth = gaussian_filter(z.reshape(len(xs), -1), rng.uniform(0.2, 0.4) / spacing).ravel()
    close = np.abs(smooth - z) < np.where(world.is_puff[surface], 1.2, 0.3)
    xyz = _points(starts, slant, np.where(close, smooth, z))
    # Matching fails in the narrow gaps of a canopy.
    kept = in_tile(world, xyz) & (z > smooth - np.where(world.is_side[surface], np.inf, 2))
    return xyz[kept], surface[kept]


def photogrammetry(site: Site, density: float) -> Scan:
    """A surface matched from vertical and, mostly, oblique pictures, in its true colours."""
    world, rng = World(site), site.rng
    slants = [np.zeros(2)]
    if rng.random() < 0.75:
        angle, tilt = rng.uniform(0, 2 * np.pi), rng.uniform(0.3, 0.8)
        slants += [tilt * _heading(angle + side * 2 * np.pi / 3) for side in range(3)]
    spacing = np.sqrt(len(slants) / density)
    points, surfaces = zip(*(_depth_map(world, rng, s, spacing) for s in slants), strict=True)
    xyz, surface = np.concatenate(points), np.concatenate(surfaces)
    cells = site.grid.cells(xyz)
    photo, pixels = photograph(world, rng, lean=0), pixel_of(world, xyz)
    sunny = (xyz[:, 2] > photo.height[pixels] - 1.5)[:, None]
    light = np.where(sunny, photo.light[pixels], (photo.shade + 0.8) / 2)
    rgb = develop(paint(world, rng, xyz[:, :2], surface) * light, rng)
    xyz[:, 2] += rng.uniform(0.01, 0.06) * site.grid.noise(rng, 1.5)[cells]
    growth = (surface == 0) * 0.6 * gaussian_filter(world.terrain.growth, 1)[cells]
    xyz[:, 2] += growth
    return Scan(xyz + rng.normal(0, 0.02, xyz.shape), rgb, world.owner[surface], growth, None)
