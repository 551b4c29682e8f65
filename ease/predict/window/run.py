"""Running a model on one window of finite points that fits in memory."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from ease.core.types import Instances, PointCloud, Segmentation
from ease.model.file import Model
from ease.model.outputs import NetworkOutput
from ease.model.sample import Sample, cloud_sample
from ease.predict.window.candidates import Candidates
from ease.predict.window.exclusive import exclusive_candidates
from ease.predict.window.ground import settle_points
from ease.predict.window.labels import label_points
from ease.predict.window.parts import put_together, storeys
from ease.predict.window.ranked import ranked_candidates

NetworkRun = tuple[Sample, NetworkOutput]


def find_instances(
    model: Model,
    cloud: PointCloud,
    superpoint: np.ndarray | None = None,
    watch: Callable[[NetworkRun], None] | None = None,
) -> Instances:
    """Every candidate object, best first, as benchmarks score them. They may overlap.

    `watch` sees the network's run, if the cloud went through it in one piece.
    """
    objects: list[tuple[np.ndarray, int, float]] = []
    point_classes = np.empty(len(cloud), np.int32) if model.surface_names else None
    for rows, storey in storeys(cloud, model.settings):
        run = run_network(model, storey, None if superpoint is None else superpoint[rows])
        if watch and storey is cloud:
            watch(run)
        candidates = choose_candidates(model, *run)
        found = candidates.on_points(model.settings.inference.min_points)
        members = (rows[points] for points in found)
        objects += zip(members, found.classes, found.scores, strict=True)
        if point_classes is not None:
            labelled = label_points(model, storey, *run, candidates)
            point_classes[rows] = settle_points(labelled, storey.xyz, storey.ground).point_classes
    best = sorted((each for each in objects if len(each[0])), key=lambda each: -each[2])
    found = Instances.from_lists([b[0] for b in best], [b[1] for b in best], [b[2] for b in best])
    return replace(found, point_classes=point_classes)


def segment(model: Model, cloud: PointCloud) -> Segmentation:
    """The objects that a person would accept: confident, whole, and one to a point."""
    parts = ((rows, _segment_storey(model, part)) for rows, part in storeys(cloud, model.settings))
    return put_together(parts, len(cloud), model.all_names)


def _segment_storey(model: Model, cloud: PointCloud) -> Segmentation:
    sample, output = run_network(model, cloud)
    return label_points(model, cloud, sample, output, choose_candidates(model, sample, output))


def find_edges(model: Model, cloud: PointCloud) -> Segmentation:
    """Each point's edge probability and no objects, which spares the decoder."""
    parts = ((rows, _storey_edges(model, part)) for rows, part in storeys(cloud, model.settings))
    return put_together(parts, len(cloud), model.all_names)


@torch.inference_mode()
def _storey_edges(model: Model, cloud: PointCloud) -> Segmentation:
    sample = cloud_sample(cloud, model.settings, None, model.device, model.zoom)
    logits = model.network.encode([sample])[0].edge_logits  # [voxels]
    assert logits is not None
    edge = logits.sigmoid()[sample.voxel_of_point].cpu().numpy()
    return replace(Segmentation.empty(len(cloud), model.all_names), edge=edge)


@torch.inference_mode()
def run_network(
    model: Model, cloud: PointCloud, superpoint: np.ndarray | None = None
) -> NetworkRun:
    sample = cloud_sample(cloud, model.settings, superpoint, model.device, model.zoom)
    return sample, model.network([sample], model.settings.inference.mixed_precision)[0]


@torch.inference_mode()
def choose_candidates(model: Model, sample: Sample, output: NetworkOutput) -> Candidates:
    choose = ranked_candidates if output.seeds is None else exclusive_candidates
    return choose(sample, output, model.settings.inference)
