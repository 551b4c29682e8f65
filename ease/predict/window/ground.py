"""Ground, decided for each point, since a voxel mixes it with what stands on it.

The voxels that the network calls ground give a terrain. Each voxel then carries a small plane, so
that its points can be judged later, one by one and without their neighbours.
"""

import numpy as np

from ease.core.types import BACKGROUND, UNSEEN, PointCloud, Segmentation
from ease.geometry.terrain import fit_terrain
from ease.geometry.voxels import group_mean

GROUND, NOISE = "ground", "noise"  # the names of these surfaces

# The columns of `Segmentation.terrain`. A point is ground if its HEIGHT is under its BAND.
HEIGHT, SLOPE, BAND = 0, slice(1, 3), 3

# In metres.
_BAND_IN_GROUND = 0.25  # in a voxel that is mostly ground
_BAND_ELSEWHERE = 0.15  # at the foot of a wall, or under a bush
_DEEPEST = 1.0  # anything lower under the terrain is no part of it
# In voxels.
_BAND_PER_SLOPE = 0.7
_STEEP = 0.05
_SUPPORT_REACH = 3  # further from any ground, the terrain is only a guess


def terrain_of_points(
    cloud: PointCloud,
    voxel_of_point: np.ndarray,
    centres: np.ndarray,
    is_ground: np.ndarray,
    voxel_size: float,
) -> np.ndarray:
    """float32 [points, 4], given the voxels that seem to be ground. NaN if there is no ground."""
    if cloud.ground is not None:
        known = group_mean(cloud.ground, voxel_of_point, len(is_ground)) >= 0.5
        if known.any():  # the network has a say only where the file has none
            far = fit_terrain(centres, known, voxel_size).distance > _SUPPORT_REACH
            is_ground = known | (is_ground & far)
    if not is_ground.any():
        return np.full((len(cloud), 4), np.nan, np.float32)
    # Grass and crops lift a voxel's mean, but not its lowest point.
    floors = centres.copy()  # [voxels, 3]
    bottom = cloud.xyz[:, 2] if cloud.depth is None else cloud.xyz[:, 2] - cloud.depth
    np.minimum.at(floors[:, 2], voxel_of_point, bottom.astype(np.float32))
    fit = fit_terrain(floors, is_ground, voxel_size)
    # On a slope, the lowest point is that much lower than the middle.
    steepness = np.hypot(*fit.slope.T) * (_BAND_PER_SLOPE * voxel_size)
    near = (fit.distance <= _SUPPORT_REACH) & (fit.height > -_DEEPEST)
    terrain = np.empty((len(centres), 4), np.float32)
    # Where the ground is steep, a column has several voxels of it.
    terrain[:, HEIGHT] = np.where(is_ground & (steepness > _STEEP * voxel_size), 0, fit.height)
    terrain[:, SLOPE] = fit.slope
    terrain[:, BAND] = np.where(near, _BAND_ELSEWHERE + steepness, -np.inf)
    terrain[is_ground, BAND] = _BAND_IN_GROUND + steepness[is_ground]
    steps = cloud.xyz - floors.take(voxel_of_point, axis=0)
    return moved(terrain.take(voxel_of_point, axis=0), steps)


def moved(terrain: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Rows of `terrain`, changed in place for points that lie these `steps` [points, 3] away."""
    slope_x, slope_y = terrain[:, SLOPE].T
    terrain[:, HEIGHT] += steps[:, 2] - slope_x * steps[:, 0] - slope_y * steps[:, 1]
    return terrain


def on_ground(terrain: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    low = terrain[:, HEIGHT] < terrain[:, BAND]
    return low if known is None else low | (known > 0.5)


def settle_points(
    found: Segmentation,
    xyz: np.ndarray,
    known_ground: np.ndarray | None,
    known_noise: np.ndarray | None = None,
) -> Segmentation:
    """The final labels of a cloud's own points: ground is in no object, and strays are noise."""
    if found.semantic is None:
        return found
    names, semantic, instance = found.class_names, found.semantic.copy(), found.instance
    unseen = np.flatnonzero(semantic == UNSEEN)
    semantic[unseen] = BACKGROUND
    if NOISE in names:
        semantic[unseen[np.isfinite(xyz[unseen]).all(axis=1)]] = names.index(NOISE)
        if known_noise is not None:
            semantic[known_noise] = names.index(NOISE)
    if found.terrain is not None:
        ground, is_ground = names.index(GROUND), on_ground(found.terrain, known_ground)
        is_ground[unseen] = False
        semantic[semantic == ground] = BACKGROUND
        semantic[is_ground] = ground
        instance = np.where(is_ground, np.int32(BACKGROUND), instance)
    return found.with_values({"semantic": semantic, "instance": instance})
