"""One cloud as the network's input, and its labels as the network's targets."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ease.core.types import PointCloud, Scene
from ease.datasets.label_sets import LabelSets
from ease.geometry.levelling import levelling_turn
from ease.geometry.superpoints import with_superpoints
from ease.geometry.voxels import Voxels, group_mean, voxelise
from ease.model.device_voxels import voxelise_on
from ease.model.farthest_points import farthest_points
from ease.model.targets import Targets, draw_units, scene_targets
from ease.model.tensors import Tensors
from ease.settings import Feature, Input, Settings, SuperpointDecoder, VoxelDecoder

_CPU = torch.device("cpu")
_VOXEL_IN_SPACINGS = 0.95
_ZOOM_STEPS = 2  # in each doubling; with few, similar clouds get the same voxels


@dataclass(frozen=True)
class Superpoints(Tensors):
    of_point: Tensor  # int64 [points]
    position: Tensor  # [superpoints, 3]


@dataclass(frozen=True)
class Sample(Tensors):
    coords: Tensor  # int32 [voxels, 3], in Morton order
    position: Tensor  # [voxels, 3]: metres from the mean of the points
    features: Tensor  # [voxels, channels]
    voxel_of_point: Tensor  # int64 [points]
    superpoints: Superpoints | None = None
    targets: Targets | None = None
    judged_units: Tensor | None = None  # int64: in training, the units that masks are judged on
    query_voxels: Tensor | None = None  # int64: where the voxel decoder's queries stand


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
    superpoint = None if sample.superpoints is None else sample.superpoints.of_point.numpy()
    scene, position = replace(scene, cloud=cloud), sample.position.numpy()
    targets, judged = scene_targets(scene, voxels, position, superpoint, settings, labels), None
    if targets.voxels is not None:
        judged = draw_units(targets.voxels.class_weight.numpy(), settings.loss.mask_samples, rng)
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
    query_voxels = None
    if isinstance(decoder := settings.network.decoder, VoxelDecoder):
        query_voxels = torch.from_numpy(farthest_points(voxels.coords, decoder.queries))
    return Sample(
        torch.from_numpy(voxels.coords),
        torch.from_numpy(position),
        torch.cat([torch.from_numpy(feature).float() for feature in features], 1),
        torch.from_numpy(voxels.of_point).long(),
        superpoints,
        query_voxels=query_voxels,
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
