"""The Python interface to a trained model."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from ease.core.types import PointCloud, Segmentation
from ease.geometry.alignment import Alignment, align_room
from ease.geometry.meshes import filled_cloud, is_coarse
from ease.geometry.summary import CloudSummary, summarise_cloud
from ease.io.placement import up_for_model
from ease.io.reading import place_any
from ease.model.file import Model, load_model
from ease.predict.tiling.in_memory import check_reach, segment_cloud, uncapped
from ease.predict.tiling.window_model import WindowModel
from ease.predict.window import run as inference
from ease.predict.window.ground import settle_points
from ease.settings import SeededDecoder, Settings, SuperpointDecoder

_LARGEST_ROOM_VOXEL = 0.1  # metres; a model with larger voxels is for landscapes


class Segmenter:
    """Finds the objects in clouds of any size."""

    def __init__(self, model: Model) -> None:
        self.model, self.class_names = model, model.all_names

    @classmethod
    def load(cls, name_or_path: str | Path, device: str = "auto") -> Self:
        """A model file, or the embedded `indoor` or `aerial`."""
        return cls(load_model(name_or_path, device))

    def windows(self, summary: CloudSummary) -> WindowModel:
        """The model as it goes through one cloud."""
        return uncapped(window_model(self.model.fitted_to(summary)))

    def predict(
        self,
        cloud: PointCloud | np.ndarray | str | PathLike[str],
        up: str | Sequence[float] | np.ndarray = "auto",
        units: str | None = None,
    ) -> Segmentation:
        """At most one object for each point of a cloud, an [n, 3] array or a file.

        `up` and `units` are as in `ease predict`. What `read_cloud` gave is not guessed at again.
        """
        up = up if isinstance(up, str) else ",".join(map(str, up))
        cloud, summary = place_any(
            cloud, up_for_model(up, self.model.settings.input.upright), units
        )
        windows = self.windows(summary)
        check_reach(summary, windows, "The cloud")
        found = segment_cloud(model_view(cloud, self.model.settings, windows), windows)
        return settle_points(on_vertices(found, len(cloud)), cloud.xyz, cloud.ground)


def alignment_for(settings: Settings, xyz: np.ndarray) -> Alignment | None:
    """Rooms are aligned, except for the paper's models, which are run as they were published."""
    for_rooms = settings.input.upright and settings.input.voxel_size <= _LARGEST_ROOM_VOXEL
    is_ours = isinstance(settings.network.decoder, SeededDecoder)
    return align_room(summarise_cloud(xyz)) if for_rooms and is_ours else None


def with_surfaces(cloud: PointCloud, windows: WindowModel) -> PointCloud:
    """Followed by points on any large faces. A model that reads meshes gets a fine one as it is."""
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
