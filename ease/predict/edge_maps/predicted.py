"""Edges as a model sees them."""

from pathlib import Path

import numpy as np

from ease.core.progress import SILENT, Progress
from ease.core.types import PointCloud
from ease.io import find_frame, open_cloud
from ease.io.reading import cloud_in_frame, up_for_model
from ease.model.file import Model
from ease.predict.edge_maps.output import is_picture, write_edge_field, write_picture
from ease.predict.tiling import grid
from ease.predict.tiling.tiles import plan_tiles
from ease.predict.window.run import edge_probability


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
    cloud = cloud_in_frame(source, find_frame(source, up, units, progress))
    edge = tiled_edge_probability(model, cloud, progress)
    if picture:
        write_picture(out, path.name, cloud.xyz, {"Predicted edges": edge})
    else:
        write_edge_field(source, out, np.arange(len(edge)), edge, up, units, progress)
    return edge


def tiled_edge_probability(
    model: Model, cloud: PointCloud, progress: Progress = SILENT
) -> np.ndarray:
    """For a cloud of any size. Points with no position, and isolated ones, get zero."""
    keys = grid.voxel_keys(grid.in_voxels(cloud.xyz, model.settings.input.voxel_size))
    order = np.argsort(keys)[np.count_nonzero(keys == grid.OUTSIDE) :]
    voxels, points = grid.Cells.of(np.unique(keys[order])), grid.Cells.of(keys[order])
    tiles = plan_tiles(voxels, model.settings.inference.tile_voxels, min_voxels=2)
    edge = np.zeros(len(cloud), np.float32)
    with progress.task("Finding edges", len(tiles)) as task:
        for tile in tiles:
            rows = order[points.rows(tile.window)]
            core = tile.in_core(voxels).repeat(points.counts[tile.window])
            if len(rows) == len(cloud):  # taking rows would lose the mesh
                found = edge_probability(model, cloud)[rows]
            else:
                found = edge_probability(model, cloud.take(rows))
            edge[rows[core]] = found[core]
            task.advance()
    return edge
