"""Segmenting a cloud that is in memory."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.core.types import PointCloud, Segmentation
from ease.geometry.cells import group_by_key
from ease.geometry.summary import CloudSummary
from ease.predict.tiling import grid
from ease.predict.tiling.tiles import Tile
from ease.predict.tiling.window_model import WindowModel
from ease.predict.tiling.workers import segment_tiles
from ease.predict.window.parts import put_together

DIRECT_POINTS = 4_000_000  # more than this reach the model as one point for each voxel
PIECE_POINTS = 1_000_000
CROWDED = 0.7  # the share of a fixed number of queries above which objects are being missed
MOST_RETRIES = 4
LEAST_TO_REFUSE = 10_000  # fewer points than this over such distances are simply no objects


def check_reach(summary: CloudSummary, model: WindowModel, name: str) -> None:
    """Stray points out of the grid's reach get no object, but the cloud itself has to fit."""
    reach = grid.REACH * model.voxel_size
    if summary.count >= LEAST_TO_REFUSE and (summary.high - summary.anchor > reach).any():
        raise EaseError(
            f"{name} spans {summary.size.max() / 1000:,.1f} km, but this model reaches "
            f"{reach[0] / 1000:,.0f} km across and {reach[2] / 1000:,.1f} km up; "
            "check --units and --up, or split the file."
        )


def segment_directly(cloud: PointCloud, model: WindowModel) -> Segmentation | None:
    """The quick way, with the points themselves. None if the cloud needs overlapping tiles."""
    if len(cloud) > DIRECT_POINTS:
        return None
    keys = grid.voxel_keys(cloud.xyz, model.voxel_size)
    placed = keys[keys != grid.OUTSIDE]
    cells = grid.Cells.of(placed[group_by_key(placed).first_row])
    tiles = model.plan(cells)
    if not all(tile.in_core(cells).all() for tile in tiles):
        return None

    def inside(tile: Tile) -> np.ndarray:
        if len(tile.window) == len(cells.keys):
            return keys != grid.OUTSIDE
        return np.isin(grid.cell_keys(keys), cells.keys[tile.window])

    rows = [np.flatnonzero(inside(tile)) for tile in tiles]
    found: dict[int, Segmentation] = {}
    model = model.for_cloud(int(cells.counts.sum()))
    segment_tiles(range(len(tiles)), lambda i: _part(cloud, rows[i]), model, found.__setitem__)
    return put_together(((rows[i], found[i]) for i in sorted(found)), len(cloud), model.class_names)


def _part(cloud: PointCloud, rows: np.ndarray) -> PointCloud:
    if len(rows) == len(cloud):
        return cloud
    part = cloud.take(rows)
    if cloud.faces is None:
        return part
    inside = np.zeros(len(cloud), bool)
    inside[rows] = True
    renumbered = inside.cumsum(dtype=np.int32) - 1
    faces = renumbered[cloud.faces[inside[cloud.faces].all(axis=1)]]
    return replace(part, faces=faces if len(faces) else None)


def segment_cloud(
    cloud: PointCloud, model: WindowModel, progress: Progress = SILENT
) -> Segmentation:
    if (result := segment_directly(cloud, model)) is not None:
        return result
    from ease.predict.tiling.tiled import segment_tiled

    starts = range(0, len(cloud), PIECE_POINTS)
    pieces = (cloud.take(np.arange(s, min(s + PIECE_POINTS, len(cloud)))) for s in starts)
    with (
        TemporaryDirectory(prefix="ease-") as folder,
        segment_tiled(pieces, model, Path(folder) / "tiles", progress=progress) as stitched,
    ):
        assert stitched is not None
        parts = [stitched.label(cloud.xyz[start : start + PIECE_POINTS]) for start in starts]
    fields = "instance", *parts[0].point_values
    return parts[0].with_values(
        {name: np.concatenate([getattr(part, name) for part in parts]) for name in fields}
    )


def uncapped(model: WindowModel, retries: int = MOST_RETRIES) -> WindowModel:
    """The same model, which cuts a window into smaller tiles when it runs out of queries."""
    if model.max_objects is None or not retries:
        return model
    return replace(model, segment=partial(_segment_crowd, model, retries), max_objects=None)


def _segment_crowd(model: WindowModel, retries: int, cloud: PointCloud) -> Segmentation:
    found = model.segment(cloud)
    if model.max_objects is None or len(found.scores) < CROWDED * model.max_objects:
        return found
    voxels = len(np.unique(grid.voxel_keys(cloud.xyz, model.voxel_size)))
    smaller = replace(model, tile_voxels=voxels // 2, concurrent=False)
    return segment_cloud(cloud, uncapped(smaller, retries - 1))
