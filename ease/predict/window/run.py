"""Running a model on one window of finite points that fits in memory."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from ease.core.types import Instances, PointCloud, Segmentation
from ease.geometry.voxels import group_mean, voxelise
from ease.model.file import Model
from ease.model.outputs import NetworkOutput
from ease.model.sample import Sample, cloud_sample
from ease.predict.window.candidates import Candidates
from ease.predict.window.exclusive import exclusive_candidates
from ease.predict.window.ground import settle_points
from ease.predict.window.labels import WindowPrediction, label_points
from ease.predict.window.parts import put_together, storeys
from ease.predict.window.ranked import ranked_candidates
from ease.predict.window.threads import side_by_side
from ease.predict.window.voting import view_matrix, vote
from ease.settings import SeededDecoder

NetworkRun = tuple[Sample, NetworkOutput]

_LEAST_VIEWS = 3  # fewer have no majority
_VOTERS_ALONG_VOXEL = 2  # views see one point in each cell of this fraction of a voxel


def find_instances(
    model: Model,
    cloud: PointCloud,
    superpoint: np.ndarray | None = None,
    watch: Callable[[NetworkRun], None] | None = None,
) -> Instances:
    """Every candidate object, best first, as benchmarks score them. They may overlap.

    `watch` sees the network's run, if the cloud went through it once and in one piece.
    """
    objects: list[tuple[np.ndarray, int, float]] = []
    point_classes = np.empty(len(cloud), np.int32) if model.surface_names else None
    views = 1
    if model.settings.inference.views > 1:
        views = view_count(model, len(voxelise(cloud.xyz, model.voxel_size)))
    for rows, storey in storeys(cloud, model.settings):
        if views > 1:
            predicted = _predict_by_vote(model, storey, views)
        else:
            run = run_network(model, storey, None if superpoint is None else superpoint[rows])
            predicted = _prediction(model, *run)
            if watch and storey is cloud:
                watch(run)
        found = predicted.candidates.on_points(model.settings.inference.min_points)
        objects += zip((rows[points] for points in found), found.classes, found.scores, strict=True)
        if point_classes is not None:
            labelled = label_points(model, storey, predicted)
            point_classes[rows] = settle_points(labelled, storey.xyz, storey.ground).point_classes
    return replace(Instances.best_first(objects), point_classes=point_classes)


def view_count(model: Model, voxels: int) -> int:
    """How many views of a whole cloud of this size vote."""
    rules = model.settings.inference
    views = min(rules.views, rules.view_voxels // max(voxels, 1))
    exclusive = isinstance(model.settings.network.decoder, SeededDecoder)
    return views if exclusive and views >= _LEAST_VIEWS else 1


def segment(model: Model, cloud: PointCloud, views: int = 1) -> Segmentation:
    """The objects that a person would accept: confident, whole, and one to a point."""

    def segment_storey(storey: PointCloud) -> Segmentation:
        if views > 1:
            return label_points(model, storey, _predict_by_vote(model, storey, views))
        return label_points(model, storey, _prediction(model, *run_network(model, storey)))

    parts = ((rows, segment_storey(part)) for rows, part in storeys(cloud, model.settings))
    return put_together(parts, len(cloud), model.all_names)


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
def _prediction(model: Model, sample: Sample, output: NetworkOutput) -> WindowPrediction:
    choose = ranked_candidates if output.seeds is None else exclusive_candidates
    candidates, probs = choose(sample, output, model.settings.inference), None
    if model.surface_names and output.seeds is not None:
        probs = output.seeds.class_logits.float().T.contiguous().softmax(0).T.cpu().numpy()
    return WindowPrediction(candidates, sample.voxel_of_point.cpu().numpy(), probs)


def _predict_by_vote(model: Model, cloud: PointCloud, views: int) -> WindowPrediction:
    cells = voxelise(cloud.xyz, model.voxel_size / _VOTERS_ALONG_VOXEL, cloud.grid_origin)
    voters = replace(cloud.take(cells.first_point), xyz=cells.mean(cloud.xyz))

    def predict(view: int) -> WindowPrediction:
        turned = voters.transformed(view_matrix(view, views)) if view else voters
        if model.settings.inference.colourless_views and view // 2 % 2:  # of both handednesses
            turned = replace(turned, rgb=None)
        return _prediction(model, *run_network(model, turned))

    with side_by_side(predict, range(views), views if model.device.type == "cpu" else 1) as results:
        predicted = list(results)
    found = vote([each.candidates.on_points(0) for each in predicted], len(voters))
    voxel, probs = predicted[0].voxel_of_point, None
    if on_voters := [p.probs[p.voxel_of_point] for p in predicted if p.probs is not None]:
        probs = group_mean(np.mean(on_voters, axis=0), voxel, int(voxel.max()) + 1)
    return WindowPrediction(Candidates(found, cells.of_point), voxel[cells.of_point], probs)
