"""Scanners on the ground: rays that fan out from a tripod or from a car."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from ease.simulate.aerial.photo import develop, paint
from ease.simulate.aerial.sensors import Scan, growth_met, in_tile, return_chance
from ease.simulate.aerial.shapes import (
    World,
    cross_puff,
    enter_block,
    ground_height,
    height_range,
)
from ease.simulate.aerial.site import OPAQUE, Site

_LOWEST, _HIGHEST = -0.7, 1.4  # elevations, in radians
_RAYS = 100_000  # from all the stations of a tile together
_RANGE = 55.0
_NEAR = 5.0  # nearer points are thinned, as delivered files are


class _Fan(NamedTuple):
    """Rays from one place, indexed [azimuth, elevation]."""

    origin: tuple[float, float, float]
    directions: np.ndarray  # [azimuths, elevations, 3]
    distance: np.ndarray  # to the nearest hit so far
    surface: np.ndarray


@njit(cache=True, nogil=True)
def _facing(
    fan: _Fan, x: float, y: float, radius: float, low: float, high: float
) -> tuple[range, range]:
    """The azimuths, which may wrap round, and the elevations that can meet an upright cylinder."""
    azimuths, elevations = fan.distance.shape
    x, y, low, high = (
        x - fan.origin[0],
        y - fan.origin[1],
        low - fan.origin[2],
        high - fan.origin[2],
    )
    away = math.sqrt(x * x + y * y)
    middle = math.atan2(y, x) / math.tau * azimuths + azimuths
    spread = (math.asin(radius / away) if away > radius else math.pi) / math.tau * azimuths
    near, far, scale = max(away - radius, 0.0), away + radius, elevations / (_HIGHEST - _LOWEST)
    first = (math.atan2(low, far if low > 0 else near) - _LOWEST) * scale
    last = (math.atan2(high, near if high > 0 else far) - _LOWEST) * scale
    start = int(middle - spread)
    return (
        range(start, min(int(middle + spread) + 1, start + azimuths)),
        range(max(int(first), 0), min(int(last) + 1, elevations)),
    )


@njit(cache=True, nogil=True)
def _fan_at_shapes(
    rng: np.random.Generator, blocks: np.ndarray, puffs: np.ndarray, fan: _Fan
) -> None:
    origin, directions, distance, surface = fan
    for index, block in enumerate(blocks):
        cos, sin = math.cos(block["angle"]), math.sin(block["angle"])
        radius, (low, high) = math.hypot(block["length"], block["width"]) / 2, height_range(block)
        azimuths, elevations = _facing(fan, block["x"], block["y"], radius, low, high)
        for azimuth in azimuths:
            i = azimuth % len(distance)
            for j in elevations:
                step = directions[i, j, 0], directions[i, j, 1], directions[i, j, 2]
                hit, side = enter_block(block, cos, sin, origin, step)
                if 0 < hit < distance[i, j] and rng.random() < block["opacity"]:
                    distance[i, j], surface[i, j] = hit, 1 + 2 * index + side
    for index, puff in enumerate(puffs):
        low, high = puff["z"] - puff["half_height"], puff["z"] + puff["half_height"]
        azimuths, elevations = _facing(fan, puff["x"], puff["y"], puff["radius"], low, high)
        # A thin beam slips between more leaves than one from the air.
        density = puff["density"] * (1.0 if puff["density"] >= OPAQUE else 0.4)
        for azimuth in azimuths:
            i = azimuth % len(distance)
            for j in elevations:
                step = directions[i, j, 0], directions[i, j, 1], directions[i, j, 2]
                enter, chord = cross_puff(puff, origin, step)
                if 0 < enter < distance[i, j]:
                    depth = rng.standard_exponential() / density
                    if depth < chord and enter + depth < distance[i, j]:
                        distance[i, j], surface[i, j] = enter + depth, 1 + 2 * len(blocks) + index


@njit(cache=True, nogil=True)
def _fan_at_ground(height: np.ndarray, cell: float, fan: _Fan) -> None:
    (x, y, z), directions, distance, surface = fan
    for i, j in np.ndindex(distance.shape):
        dx, dy, dz = directions[i, j, 0], directions[i, j, 1], directions[i, j, 2]
        t, clearance = 0.0, z - ground_height(height, cell, x, y)
        while t < distance[i, j] and clearance > 0:
            stride, before = max(0.5, 0.8 * clearance), clearance
            t += stride
            clearance = z + t * dz - ground_height(height, cell, x + t * dx, y + t * dy)
            if clearance <= 0:
                t += stride * clearance / (before - clearance)
        if t < distance[i, j]:
            distance[i, j], surface[i, j] = t, 0


def look_around(
    world: World, rng: np.random.Generator, origin: np.ndarray, rays: int
) -> tuple[np.ndarray, np.ndarray]:
    """The points that about this many rays from `origin` hit, and the surface of each."""
    elevations = int(math.sqrt(rays / 3))
    shape = 3 * elevations, elevations
    azimuth = (np.arange(shape[0])[:, None] + rng.random(shape)) * math.tau / shape[0]
    climb = _LOWEST + (np.arange(elevations) + rng.random()) * (_HIGHEST - _LOWEST) / elevations
    level, up = np.cos(climb), np.broadcast_to(np.sin(climb), shape)
    directions = np.stack([level * np.cos(azimuth), level * np.sin(azimuth), up], axis=-1)
    fan = _Fan(tuple(origin), directions, np.full(shape, _RANGE), np.zeros(shape, np.int32))
    _fan_at_shapes(rng, world.blocks, world.puffs, fan)
    _fan_at_ground(world.terrain.height, world.grid.cell, fan)
    kept = (fan.distance < _RANGE) & (fan.distance > _NEAR * rng.random(shape))
    return origin + directions[kept] * fan.distance[kept, None], fan.surface[kept]


def _scan_from(site: Site, places: np.ndarray, mast: float) -> Scan:
    world, rng = World(site), site.rng
    origins = np.column_stack([places, site.terrain.height_at(places) + mast])
    views = [look_around(world, rng, origin, _RAYS // len(origins)) for origin in origins]
    xyz, surface = map(np.concatenate, zip(*views, strict=True))
    chance = np.where(world.is_side[surface], 1, return_chance(site, world, xyz, surface))
    kept = in_tile(world, xyz) & (rng.random(len(xyz)) < chance)
    xyz, surface = xyz[kept], surface[kept]
    growth = growth_met(site, xyz, surface)
    xyz[:, 2] += growth
    xyz += rng.normal(0, rng.uniform(0.003, 0.02), xyz.shape)
    early_echo = None
    if rng.random() < 0.3:
        early_echo = rng.random(len(xyz)) < np.where(world.is_puff[surface], rng.random() / 2, 0.01)
    rgb = develop(paint(world, rng, xyz, surface), rng)
    return Scan(xyz, rgb, world.owner[surface], growth, early_echo)


def terrestrial(site: Site, _density: float) -> Scan:
    """One to six tripod positions."""
    places = site.rng.uniform(-0.7, 0.7, (60, 2)) * site.grid.half_side
    free_first = np.argsort([not site.is_free(x, y) for x, y in places], kind="stable")
    return _scan_from(site, places[free_first[: site.count(1, 7)]], 1.6)


def mobile(site: Site, _density: float) -> Scan:
    """A drive along the main road, as stations a few metres apart."""
    half = site.grid.half_side
    road = min(site.roads, key=lambda road: abs(road.local(0, 0)[1]))
    along = road.local(0, 0)[0] + np.linspace(-half, half, 12)
    return _scan_from(site, np.array([road.at(u, 0) for u in along]), site.rng.uniform(2, 2.8))
