"""Random changes that make one training scene stand for many."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
from numba import njit
from scipy.ndimage import uniform_filter
from scipy.spatial.transform import Rotation

from ease.core.types import Scene
from ease.geometry.voxels import bounds, voxelise
from ease.settings import Augment, Settings

_WRONG_PLANE_CHANCE = 0.1  # a cloud with no up axis may be stood on a wall, so some are here too
_NOISE_NODES = 64  # along each axis; the elastic noise then repeats, and fits in the cache


def augment(scene: Scene, settings: Settings, rng: np.random.Generator) -> tuple[Scene, np.ndarray]:
    """The changed scene, and the positions that its voxels are to be made from."""
    rules, voxel_size = settings.augment, settings.input.voxel_size
    if rules.thin_to < 1:
        kept = rng.random(len(scene.cloud), np.float32) < rules.thin_to ** rng.random()
        scene = scene.take(np.flatnonzero(kept)) if kept.any() else scene
    scene = transform(scene, _random_matrix(rules, settings.input.upright, rng))
    scene = crop(scene, settings, rng, rng.uniform(rules.crop_to, 1))

    xyz = scene.cloud.xyz
    if rules.jitter:
        deviation = rules.jitter * voxel_size * rng.random()
        xyz = xyz + (rng.random(xyz.shape, np.float32) - 0.5) * (deviation * 12**0.5)
    if rules.drift:
        for _ in range(rng.integers(4)):
            xyz = _slip_patch(xyz, rules.drift, voxel_size, rng)
    warped = xyz
    if rng.random() < rules.elastic_chance:
        for spacing, magnitude in rules.elastic:
            warped = elastic(warped, spacing * voxel_size, magnitude * voxel_size, rng)
    cloud = replace(
        scene.cloud,
        xyz=warped if rules.elastic_moves_points else xyz,
        rgb=_recolour(scene.cloud.rgb, rules, rng),
    )
    if cloud.early_echo is not None and rng.random() < rules.echo_drop:
        cloud = replace(cloud, early_echo=None)
    return replace(scene, cloud=cloud), warped


def transform(scene: Scene, matrix: np.ndarray) -> Scene:
    return replace(scene, cloud=scene.cloud.transformed(matrix))


def crop(scene: Scene, settings: Settings, rng: np.random.Generator, share: float = 1) -> Scene:
    """A full-height square with at most this share of the points, within the recipe's budgets."""
    xyz, rules = scene.cloud.xyz, settings.augment
    count = min(math.ceil(share * len(xyz)), rules.max_points)
    if 0 < rules.max_voxels < len(xyz):
        voxels = len(voxelise(xyz, settings.input.voxel_size))
        count = min(count, len(xyz) * rules.max_voxels // voxels)
    if count == len(xyz):
        return scene
    x, y, _ = xyz[rng.integers(len(xyz))]
    distance = np.maximum(np.abs(xyz[:, 0] - x), np.abs(xyz[:, 1] - y))
    return scene.take(np.flatnonzero(distance <= np.partition(distance, count)[count])[:count])


def _random_matrix(rules: Augment, upright: bool, rng: np.random.Generator) -> np.ndarray:
    matrix = np.eye(3) + rules.distortion * rng.standard_normal((3, 3))
    matrix[0, 0] *= rng.choice([-1, 1])
    matrix *= (1 + rules.scale * rng.uniform(-1, 1)) * (1 + rules.stretch * rng.uniform(-1, 1, 3))
    if not upright and rng.random() < _WRONG_PLANE_CHANCE:
        return matrix @ Rotation.from_quat(rng.standard_normal(4)).as_matrix()
    angles = rng.uniform(-1, 1, 3) * [180, rules.tilt, rules.tilt]
    return matrix @ Rotation.from_euler("zyx", angles, degrees=True).as_matrix()


def _slip_patch(
    xyz: np.ndarray, drift: float, voxel_size: float, rng: np.random.Generator
) -> np.ndarray:
    """Shift some or all points of a patch, which doubles its surfaces or leaves a step in them."""
    x, y, z = (xyz - xyz[rng.integers(len(xyz))]).T
    inside = x * x + y * y + z * z < (rng.uniform(10, 40) * voxel_size) ** 2
    inside &= rng.random(len(xyz), np.float32) < rng.choice([0.3, 0.5, 1])
    slipped = xyz.copy()
    slipped[inside] += (drift * voxel_size * rng.uniform(-1, 1, 3)).astype(np.float32)
    return slipped


def _recolour(
    rgb: np.ndarray | None, rules: Augment, rng: np.random.Generator
) -> np.ndarray | None:
    if rgb is None or rng.random() < rules.colour_drop:
        return None
    gain = 1 + rules.contrast * rng.uniform(-1, 1)
    shift = rules.brightness * rng.uniform(-1, 1) + rules.colour_shift * rng.standard_normal(3)
    tables = (np.arange(256) * gain + 255 * shift[:, None]).round().clip(0, 255).astype(np.uint8)
    return np.stack([table.take(channel) for table, channel in zip(tables, rgb.T, strict=True)], 1)


def elastic(
    xyz: np.ndarray, spacing: float, magnitude: float, rng: np.random.Generator
) -> np.ndarray:
    """Points moved by `magnitude` times a random part of a blurred grid of unit Gaussian noise."""
    corner = bounds(xyz)[0] - spacing * rng.uniform(0, _NOISE_NODES, 3)
    scales = (magnitude * rng.choice([-1, 1], 3)).astype(np.float32)
    return _displace(xyz, corner, 1 / spacing, scales, _noise_grid())


@cache
def _noise_grid() -> np.ndarray:
    """[nodes, nodes, nodes, 3]. Making one for each scene would cost more than all the rest."""
    noise = np.random.default_rng(0).standard_normal((*[_NOISE_NODES] * 3, 3), np.float32)
    for _ in range(2):
        noise = uniform_filter(noise, (3, 3, 3, 1), mode="wrap")
    return noise


@njit(cache=True, nogil=True)
def _displace(
    xyz: np.ndarray, corner: np.ndarray, per_metre: float, scales: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    moved = xyz.copy()
    node, weight = np.empty((3, 2), np.uint32), np.empty((3, 2), np.float32)
    for row in range(len(xyz)):
        for axis in range(3):
            place = (xyz[row, axis] - corner[axis]) * per_metre
            below = int(place)
            node[axis, 0], node[axis, 1] = below % _NOISE_NODES, (below + 1) % _NOISE_NODES
            weight[axis, 0], weight[axis, 1] = 1 - (place - below), place - below
        x = y = z = np.float32(0)
        for side in range(8):
            i, j, k = side & 1, side >> 1 & 1, side >> 2  # a corner of the cell: one bit an axis
            share = weight[0, i] * weight[1, j] * weight[2, k]
            noise = grid[node[0, i], node[1, j], node[2, k]]
            x, y, z = x + share * noise[0], y + share * noise[1], z + share * noise[2]
        moved[row, 0] += scales[0] * x
        moved[row, 1] += scales[1] * y
        moved[row, 2] += scales[2] * z
    return moved
