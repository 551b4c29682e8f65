"""One cloud as the network's input, and its labels as the network's targets."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ease.core.types import BACKGROUND, UNSCORED, PointCloud, Scene
from ease.datasets.label_sets import LabelSets
from ease.geometry.levelling import levelling_turn
from ease.geometry.superpoints import with_superpoints
from ease.geometry.voxels import Voxels, group_mean, voxelise
from ease.model.device_voxels import voxelise_on
from ease.settings import Feature, Input, SeededDecoder, Settings, SuperpointDecoder

_CPU = torch.device("cpu")
_VOXEL_IN_SPACINGS = 0.95
_ZOOM_STEPS = 2  # in each doubling; with few, similar clouds get the same voxels
_BACKGROUND_WEIGHT, _MOST_WEIGHT = 0.5, 4


@dataclass(frozen=True)
class Tensors:
    def to(self, device: torch.device) -> Self:
        return self._map(lambda tensor: tensor.to(device, non_blocking=device.type == "cuda"))

    def pin_memory(self) -> Self:
        """Called by torch's loader, so that the copy to a GPU does not hold up the host."""
        return self._map(Tensor.pin_memory)

    def _map(self, change: Callable[[Tensor], Tensor]) -> Self:
        changed: dict[str, Any] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, Tensors):
                changed[field.name] = value._map(change)
            elif isinstance(value, Tensor):
                changed[field.name] = change(value)
        return replace(self, **changed)


@dataclass(frozen=True)
class Superpoints(Tensors):
    of_point: Tensor  # int64 [points]
    position: Tensor  # [superpoints, 3]


@dataclass(frozen=True)
class Targets(Tensors):
    """Masks are drawn on units: superpoints if the sample has them, otherwise voxels."""

    unit_instance: Tensor  # int64 [units]: from 0, BACKGROUND or UNSCORED
    classes: Tensor  # int64 [instances]
    centres: Tensor  # [instances, 3]
    voxel_edge: Tensor  # [voxels]: the share of its points that are edges
    voxel_scored: Tensor  # bool [voxels]
    unit_weight: Tensor  # [units]: greater in small instances, 0 where nothing is known
    unit_label: Tensor | None = None  # int64 [units]: rows of `label_sets`
    label_sets: Tensor | None = None  # as in LabelSets; without them there are no surfaces


@dataclass(frozen=True)
class Sample(Tensors):
    coords: Tensor  # int32 [voxels, 3], in Morton order
    position: Tensor  # [voxels, 3]: metres from the mean of the points
    features: Tensor  # [voxels, channels]
    voxel_of_point: Tensor  # int64 [points]
    superpoints: Superpoints | None = None
    targets: Targets | None = None
    judged_units: Tensor | None = None  # int64: in training, the units that masks are judged on


def cloud_sample(
    cloud: PointCloud,
    settings: Settings,
    superpoint: np.ndarray | None = None,
    device: torch.device = _CPU,
    zoom: float = 1,
) -> Sample:
    """The input for a cloud of finite points, at least one. It is shrunk by `zoom`."""
    cloud = gravity_aligned(cloud, settings.input).shrunk(zoom)
    group = partial(voxelise_on, device) if device.type == "cuda" else voxelise
    voxels = group(cloud.xyz, settings.input.voxel_size, cloud.grid_origin)
    return _sample(_centred(cloud), voxels, settings, superpoint, zoom).to(device)


def scene_sample(
    scene: Scene,
    settings: Settings,
    rng: np.random.Generator,
    grid_xyz: np.ndarray | None = None,
    labels: LabelSets | None = None,
    zoom: float = 1,
) -> Sample:
    """The input with its targets. `grid_xyz` replaces the positions for voxelising only.

    Both have already been shrunk by `zoom`. Without `labels`, the scene's classes are the model's.
    """
    cloud = _centred(scene.cloud)
    voxels = voxelise(scene.cloud.xyz if grid_xyz is None else grid_xyz, settings.input.voxel_size)
    sample = _sample(cloud, voxels, settings, scene.superpoint, zoom)
    targets = _targets(replace(scene, cloud=cloud), voxels, sample.superpoints, settings)
    if labels is not None:
        targets = _with_labels(targets, scene.label[voxels.first_point], labels, settings)
    judged = None
    if isinstance(settings.network.decoder, SeededDecoder):
        judged = _draw_units(targets.unit_weight.numpy(), settings.loss.mask_samples, rng)
    return replace(sample, targets=targets, judged_units=judged)


def zoom_for(spacing: float, settings: Input) -> float:
    """How much a cloud with this spacing is shrunk, so that its voxels have neighbours."""
    if settings.most_zoom == 1 or not spacing:
        return 1.0
    steps = round(_ZOOM_STEPS * np.log2(spacing * _VOXEL_IN_SPACINGS / settings.voxel_size))
    return float(np.clip(2 ** (steps / _ZOOM_STEPS), 1, settings.most_zoom))


def gravity_aligned(cloud: PointCloud, settings: Input) -> PointCloud:
    if settings.upright:
        return cloud
    return cloud.transformed(levelling_turn(cloud.xyz, settings.voxel_size))


def _centred(cloud: PointCloud) -> PointCloud:
    mean = [axis.mean(dtype=np.float64) for axis in cloud.xyz.T]
    return replace(cloud, xyz=cloud.xyz - np.array(mean, np.float32))


def _sample(
    cloud: PointCloud,
    voxels: Voxels,
    settings: Settings,
    superpoint: np.ndarray | None,
    zoom: float,
) -> Sample:
    cloud = cloud if settings.input.colour else replace(cloud, rgb=None)
    on_superpoints = isinstance(settings.network.decoder, SuperpointDecoder)
    lacks_normals = "normal" in settings.input.features and cloud.normals is None
    if lacks_normals or (on_superpoints and superpoint is None):
        cloud, own_superpoint = with_superpoints(cloud)
        superpoint = own_superpoint if superpoint is None else superpoint
    superpoints = None
    if on_superpoints and superpoint is not None:
        superpoints = _superpoints(cloud, superpoint)
    position = _voxel_values(cloud.xyz, voxels, settings.input)
    features = [
        _feature(name, cloud, voxels, position, settings.input, zoom)
        for name in settings.input.features
    ]
    return Sample(
        torch.from_numpy(voxels.coords),
        torch.from_numpy(position),
        torch.cat([torch.from_numpy(feature).float() for feature in features], 1),
        torch.from_numpy(voxels.of_point).long(),
        superpoints,
    )


def _voxel_values(values: np.ndarray, voxels: Voxels, settings: Input) -> np.ndarray:
    if settings.voxel_value == "mean":
        return voxels.mean(values)
    return values.take(voxels.first_point, axis=0).astype(np.float32)


def _feature(
    name: Feature,
    cloud: PointCloud,
    voxels: Voxels,
    position: np.ndarray,
    settings: Input,
    zoom: float,
) -> np.ndarray:
    match name:
        case "colour" if cloud.rgb is None:
            return np.zeros_like(position)
        case "colour" if cloud.rgb is not None:
            mean, deviation = 255 * np.array(
                [settings.colour_mean, settings.colour_deviation], np.float32
            )
            return (_voxel_values(cloud.rgb, voxels, settings) - mean) / deviation
        case "normal" if cloud.normals is not None:
            return _voxel_values(cloud.normals, voxels, settings)
        case "surface":  # whether there is colour; the network adds the local shape
            return np.full((len(voxels), 1), cloud.rgb is not None, np.float32)
        case "echo" if cloud.early_echo is None:
            return np.zeros((len(voxels), 2), np.float32)
        case "echo" if cloud.early_echo is not None:  # that they are known, and their share
            early = _voxel_values(cloud.early_echo, voxels, settings)
            return np.column_stack([np.ones_like(early), 2 * early])
        case "zoom":
            return np.full((len(voxels), 1), np.log2(zoom), np.float32)
    return position


def _superpoints(cloud: PointCloud, superpoint: np.ndarray) -> Superpoints:
    ids, of_point = np.unique(superpoint, return_inverse=True)
    position = group_mean(cloud.xyz, of_point, len(ids))
    return Superpoints(torch.from_numpy(of_point).long(), torch.from_numpy(position))


def _majority(instance: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """Per group, the instance id that more than half of its points have, or BACKGROUND."""
    base = int(instance.max()) - UNSCORED + 1
    pairs, votes = np.unique(group * base + (instance - UNSCORED), return_counts=True)
    winners = pairs[2 * votes > np.bincount(group, minlength=count)[pairs // base]]
    result = np.full(count, BACKGROUND, np.int32)
    result[winners // base] = winners % base + UNSCORED
    return result


def _targets(
    scene: Scene, voxels: Voxels, superpoints: Superpoints | None, settings: Settings
) -> Targets:
    assert scene.edge is not None
    voxel_instance = instance = scene.instance[voxels.first_point]
    if superpoints is not None:
        instance = _majority(
            scene.instance, superpoints.of_point.numpy(), len(superpoints.position)
        )
    if settings.loss.unscored_is_background:
        instance = np.maximum(instance, BACKGROUND)

    # Ids are shifted so that UNSCORED and BACKGROUND index the tables too.
    slots = max(int(scene.instance.max()), BACKGROUND) - UNSCORED + 1
    unit_slot, point_slot = instance - UNSCORED, scene.instance - UNSCORED
    sizes = np.bincount(unit_slot, minlength=slots)
    present = np.flatnonzero(sizes[-UNSCORED:]) - UNSCORED
    renumbered = np.arange(slots) + UNSCORED
    renumbered[present] = np.arange(len(present))
    classes = np.zeros(slots, np.int64)
    classes[point_slot] = scene.label
    weights = np.zeros(slots, np.float32)
    weights[BACKGROUND - UNSCORED] = _BACKGROUND_WEIGHT
    if len(present):
        weights[present] = np.sqrt(sizes[present].mean() / sizes[present]).clip(
            _BACKGROUND_WEIGHT, _MOST_WEIGHT
        )
    return Targets(
        unit_instance=torch.from_numpy(renumbered[unit_slot]),
        classes=torch.from_numpy(classes[present]),
        centres=torch.from_numpy(group_mean(scene.cloud.xyz, point_slot, slots)[present]),
        voxel_edge=torch.from_numpy(voxels.mean(scene.edge)),
        voxel_scored=torch.from_numpy(voxel_instance != UNSCORED),
        unit_weight=torch.from_numpy(weights[unit_slot]),
    )


def _with_labels(
    targets: Targets, voxel_label: np.ndarray, labels: LabelSets, settings: Settings
) -> Targets:
    """The targets in the model's classes, with all that is known of voxels in no instance."""
    allowed = torch.from_numpy(labels.allowed)
    targets = replace(targets, classes=allowed[targets.classes].byte().argmax(1))
    if not isinstance(settings.network.decoder, SeededDecoder):
        return targets
    # Such a voxel is in none of the masks, but a query that starts there may have found something.
    doubtful = torch.from_numpy(labels.may_be_object[voxel_label] & (voxel_label != UNSCORED))
    doubtful &= targets.unit_instance < 0
    return replace(
        targets,
        unit_instance=targets.unit_instance.masked_fill(doubtful, UNSCORED),
        unit_weight=targets.unit_weight.masked_fill(doubtful, _BACKGROUND_WEIGHT),
        voxel_scored=targets.voxel_scored & ~doubtful,
        unit_label=torch.from_numpy(voxel_label).long(),
        label_sets=allowed,
    )


def _draw_units(weights: np.ndarray, count: int, rng: np.random.Generator) -> Tensor:
    """Scored units, in order: all of them, or `count` drawn by weight without replacement."""
    units = np.flatnonzero(weights)
    if 0 < count < len(units):
        arrival = rng.exponential(size=len(units)) / weights[units]
        units = np.sort(units[np.argpartition(arrival, count)[:count]])
    return torch.from_numpy(units)
