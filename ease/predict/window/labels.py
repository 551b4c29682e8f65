"""From overlapping candidates to one object, and one class, for each point."""

from dataclasses import dataclass

import numpy as np

from ease.core.types import BACKGROUND, PointCloud, Segmentation
from ease.geometry.voxels import group_mean
from ease.model.file import Model
from ease.predict.window.candidates import Candidates
from ease.predict.window.corrections import (
    correct_classes,
    parted_at_streets,
    with_dense_plants,
    with_roofs,
)
from ease.predict.window.ground import GROUND, on_ground, terrain_of_points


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
            centres = group_mean(cloud.xyz, voxel_of_point, len(classes))  # [voxels, 3]
            roofs = correct_classes(model, centres, classes)
            is_ground = classes == model.all_names.index(GROUND)
            terrain = terrain_of_points(cloud, voxel_of_point, centres, is_ground, model.voxel_size)
            size[on_ground(terrain, cloud.ground)] = 0
        semantic = classes[voxel_of_point]
    owner, kept = _claim(model, found, np.bincount(found.unit_of_point, size))
    classes, scores = found.on_units.classes[kept], found.on_units.scores[kept].clip(0, 1)
    instance = owner[found.unit_of_point]
    labelled = Segmentation(instance, classes, scores, model.all_names, semantic, terrain)
    labelled = with_dense_plants(model, labelled, cloud)
    if roofs is None:
        return labelled
    if roofs.any():
        labelled = with_roofs(model, labelled, cloud.xyz, roofs[voxel_of_point])
    return parted_at_streets(model, labelled, cloud.xyz)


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
