"""What a delivered file adds to a scan or takes from it: edges, stray points and processing."""

import math
from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter

from ease.core.types import BACKGROUND, Scene
from ease.geometry.cells import group_by_cell
from ease.simulate.aerial.site import BUILDING, GROUND, NOISE, Site

_FEWEST_POINTS = 1000  # no cut leaves fewer
_MOST_STRAYS = 0.015  # of the points
_EDGE_SHARE, _STRAY_SHARE, _GROUND_ONLY_SHARE, _NORMALISED_SHARE = 0.14, 0.3, 0.04, 0.06
_ROOFS_ONLY_SHARE = 0.25


def within_data_edge(site: Site, xyz: np.ndarray) -> np.ndarray:
    """The rows left by a survey's boundary: mostly all, else a side, corridor, disc or blot."""
    rng, grid = site.rng, site.grid
    if rng.random() < _EDGE_SHARE:
        line = site.terrain.across(rng, rng.choice([0, 3]))
        shapes = (line, np.abs(line), np.hypot(grid.axis[:, None], grid.axis), grid.noise(rng, 15))
        outwards = shapes[rng.integers(len(shapes))][grid.cells(xyz)]
        rows = np.flatnonzero(outwards <= np.quantile(outwards, rng.uniform(0.2, 0.85)))
        if len(rows) >= _FEWEST_POINTS:
            return rows
    return np.arange(len(xyz))


def without_walls(site: Site, xyz: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Mostly all rows. A surface model, or a scan from straight above, has only the roofs."""
    if site.rng.random() >= _ROOFS_ONLY_SHARE:
        return np.arange(len(xyz))
    on_building = np.array(site.labels)[owner] == BUILDING
    spacing = 2 * site.grid.half_side / math.sqrt(len(xyz))
    columns = group_by_cell(xyz[:, :2], max(1.0, 2 * spacing))
    tops = columns.reduce(np.maximum, np.where(on_building, xyz[:, 2], -np.inf))[columns.of_row]
    return np.flatnonzero(~on_building | (xyz[:, 2] > tops - max(1.5, 3 * spacing)))


def _stray_places(site: Site, xyz: np.ndarray, count: int) -> np.ndarray:
    """[count, 3]: scattered, clustered or in a layer; under the ground or over everything near."""
    rng, grid = site.rng, site.grid
    places = xyz[rng.integers(len(xyz), size=count)].astype(float)
    low = rng.random() < 0.5
    farthest = 30 if low else rng.choice([6, 40, 500])
    away = farthest ** rng.random(count)
    form = rng.choice(["scattered", "clustered", "layer"], p=[0.5, 0.3, 0.2])
    if form == "clustered":
        leaders = rng.integers(min(site.count(1, 6), count), size=count)
        places, away = places[leaders], away[leaders]
    elif form == "layer":
        away[:] = away.max()
    size = rng.uniform(0.2, 2) * (1 if low else 1 + away.min() / 50)
    places[:, :2] = np.clip(rng.normal(places[:, :2], size), -grid.half_side, grid.half_side)
    away = np.clip(rng.normal(away, size / 2), 1, farthest)
    if low:
        places[:, 2] = site.terrain.height_at(places) - away
    else:
        skyline = site.terrain.height.copy()
        np.maximum.at(skyline, grid.cells(xyz), xyz[:, 2])
        tops = maximum_filter(skyline, 5)[grid.cells(places)]
        places[:, 2] = away + (tops if form == "scattered" else tops.max())
    return places


def add_strays(site: Site, scene: Scene) -> Scene:
    """Birds, haze, cloud and echoes that took a detour, in one or two swarms."""
    rng, total = site.rng, len(scene.cloud)
    most = max(_MOST_STRAYS * total / 2, 1)
    counts = [math.ceil(most ** rng.random() ** 0.6) for _ in range(site.count(1, 3))]
    places = np.concatenate([_stray_places(site, scene.cloud.xyz, count) for count in counts])
    scene = scene.take(np.append(np.arange(total), rng.integers(total, size=len(places))))
    scene.cloud.xyz[total:], scene.instance[total:], scene.label[total:] = places, BACKGROUND, NOISE
    if scene.cloud.early_echo is not None:
        is_high = places[:, 2] > site.terrain.height_at(places)
        scene.cloud.early_echo[total:] = is_high & (rng.random(len(places)) < rng.random())
    return scene


def normalise_heights(site: Site, scene: Scene) -> Scene:
    """Heights over the terrain. Some programs put the ground's own points at exactly zero."""
    xyz = scene.cloud.xyz.copy()
    xyz[:, 2] -= site.terrain.height_at(xyz)
    if site.rng.random() < 0.5:
        xyz[scene.label == GROUND, 2] = 0
    return replace(scene, cloud=replace(scene.cloud, xyz=xyz))


def deliver(site: Site, scene: Scene) -> Scene:
    rng, ground = site.rng, np.flatnonzero(scene.label == GROUND)
    if rng.random() < _GROUND_ONLY_SHARE and len(ground) >= _FEWEST_POINTS:
        return scene.take(ground)
    if rng.random() < _STRAY_SHARE:
        scene = add_strays(site, scene)
    return normalise_heights(site, scene) if rng.random() < _NORMALISED_SHARE else scene
