"""A simulated room, as dense as a ScanNet mesh."""

from dataclasses import replace

import numpy as np

from ease.core.types import Scene
from ease.geometry.neighbours import nearest_neighbours
from ease.geometry.normals import point_normals
from ease.geometry.voxels import voxelise
from ease.simulate.indoor import simulate

VOXEL_SIZE = 0.02


def dense_room(
    voxels: int = 150_000, seed: int = 900_000_001, points_per_voxel: float = 1.4
) -> Scene:
    """About this many voxels of 2 cm: points spread along their surfaces, scaled to fit."""
    rng = np.random.default_rng(seed)
    scene = simulate(seed, catalogue={})
    xyz = scene.cloud.xyz
    neighbours = nearest_neighbours(xyz)
    normals = point_normals(xyz, neighbours)
    spacing = np.linalg.norm(xyz[neighbours[:, 3]] - xyz, axis=1, keepdims=True)
    rows = np.sort(rng.integers(len(xyz), size=int(voxels * points_per_voxel * 6)))
    step = rng.uniform(-0.7, 0.7, (len(rows), 3)) * spacing[rows]
    step -= normals[rows] * (step * normals[rows]).sum(1, keepdims=True)
    spread = (xyz[rows] + step).astype(np.float32)
    for _ in range(10):
        spread *= (voxels / len(voxelise(spread, VOXEL_SIZE))) ** 0.7
    # One point in each voxel keeps the surfaces closed; the others fall at random.
    first = voxelise(spread, VOXEL_SIZE).first_point
    others = rng.integers(len(rows), size=int(voxels * (points_per_voxel - 1)))
    kept = np.concatenate([first, others, spread.argmin(0)])  # the last three anchor the grid
    scene = scene.take(rows[kept])
    return replace(scene, cloud=replace(scene.cloud, xyz=spread[kept]))
