"""Running a model on one window of finite points that fits in memory."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from ease.data.sample import Sample, cloud_sample
from ease.errors import EaseError
from ease.geometry.storeys import storey_of_points
from ease.geometry.voxels import bounds
from ease.inference.candidates import Candidates
from ease.inference.exclusive import exclusive_candidates
from ease.inference.ranked import ranked_candidates
from ease.model.outputs import NetworkOutput
from ease.model_file import Model
from ease.settings import Settings
from ease.types import BACKGROUND, Instances, PointCloud, Segmentation

NetworkRun = tuple[Sample, NetworkOutput]


def find_instances(
    model: Model,
    cloud: PointCloud,
    superpoint: np.ndarray | None = None,
    watch: Callable[[NetworkRun], None] | None = None,
) -> Instances:
    """Every candidate object, best first, as benchmarks score them. They may overlap."""
    if not len(cloud):
        return Instances.from_lists([], [], [])
    sample, output = run_network(model, cloud, superpoint)
    if watch:
        watch((sample, output))
    return choose_candidates(model, sample, output).on_points(model.settings.inference.min_points)


def segment(model: Model, cloud: PointCloud) -> Segmentation:
    """The objects that a person would accept: confident, whole, and one to a point."""
    instance = np.full(len(cloud), BACKGROUND, np.int32)
    classes, scores = np.empty(0, np.int32), np.empty(0, np.float32)
    for rows, storey in _storeys(cloud, model.settings):
        found = _segment_storey(model, storey)
        own = found.instance[: len(rows)]
        instance[rows] = np.where(own < 0, BACKGROUND, own + len(scores))
        classes, scores = np.append(classes, found.classes), np.append(scores, found.scores)
    return Segmentation(instance, classes, scores, model.class_names)


def _storeys(cloud: PointCloud, settings: Settings) -> Iterator[tuple[np.ndarray, PointCloud]]:
    least_height = settings.inference.storey_height if settings.input.upright else 0
    storey = storey_of_points(cloud.xyz, least_height) if least_height and len(cloud) else None
    if storey is None or not storey.any():
        yield from [(np.arange(len(cloud)), cloud)] if len(cloud) else []
        return
    # One more point, at the cloud's corner, keeps every storey on the whole cloud's voxel grid.
    corner = bounds(cloud.xyz)[0]
    for index in np.unique(storey):
        rows = np.flatnonzero(storey == index)
        part = cloud.take(np.append(rows, rows[0]))
        part.xyz[-1] = corner
        yield rows, part


def _segment_storey(model: Model, cloud: PointCloud) -> Segmentation:
    rules = model.settings.inference
    sample, output = run_network(model, cloud)
    found = choose_candidates(model, sample, output)
    voxels_per_point = (1 / sample.voxel_of_point.bincount())[sample.voxel_of_point].cpu().numpy()
    unit_voxels = np.bincount(found.unit_of_point, voxels_per_point)

    owner = np.full(len(unit_voxels), BACKGROUND, np.int32)
    kept: list[int] = []
    for index, units in enumerate(found.on_units):
        free = units[owner[units] == BACKGROUND]
        # What is left of a mask that better ones mostly cover is a rim, not an object.
        least = max(rules.min_voxels, unit_voxels[units].sum() / 2)
        if found.on_units.scores[index] >= rules.min_score and unit_voxels[free].sum() >= least:
            owner[free] = len(kept)
            kept.append(index)
    classes, scores = found.on_units.classes[kept], found.on_units.scores[kept].clip(0, 1)
    return Segmentation(owner[found.unit_of_point], classes, scores, model.class_names)


@torch.inference_mode()
def edge_probability(model: Model, cloud: PointCloud) -> np.ndarray:
    """float32 per point."""
    if not model.settings.network.edge_head:
        raise EaseError("This model has no edge head; use one trained with network.edge_head=true.")
    if not len(cloud):
        return np.empty(0, np.float32)
    sample = cloud_sample(cloud, model.settings, device=model.device)
    logits = model.network.encode([sample])[0].edge_logits
    assert logits is not None
    return logits.sigmoid()[sample.voxel_of_point].cpu().numpy()


@torch.inference_mode()
def run_network(
    model: Model, cloud: PointCloud, superpoint: np.ndarray | None = None
) -> NetworkRun:
    sample = cloud_sample(cloud, model.settings, superpoint, model.device)
    return sample, model.network([sample], model.settings.inference.mixed_precision)[0]


@torch.inference_mode()
def choose_candidates(model: Model, sample: Sample, output: NetworkOutput) -> Candidates:
    choose = ranked_candidates if output.seeds is None else exclusive_candidates
    return choose(sample, output, model.settings.inference)
