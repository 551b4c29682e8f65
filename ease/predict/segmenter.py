"""The Python interface to a trained model."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import torch

from ease.core.errors import EaseError
from ease.core.types import Instances, PointCloud, Segmentation
from ease.geometry.alignment import Alignment, align_room
from ease.geometry.frame import Up, up_text
from ease.geometry.meshes import LEAST_FACES, filled_cloud, is_coarse
from ease.geometry.summary import CloudSummary, summarise_cloud
from ease.io.placed import PlacedCloud, place_cloud
from ease.io.result import SegmentedCloud
from ease.model.file import Model, load_model
from ease.model.sample import cloud_sample
from ease.predict.tiling.in_memory import check_reach, segment_cloud, uncapped
from ease.predict.tiling.window_model import WindowModel
from ease.predict.window import run as inference
from ease.predict.window.ground import settle_points
from ease.settings import SeededDecoder, Settings, SuperpointDecoder

_LARGEST_ROOM_VOXEL = 0.1  # metres; a model with larger voxels is for landscapes

Cloud = PointCloud | np.ndarray | str | PathLike[str]


class Segmenter:
    """Finds the objects in clouds of any size."""

    def __init__(self, model: Model) -> None:
        self.model, self.class_names = model, model.all_names

    @classmethod
    def load(
        cls, name_or_path: str | Path, device: str = "auto", assignments: Sequence[str] = ()
    ) -> Self:
        """A model file, or the embedded `indoor` or `aerial`. `assignments` are as in `--set`."""
        return cls(load_model(name_or_path, device, assignments))

    def windows(self, summary: CloudSummary) -> WindowModel:
        """The model as it goes through one cloud."""
        return uncapped(window_model(self.model.fitted_to(summary)))

    def predict(self, cloud: Cloud, up: Up = "auto", units: str | None = None) -> SegmentedCloud:
        """At most one object for each point of a cloud, an [n, 3] array or a file.

        `up` and `units` are as in `ease predict`. What `read_cloud` gave is not guessed at again.
        """
        placed = self._place(cloud, up, units)
        cloud, summary = placed.cloud, placed.placement.summary
        windows = self.windows(summary)
        check_reach(summary, windows, "The cloud")
        found = segment_cloud(model_view(cloud, self.model.settings, windows), windows)
        found = settle_points(on_vertices(found, len(cloud)), cloud.xyz, cloud.ground, placed.noise)
        frame, surfaces = placed.placement.frame, len(self.model.surface_names)
        return SegmentedCloud(**vars(found), source=placed.source, frame=frame, surfaces=surfaces)

    def candidates(self, cloud: Cloud, up: Up = "auto", units: str | None = None) -> Instances:
        """Every mask with its class and score, best first. They may overlap. Nothing is tiled."""
        model, seen, rows, count = self._one_window(cloud, up, units)
        found = inference.find_instances(model, seen) if len(seen) else Instances.best_first([])
        members = (rows[points] for points in found)
        own = (points[points < count] for points in members)
        return Instances.best_first(zip(own, found.classes, found.scores, strict=True))

    @torch.inference_mode()
    def features(self, cloud: Cloud, up: Up = "auto", units: str | None = None) -> np.ndarray:
        """float32 [points, width]: the backbone's output for each one's voxel. Nothing is tiled."""
        model, seen, rows, count = self._one_window(cloud, up, units)
        if not len(seen):
            raise EaseError("The cloud has no point with finite coordinates.")
        sample = cloud_sample(seen, model.settings, None, model.device, model.zoom)
        of_voxel = model.network.encode([sample])[0].levels[0].float().cpu().numpy()
        features = np.full((count, of_voxel.shape[1]), np.nan, np.float32)
        features[rows[rows < count]] = of_voxel[sample.voxel_of_point.cpu().numpy()[rows < count]]
        return features

    def _place(self, cloud: Cloud, up: Up, units: str | None) -> PlacedCloud:
        return place_cloud(cloud, up_text(up), units, self.model.settings.input.upright)

    def _one_window(
        self, cloud: Cloud, up: Up, units: str | None
    ) -> tuple[Model, PointCloud, np.ndarray, int]:
        """The fitted model, the points that it sees, their rows, and the number of given rows."""
        placed = self._place(cloud, up, units)
        summary = placed.placement.summary
        model = self.model.fitted_to(summary)
        seen = model_view(placed.cloud, model.settings, window_model(model))
        rows = np.flatnonzero(np.isfinite(seen.xyz).all(axis=1))
        return model, seen if len(rows) == len(seen) else seen.take(rows), rows, len(placed.cloud)


def alignment_for(settings: Settings, xyz: np.ndarray) -> Alignment | None:
    """Rooms are aligned, except for the paper's models, which are run as they were published."""
    for_rooms = settings.input.upright and settings.input.voxel_size <= _LARGEST_ROOM_VOXEL
    is_ours = isinstance(settings.network.decoder, SeededDecoder)
    return align_room(summarise_cloud(xyz)) if for_rooms and is_ours else None


def with_surfaces(cloud: PointCloud, windows: WindowModel) -> PointCloud:
    """Followed by points on any large faces. A model that reads meshes gets a fine one as it is."""
    if cloud.faces is None or len(cloud.faces) < LEAST_FACES:
        return cloud
    if windows.uses_mesh and not is_coarse(cloud, windows.voxel_size):
        return cloud
    return filled_cloud(cloud, windows.voxel_size)


def model_view(cloud: PointCloud, settings: Settings, windows: WindowModel) -> PointCloud:
    """An upright cloud as the model sees it, which starts with the same rows."""
    cloud = with_surfaces(cloud, windows)
    alignment = alignment_for(settings, cloud.xyz)
    return cloud if alignment is None else alignment.apply(cloud)


def on_vertices(found: Segmentation, vertices: int) -> Segmentation:
    """The result for a cloud's own rows, without the objects that lie wholly between them."""
    if len(found.instance) == vertices:
        return found
    found = found.take(slice(vertices))
    kept = np.bincount(found.instance + 1, minlength=len(found.scores) + 1)[1:] > 0
    instance = np.append(kept.cumsum() - 1, -1).astype(np.int32)[found.instance]
    return replace(found, instance=instance, classes=found.classes[kept], scores=found.scores[kept])


def window_model(model: Model) -> WindowModel:
    settings, decoder = model.settings, model.settings.network.decoder
    checksum = zlib.crc32(repr((settings, model.all_names, model.zoom)).encode())
    for weights in model.network.state_dict().values():
        checksum = zlib.crc32(weights.cpu().numpy().tobytes(), checksum)
    return WindowModel(
        partial(inference.segment, model),
        model.all_names,
        model.voxel_size,
        settings.inference.tile_voxels,
        settings.inference.min_voxels,
        None
        if isinstance(decoder, SeededDecoder)
        else min(decoder.queries, settings.inference.top),
        settings.input.upright,
        "normal" in settings.input.features or isinstance(decoder, SuperpointDecoder),
        model.device.type == "cpu",
        checksum,
        partial(_in_views, model) if settings.inference.views > 1 else None,
    )


def _in_views(model: Model, voxels: int) -> Callable[[PointCloud], Segmentation]:
    return partial(inference.segment, model, views=inference.view_count(model, voxels))
