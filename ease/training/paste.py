"""Instances from other scenes, set down beside and on top of a scene's own.

Labelled scans often show objects apart, while the hard case is objects that touch.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ease.core.types import BACKGROUND, PointCloud, Scene
from ease.geometry.cells import group_by_cell
from ease.geometry.voxels import bounds
from ease.training.augment import transform

_TRIES = 4
_STACK_CHANCE = 0.4
_MOST_HIDDEN = 0.6  # of an instance that is already there


def paste(scene: Scene, donor: Scene, voxel_size: float, rng: np.random.Generator) -> Scene:
    """The scene with one of the donor's instances added if there is room, without edge labels."""
    if scene.instance.max() < 0 or donor.instance.max() < 0:
        return scene
    guest = donor.take(random_instance(donor, rng))
    turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)).as_matrix()
    guest = transform(guest, turn * rng.uniform(0.75, 1.2))
    low, high = bounds(guest.cloud.xyz)
    foot = np.append((low + high)[:2] / 2, low[2])
    sizes = np.bincount(scene.instance[scene.instance >= 0])
    for _ in range(_TRIES):
        spot = _find_spot(scene, (high - low)[:2] / 2, rng)
        if spot is None:
            continue
        xyz = guest.cloud.xyz + (spot - foot).astype(np.float32)
        placed = replace(guest, cloud=replace(guest.cloud, xyz=xyz))
        # It hides what is under it, and what is behind it for a scanner that looks down at a slant.
        slant = np.eye(3, dtype=np.float32)
        slant[2, :2] = rng.normal(0, 0.7, 2)
        hidden = _hidden_by(xyz, scene.cloud.xyz, voxel_size)
        hidden |= _hidden_by(xyz @ slant, scene.cloud.xyz @ slant, voxel_size)
        lost = np.bincount(scene.instance[hidden & (scene.instance >= 0)], minlength=len(sizes))
        if (lost <= _MOST_HIDDEN * sizes).all():
            placed = replace(placed, instance=np.full_like(placed.instance, len(sizes)))
            return _join(scene.take(np.flatnonzero(~hidden)), placed)
    return scene


def random_instance(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    present = np.flatnonzero(np.bincount(scene.instance[scene.instance >= 0]))
    return np.flatnonzero(scene.instance == rng.choice(present))


def _find_spot(scene: Scene, half_size: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Where to put the foot of an object, next to or on top of one of the scene's own."""
    xyz = scene.cloud.xyz
    low, high = bounds(xyz[random_instance(scene, rng)])
    middle, host_half_size = (low + high)[:2] / 2, (high - low)[:2] / 2
    if rng.random() < _STACK_CHANCE:
        return np.append(middle + host_half_size * rng.uniform(-0.6, 0.6, 2), high[2])
    angle = rng.uniform(0, 2 * np.pi)
    reach = (half_size + host_half_size) * rng.uniform(0.5, 1.1)
    x, y = middle + reach * [np.cos(angle), np.sin(angle)]
    near = np.maximum(np.abs(xyz[:, 0] - x), np.abs(xyz[:, 1] - y)) < half_size.max()
    ground = xyz[near & (scene.instance == BACKGROUND), 2]
    return np.array([x, y, np.median(ground)]) if len(ground) else None


def _hidden_by(guest: np.ndarray, xyz: np.ndarray, voxel_size: float) -> np.ndarray:
    """Which points lie under the guest's top surface and not far below its foot."""
    low, high = bounds(guest)
    x, y, z = xyz.T
    near = np.flatnonzero((x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1]))
    side = max(voxel_size, (high - low).max() / 64)
    columns = group_by_cell(np.concatenate([guest, xyz[near]])[:, :2], side)
    top = columns.reduce(np.maximum, np.append(guest[:, 2], np.full(len(near), -np.inf)))
    ceiling = top[columns.of_row[len(guest) :]]
    hidden = np.zeros(len(xyz), bool)
    hidden[near] = (z[near] < ceiling) & (z[near] > low[2] - 2 * voxel_size)
    return hidden


def _join(scene: Scene, guest: Scene) -> Scene:
    def both(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
        return None if first is None or second is None else np.concatenate([first, second])

    cloud = PointCloud(
        np.concatenate([scene.cloud.xyz, guest.cloud.xyz]),
        both(scene.cloud.rgb, guest.cloud.rgb),
        both(scene.cloud.normals, guest.cloud.normals),
        early_echo=both(scene.cloud.early_echo, guest.cloud.early_echo),
    )
    superpoint = None
    if scene.superpoint is not None and guest.superpoint is not None:
        superpoint = both(scene.superpoint, guest.superpoint + scene.superpoint.max() + 1)
    instance = np.concatenate([scene.instance, guest.instance])
    return Scene(cloud, instance, np.concatenate([scene.label, guest.label]), None, superpoint)
