"""Upright clouds of each kind that the stance network tells apart, cut from simulated scenes."""

import numpy as np

from ease.core.types import Scene
from ease.geometry.cells import group_by_cell
from ease.geometry.frame import turn_to
from ease.geometry.stance import LANDSCAPE, NEITHER, ROOM

Generator = np.random.Generator


def _room(scene: Scene, rng: Generator) -> np.ndarray:
    xyz = scene.cloud.xyz + scene.cloud.origin
    target = xyz[rng.choice(np.flatnonzero(scene.instance >= 0))]
    way = rng.choice(["whole", "part", "frame", "open", "building"], p=[0.35, 0.1, 0.2, 0.23, 0.12])
    if way == "open":
        return _depth_frame(_in_the_open(scene, target, rng), target, rng)
    if way == "frame":
        return _depth_frame(xyz, target, rng)
    if rng.random() < 0.4:  # a hand-held scan seldom looks up
        xyz = xyz[
            xyz[:, 2] < rng.uniform(1.3, 2.4) + 0.2 * np.sin(xyz[:, :2] @ rng.normal(0, 1, 2))
        ]
    if rng.random() < 0.1:
        xyz = xyz[xyz[:, 2] > rng.uniform(0.05, 0.3)]
    if way == "part":
        xyz = xyz[np.linalg.norm((xyz - target)[:, :2], axis=1) < rng.uniform(0.8, 2.2)]
    if way == "building" and len(xyz):
        xyz = _building(xyz, rng)
    return xyz if rng.random() < 0.85 else xyz[:: rng.integers(2, 20)]


def _in_the_open(scene: Scene, target: np.ndarray, rng: Generator) -> np.ndarray:
    """A few of the objects around `target` on a wide floor, and at times what is further off."""
    xyz = scene.cloud.xyz + scene.cloud.origin
    distance = np.linalg.norm((xyz - target)[:, :2], axis=1)
    near = np.unique(scene.instance[(distance < rng.uniform(0.05, 0.8)) & (scene.instance >= 0)])
    kept = np.isin(scene.instance, near) | (distance > rng.uniform(1, 4))
    floor = np.append(target[:2], 0) + rng.uniform(-1, 1, (20_000, 3)) * [*rng.uniform(1, 3, 2), 0]
    return np.vstack([xyz[kept & (xyz[:, 2] > 0.03)], floor + rng.normal(0, 0.003, floor.shape)])


def _depth_frame(xyz: np.ndarray, target: np.ndarray, rng: Generator) -> np.ndarray:
    """What a camera in the room sees of `target` and its surroundings."""
    inwards = np.append((xyz.mean(axis=0) - target)[:2] + rng.normal(0, 0.5, 2), 0)
    camera = target + inwards / np.linalg.norm(inwards) * rng.uniform(0.7, 2.5)
    camera[2] = rng.uniform(1, 1.9)
    seen = (xyz - camera) @ turn_to((target - camera) / np.linalg.norm(target - camera)).T
    rows = np.flatnonzero(np.abs(seen[:, :2]).max(axis=1) < rng.uniform(0.45, 0.8) * seen[:, 2])
    if not len(rows):
        return xyz
    depth = seen[rows, 2]
    pixels = group_by_cell(seen[rows, :2] / depth[:, None], 0.03)
    visible = depth < 1.05 * pixels.reduce(np.minimum, depth)[pixels.of_row] + 0.05
    error = 1 + rng.normal(0, rng.uniform(0, 0.003), len(rows)) * depth
    return (camera + (xyz[rows] - camera) * error[:, None])[visible]


def _building(xyz: np.ndarray, rng: Generator) -> np.ndarray:
    """Copies side by side and above each other, sometimes on split levels."""
    counts = rng.choice([1, 2, 3, 5], 3, p=[0.45, 0.3, 0.15, 0.1])
    counts[2] = counts[2] if rng.random() < 0.5 else 1
    step = np.maximum(np.ptp(xyz[::50], axis=0), [0, 0, 2.5]) + rng.uniform(0, 0.4)
    split = rng.uniform(0, 3) * (rng.random() < 0.4)
    xyz = xyz[:: counts.prod()] - xyz.mean(axis=0)
    return np.concatenate(
        [
            xyz * [*rng.choice([-1, 1], 2), 1] + step * place + [0, 0, split * place[0]]
            for place in np.ndindex(*counts)
        ]
    )


def _landscape(scene: Scene, rng: Generator) -> np.ndarray:
    xyz = scene.cloud.xyz.astype(np.float64)
    if rng.random() < 0.4:
        half_side = np.maximum(5, np.ptp(xyz[:, 0]) * rng.uniform(0.1, 0.45, 2))
        xyz = xyz[(np.abs(xyz - rng.choice(xyz))[:, :2] < half_side).all(axis=1)]
    if rng.random() < 0.2:
        xyz[:, 2] += xyz[:, :2] @ rng.normal(0, 0.3, 2)
    return xyz


def _neither(scene: Scene, rng: Generator) -> np.ndarray:
    """One object by itself, a lumpy closed surface like a statue's, or noise."""
    way = rng.choice(["object", "statue", "normal", "uniform"], p=[0.55, 0.25, 0.1, 0.1])
    if way == "object":
        objects = scene.instance[scene.instance >= 0]
        return scene.cloud.xyz[scene.instance == (rng.choice(objects) if len(objects) else 0)]
    count, stretch = int(10 ** rng.uniform(3, 4.5)), np.exp(rng.normal(0, 0.35, 3))
    xyz = rng.random((count, 3)) if way == "uniform" else rng.normal(0, 1, (count, 3))
    if way == "statue":
        xyz /= np.linalg.norm(xyz, axis=1, keepdims=True)
        waves = np.sin(xyz @ rng.normal(0, rng.uniform(1, 4), (3, 6)) + rng.uniform(0, 6, 6))
        xyz *= np.exp(rng.uniform(0, 0.25) * waves.sum(axis=1, keepdims=True))
    return xyz * stretch


VARIATIONS = {ROOM: _room, LANDSCAPE: _landscape, NEITHER: _neither}
