"""What a network made of a scene before its objects were chosen, as arrays."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ease.core.types import BACKGROUND, Scene
from ease.evaluation.scoring import ScoredScene
from ease.geometry.voxels import voxelise
from ease.predict.window.candidates import point_units
from ease.predict.window.parts import storeys
from ease.predict.window.run import run_network
from ease.settings import Settings

LEAST_IOU = 0.25


@dataclass(frozen=True)
class Inspection:
    scene: Scene  # of one that is scored in tiles or storeys, only one window
    features: np.ndarray  # [queries, width]
    probs: np.ndarray  # [queries, the model's classes + 1], "no object" last
    true_classes: np.ndarray  # [queries]: of the object that each one found, or BACKGROUND
    edge: np.ndarray | None  # [points]: the edge head's probability


def inspect(scored: ScoredScene) -> Inspection:
    scene = scored.scene if scored.run else _middle_window(scored.scene, scored.model.settings)
    sample, output = scored.run or run_network(scored.model, scene.cloud, scene.superpoint)
    last, edge = output.layers[-1], None
    assert last.mask_logits is not None
    if output.edge_logits is not None:
        edge = output.edge_logits.sigmoid().nan_to_num()[sample.voxel_of_point].cpu().numpy()
    masks = (last.mask_logits > 0).cpu().numpy()
    return Inspection(
        scene,
        output.queries.float().nan_to_num(0, 0, 0).cpu().numpy(),
        last.class_logits.float().softmax(1).nan_to_num().cpu().numpy(),
        classes_under_masks(masks, point_units(sample, output), scene),
        edge,
    )


def classes_under_masks(masks: np.ndarray, unit_of_point: np.ndarray, scene: Scene) -> np.ndarray:
    """Per mask (bool [queries, units]), the class of the object that it overlaps most."""
    classes = np.full(len(masks), BACKGROUND)
    rows = np.flatnonzero(scene.instance >= 0)
    if not len(rows):
        return classes
    _, first, owner, sizes = np.unique_all(scene.instance[rows])
    points_in = csr_array(
        (np.ones(len(rows)), (owner, unit_of_point[rows])), (len(sizes), masks.shape[1])
    )
    unit_sizes = np.bincount(unit_of_point, minlength=masks.shape[1])
    for query, mask in enumerate(masks):
        shared = points_in @ mask
        iou = shared / (sizes + unit_sizes @ mask - shared)
        if iou.max() > LEAST_IOU:
            classes[query] = scene.label[rows[first[iou.argmax()]]]
    return classes


def _middle_window(scene: Scene, settings: Settings) -> Scene:
    scene = scene.take(max((rows for rows, _ in storeys(scene.cloud, settings)), key=len))
    voxels = voxelise(scene.cloud.xyz, settings.input.voxel_size)
    across = voxels.coords[:, :2]
    nearest = np.argsort(np.abs(across - np.median(across, axis=0)).max(1), kind="stable")
    inside = np.zeros(len(voxels), bool)
    inside[nearest[: settings.inference.tile_voxels]] = True
    return scene.take(np.flatnonzero(inside[voxels.of_point]))
