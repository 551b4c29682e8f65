"""From overlapping candidates to one object, and one class, for each point."""

from dataclasses import dataclass

import numpy as np

from ease.core.types import BACKGROUND, PointCloud, Segmentation
from ease.geometry.flat_roofs import flat_roofs
from ease.geometry.voxels import group_mean
from ease.model.file import Model
from ease.predict.window.candidates import Candidates
from ease.predict.window.ground import GROUND, on_ground, terrain_of_points

_BUILDING = "building"


@dataclass(frozen=True)
class WindowPrediction:
    candidates: Candidates
    voxel_of_point: np.ndarray
    probs: np.ndarray | None  # [voxels, classes + surfaces + 1], if the model knows surfaces


def label_points(model: Model, cloud: PointCloud, predicted: WindowPrediction) -> Segmentation:
    found, voxel_of_point = predicted.candidates, predicted.voxel_of_point
    size = (1 / np.bincount(voxel_of_point).astype(np.float32))[voxel_of_point]  # in voxels
    semantic = terrain = roofs = None
    if predicted.probs is not None:
        classes = predicted.probs.argmax(1).astype(np.int16)  # [voxels]
        classes[classes == len(model.all_names)] = BACKGROUND
        if GROUND in model.surface_names:
            is_ground = classes == model.all_names.index(GROUND)
            centres = group_mean(cloud.xyz, voxel_of_point, len(classes))  # [voxels, 3]
            if _BUILDING in model.class_names and is_ground.any():
                building = model.class_names.index(_BUILDING)
                roofs = flat_roofs(centres, is_ground, classes == building, model.voxel_size)
                classes[roofs], is_ground[roofs] = building, False
            terrain = terrain_of_points(cloud, voxel_of_point, centres, is_ground, model.voxel_size)
            size[on_ground(terrain, cloud.ground)] = 0
        semantic = classes[voxel_of_point]
    owner, kept = _claim(model, found, np.bincount(found.unit_of_point, size))
    classes, scores = found.on_units.classes[kept], found.on_units.scores[kept].clip(0, 1)
    instance = owner[found.unit_of_point]
    if roofs is not None and roofs.any():
        _adopt(cloud.xyz, instance, roofs[voxel_of_point], np.flatnonzero(classes == building))
    return Segmentation(instance, classes, scores, model.all_names, semantic, terrain)


def _adopt(xyz: np.ndarray, instance: np.ndarray, orphans: np.ndarray, objects: np.ndarray) -> None:
    """Give each of the `orphans` that is in no object to the nearest of these `objects`."""
    from scipy.spatial import KDTree

    orphans, members = orphans & (instance < 0), np.flatnonzero(np.isin(instance, objects))
    if len(members):
        instance[orphans] = instance[members[KDTree(xyz[members]).query(xyz[orphans])[1]]]


def _claim(model: Model, found: Candidates, sizes: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Each unit's object, and the candidates that became objects. The best choose first."""
    rules = model.settings.inference
    owner = np.full(len(sizes), BACKGROUND, np.int32)
    kept: list[int] = []
    for index, units in enumerate(found.on_units):
        if found.on_units.scores[index] < rules.min_score:
            break
        free = units[owner[units] == BACKGROUND]
        # What is left of a mask that better ones mostly cover is a rim, not an object.
        if sizes[free].sum() >= max(rules.min_voxels, sizes[units].sum() / 2):
            owner[free] = len(kept)
            kept.append(index)
    return owner, kept
