"""The Python interface to a trained model."""

import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from ease.core.errors import EaseError
from ease.core.types import PointCloud, Segmentation
from ease.geometry.summary import CloudSummary, summarise_cloud
from ease.model.file import Model, load_model
from ease.predict.tiling.in_memory import check_reach, segment_cloud, uncapped
from ease.predict.tiling.window_model import WindowModel
from ease.predict.window import run as inference
from ease.predict.window.ground import settle_points
from ease.settings import SeededDecoder, SuperpointDecoder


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

    def predict(self, cloud: PointCloud) -> Segmentation:
        """At most one object for each point of a cloud in metres with Z up."""
        _check_arrays(cloud)
        summary = summarise_cloud(cloud.xyz.astype(np.float64))
        windows = self.windows(summary)
        check_reach(summary, windows, "The cloud")
        with np.errstate(over="ignore"):
            xyz = (cloud.xyz - summary.anchor).astype(np.float32)
        cloud = replace(cloud, xyz=xyz)
        return settle_points(segment_cloud(cloud, windows), xyz, cloud.ground)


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
    )


def _check_arrays(cloud: PointCloud) -> None:
    if cloud.xyz.shape[1:] != (3,):
        raise EaseError(f"xyz has the shape {cloud.xyz.shape}; it must be [points, 3].")
    if cloud.rgb is not None and (
        cloud.rgb.shape != cloud.xyz.shape or cloud.rgb.dtype != np.uint8
    ):
        raise EaseError("rgb must be uint8 [points, 3], from 0 to 255, or None.")
    if cloud.normals is not None and cloud.normals.shape != cloud.xyz.shape:
        raise EaseError("normals must be [points, 3], or None.")
