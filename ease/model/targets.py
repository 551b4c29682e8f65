"""All of the loss that follows from a scene's labels alone, and so can be made in the loader."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ease.core.types import BACKGROUND, UNSCORED, Scene
from ease.datasets.label_sets import LabelSets
from ease.geometry.voxels import Voxels, group_mean
from ease.model.tensors import Tensors
from ease.settings import SeededDecoder, Settings

_BACKGROUND_WEIGHT, _MOST_WEIGHT = 0.5, 4


@dataclass(frozen=True)
class VoxelTargets(Tensors):
    """For the seeded decoder's per-voxel heads. Weights are greater in small instances."""

    classes: Tensor  # int64 [voxels]: of its instance, or -1 for the last output
    label_sets: Tensor | None  # bool [voxels, outputs]: if given, any of these is right instead
    class_weight: Tensor  # [voxels]: sums to one, and is 0 where nothing is known
    offsets: Tensor  # [voxels, 3]: metres to the centre of its instance
    offset_weight: Tensor  # [voxels]: of an error of one metre


@dataclass(frozen=True)
class Targets(Tensors):
    """Masks are drawn on units: superpoints if the sample has them, otherwise voxels."""

    unit_instance: Tensor  # int64 [units]: from 0, BACKGROUND or UNSCORED
    classes: Tensor  # int64 [instances]
    centres: Tensor  # [instances, 3]
    voxel_edge: Tensor  # [voxels]: the share of its points that are edges
    edge_weight: Tensor  # [voxels]: sums to one, and is 0 where nothing is known
    voxels: VoxelTargets | None = None


def scene_targets(
    scene: Scene,
    voxels: Voxels,
    position: np.ndarray,  # [voxels, 3]
    superpoint: np.ndarray | None,  # [points]: from 0, with none left out
    settings: Settings,
    labels: LabelSets | None,
) -> Targets:
    """Without `labels`, the scene's classes are the model's."""
    assert scene.edge is not None
    instance = scene.instance[voxels.first_point]
    scored = instance != UNSCORED  # [voxels]
    if superpoint is not None:
        instance = _majority(scene.instance, superpoint)
    if settings.loss.unscored_is_background:
        instance = np.maximum(instance, BACKGROUND)
    instance, classes, centres = _present_instances(scene, instance)
    if labels is not None:
        classes = labels.allowed[classes].argmax(1)

    per_voxel = None
    if isinstance(settings.network.decoder, SeededDecoder):
        weight, label_sets = _unit_weights(instance), None
        if labels is not None:
            label = scene.label[voxels.first_point]
            label_sets = torch.from_numpy(labels.allowed.take(label, axis=0))
            # Such a voxel is in no mask, but a query that starts there may have found something.
            doubtful = labels.may_be_object[label] & (label != UNSCORED) & (instance < 0)
            instance[doubtful], scored[doubtful] = UNSCORED, False
            weight[doubtful] = _BACKGROUND_WEIGHT
        per_voxel = VoxelTargets(
            torch.from_numpy(np.append(classes, [-1, -1])[instance]),
            label_sets,
            _shares(weight),
            *_votes(instance, centres, position, weight, settings.input.voxel_size),
        )
    arrays = instance, classes, centres, voxels.mean(scene.edge)
    unit_instance, instance_classes, instance_centres, edge = map(torch.from_numpy, arrays)
    return Targets(
        unit_instance, instance_classes, instance_centres, edge, _shares(scored), per_voxel
    )


def draw_units(weights: np.ndarray, count: int, rng: np.random.Generator) -> Tensor:
    """Scored units, in order: all of them, or `count` drawn by weight without replacement."""
    units = np.flatnonzero(weights)
    if 0 < count < len(units):
        arrival = rng.exponential(size=len(units)) / weights[units]
        units = np.sort(units[np.argpartition(arrival, count)[:count]])
    return torch.from_numpy(units)


def _majority(instance: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Per group, the instance id that more than half of its points have, or BACKGROUND."""
    base, sizes = int(instance.max()) - UNSCORED + 1, np.bincount(group)
    pairs, votes = np.unique(group * base + (instance - UNSCORED), return_counts=True)
    winners = pairs[2 * votes > sizes[pairs // base]]
    result = np.full(len(sizes), BACKGROUND, np.int32)
    result[winners // base] = winners % base + UNSCORED
    return result


def _present_instances(
    scene: Scene, unit_instance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The units' instances numbered anew from 0, and those instances' labels and centres."""
    # Ids are shifted so that UNSCORED and BACKGROUND index the tables too.
    slots = max(int(scene.instance.max()), BACKGROUND) - UNSCORED + 1
    unit_slot, point_slot = unit_instance - UNSCORED, scene.instance - UNSCORED
    present = np.flatnonzero(np.bincount(unit_slot)[-UNSCORED:]) - UNSCORED
    renumbered = np.arange(slots) + UNSCORED
    renumbered[present] = np.arange(len(present))
    classes = np.zeros(slots, np.int64)
    classes[point_slot] = scene.label
    centres = group_mean(scene.cloud.xyz, point_slot, slots)
    return renumbered[unit_slot], classes[present], centres[present]


def _unit_weights(instance: np.ndarray) -> np.ndarray:
    sizes = np.bincount(instance[instance >= 0])  # [instances]
    weights = np.zeros(len(sizes) + 2, np.float32)  # UNSCORED and BACKGROUND index its end
    weights[BACKGROUND] = _BACKGROUND_WEIGHT
    if len(sizes):
        weights[:UNSCORED] = np.sqrt(sizes.mean() / sizes).clip(_BACKGROUND_WEIGHT, _MOST_WEIGHT)
    return weights[instance]


def _votes(
    instance: np.ndarray,
    centres: np.ndarray,
    position: np.ndarray,
    weight: np.ndarray,
    voxel_size: float,
) -> tuple[Tensor, Tensor]:
    """The offsets and their weights. An error counts in proportion to the object's size."""
    inside = np.flatnonzero(instance >= 0)
    owner = instance[inside]
    wanted = centres.take(owner, axis=0) - position.take(inside, axis=0)  # [inside, 3]
    lengths = np.sqrt(np.einsum("ij,ij->i", wanted, wanted))
    reach = np.bincount(owner, lengths) / np.bincount(owner)  # [instances]
    offsets, offset_weight = np.zeros_like(position), np.zeros_like(weight)
    offsets[inside] = wanted
    offset_weight[inside] = _shares(weight[inside]).numpy() / (reach[owner] + voxel_size)
    return torch.from_numpy(offsets), torch.from_numpy(offset_weight)


def _shares(weights: np.ndarray) -> Tensor:
    return torch.from_numpy(weights.astype(np.float32) / np.float32(weights.sum() or 1))
