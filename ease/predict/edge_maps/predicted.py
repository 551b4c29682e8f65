"""Edges as a model sees them."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.core.types import PointCloud
from ease.geometry.summary import summarise_cloud
from ease.io import find_frame, open_cloud
from ease.io.placement import up_for_model
from ease.io.reading import cloud_in_frame
from ease.model.file import Model
from ease.predict.edge_maps.output import is_picture, write_edge_field, write_picture
from ease.predict.segmenter import window_model, with_surfaces
from ease.predict.tiling.in_memory import segment_cloud
from ease.predict.window.run import find_edges


def write_predicted_edges(
    path: Path,
    out: Path,
    model: Model,
    up: str = "auto",
    units: str | None = None,
    progress: Progress = SILENT,
) -> np.ndarray:
    """Write a copy with each point's edge probability, or a picture of it, and return it."""
    picture, source = is_picture(out), open_cloud(path)
    up = up_for_model(up, model.settings.input.upright)
    frame = find_frame(source, up, units, progress)
    cloud = cloud_in_frame(source, frame)
    edge = tiled_edge_probability(model, cloud, progress)
    if picture:
        write_picture(out, path.name, cloud.xyz, {"Predicted edges": edge})
    else:
        write_edge_field(source, out, np.arange(len(edge)), edge, frame.up, frame.units, progress)
    return edge


def tiled_edge_probability(
    model: Model, cloud: PointCloud, progress: Progress = SILENT
) -> np.ndarray:
    """For a cloud of any size. Points with no position, and isolated ones, get zero."""
    if not model.settings.network.edge_head:
        raise EaseError("This model has no edge head; use one trained with network.edge_head=true.")
    model = model.fitted_to(summarise_cloud(cloud.xyz))
    windows = replace(
        window_model(model), segment=partial(find_edges, model), min_voxels=2, segment_for=None
    )
    edge = segment_cloud(with_surfaces(cloud, windows), windows, progress).edge
    return np.zeros(len(cloud), np.float32) if edge is None else edge[: len(cloud)]
