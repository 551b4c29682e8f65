"""Joining the objects that overlapping tiles found into one set for the whole cloud.

Each tile has its own *views* of objects. Two views are one object if they agree where their
windows overlap. A view that agrees with none is believed only if most of it is in its own tile's
core, since otherwise another tile saw that place better.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array

from ease.core.types import BACKGROUND, POINT_VALUES, Segmentation
from ease.geometry.graphs import graph_components
from ease.predict.tiling.store import VoxelStore
from ease.predict.tiling.tiles import Tile
from ease.predict.tiling.voxel_column import VoxelColumn
from ease.predict.tiling.window_model import WindowModel
from ease.predict.window.ground import moved

AGREEMENT = 0.5


@dataclass(frozen=True)
class TileResult:
    found: Segmentation  # of the window's voxels
    cut: np.ndarray  # bool [instances]: whether it may go on beyond the window


@dataclass(frozen=True)
class Stitched:
    store: VoxelStore
    view: VoxelColumn
    values: dict[str, VoxelColumn]  # a Segmentation's other values, from each voxel's own tile
    instance_of_view: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    class_names: tuple[str, ...]

    def label(self, xyz: np.ndarray) -> Segmentation:
        """The result for any of the cloud's points."""
        rows, within = self.store.find(xyz)
        values = {name: column.read(rows) for name, column in self.values.items()}
        if "terrain" in values:
            moved(values["terrain"], self.store.steps_from_means(rows, within))
        instance = self.instance_of_view[self.view.read(rows)]
        found = Segmentation(instance, self.classes, self.scores, self.class_names)
        return found.with_values(values)


@dataclass(frozen=True)
class _Views:
    """View 0 is for voxels in no tile. Each tile's first view stands for its background."""

    tile: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    cut: np.ndarray
    in_core: np.ndarray  # voxels
    in_margin: np.ndarray

    @property
    def is_object(self) -> np.ndarray:
        return self.classes != BACKGROUND


def stitch(
    store: VoxelStore, tiles: list[Tile], load: Callable[[int], TileResult], model: WindowModel
) -> Stitched:
    def windows() -> Iterator[tuple[TileResult, np.ndarray, np.ndarray, np.ndarray]]:
        """For each tile's voxels: their rows, their views, and which are in its core."""
        background = 1
        for index, tile in enumerate(tiles):
            result = load(index)
            core = tile.in_core(store.cells).repeat(store.cells.counts[tile.window])
            view = background + 1 + result.found.instance
            yield result, store.cells.rows(tile.window), view, core
            background += 1 + len(result.cut)

    view_of_voxel = store.new_column("view", np.zeros((), np.int32))
    values: dict[str, VoxelColumn] = {}
    columns = [[np.array([value])] for value in (-1, BACKGROUND, 0.0, False, 0, 0)]
    for index, (result, rows, view, core) in enumerate(windows()):
        found, count = result.found, len(result.cut) + 1
        core_rows = rows[core]
        view_of_voxel.write(core_rows, view[core])
        for name, own in found.point_values.items():
            if name not in values:
                blank = np.full(own.shape[1:], POINT_VALUES[name], own.dtype)
                values[name] = store.new_column(name, blank)
            values[name].write(core_rows, own.compress(core, axis=0))
        sizes = [np.bincount(found.instance[part] + 1, minlength=count) for part in (core, ~core)]
        per_view = (BACKGROUND, found.classes), (0, found.scores), (False, result.cut)
        added = [np.full(count, index), *(np.append(*each) for each in per_view), *sizes]
        for column, value in zip(columns, added, strict=True):
            column.append(value)
    views = _Views(*map(np.concatenate, columns))

    overlaps, total = [np.empty((3, 0), np.int64)], len(views.tile)
    for _, rows, view, core in windows():
        pairs = view[~core].astype(np.int64) * total + view_of_voxel.read(rows[~core])
        pairs, counts = np.unique(pairs, return_counts=True)
        overlaps.append(np.stack([*np.divmod(pairs, total), counts]))
    group = _group_views(views, *np.concatenate(overlaps, axis=1))

    believed = views.is_object & (
        (views.in_core >= views.in_margin) | (np.bincount(group) > 1)[group]
    )
    voxels = np.where(believed, views.in_core, 0)
    for _, rows, view, core in windows():
        # An object also takes those of its voxels that the neighbouring tile left without one.
        spare = np.flatnonzero(believed[view] & ~core)
        spare = spare[~believed[view_of_voxel.read(rows[spare])]]
        view_of_voxel.write(rows[spare], view[spare])
        np.add.at(voxels, view[spare], 1)
    objects = _number_objects(views, group, voxels, model)
    return Stitched(store, view_of_voxel, values, *objects, model.class_names)


def _group_views(
    views: _Views, guest: np.ndarray, host: np.ndarray, count: np.ndarray
) -> np.ndarray:
    """`count` voxels in the `guest` view's margin are in the `host` view's core."""
    total = len(views.tile)
    both_ways = np.append(guest, host), np.append(host, guest)
    shared = coo_array((count, (guest, host)), shape=(total, total)).tocsr()
    # The size of each view where its window overlaps each other tile's.
    in_overlap = coo_array(
        (np.tile(count, 2), (both_ways[0], views.tile[both_ways[1]] + 1)), shape=(total, total)
    ).tocsr()
    pairs = views.is_object[guest] & views.is_object[host]
    a, b, joined = guest[pairs], host[pairs], np.zeros(pairs.sum(), bool)
    if len(a):
        common = count[pairs] + shared[b, a]
        size_a, size_b = in_overlap[a, views.tile[b] + 1], in_overlap[b, views.tile[a] + 1]
        same = common > AGREEMENT * (size_a + size_b - common)
        # A window may hold two wings of a building, but not the part that connects them.
        part = views.cut[a] & (common > AGREEMENT * size_a) & (views.classes[a] == views.classes[b])
        joined = (same | part) & (shared[b, a] > 0)
    return graph_components(total, np.column_stack([a, b])[joined])


def _number_objects(
    views: _Views, group: np.ndarray, voxels: np.ndarray, model: WindowModel
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each view's instance, and each instance's class and score, weighted by the voxels it won."""
    size = np.bincount(group, voxels)
    kept = size >= max(model.min_voxels, 1)
    instance = np.where(kept[group] & (voxels > 0), kept.cumsum()[group] - 1, BACKGROUND)
    used = np.flatnonzero(instance != BACKGROUND)
    votes = np.zeros((kept.sum(), len(model.class_names)))
    np.add.at(votes, (instance[used], views.classes[used]), (voxels * views.scores)[used])
    scores = (votes.sum(axis=1) / size[kept]).clip(0, 1)
    return (
        instance.astype(np.int32),
        votes.argmax(axis=1).astype(np.int32),
        scores.astype(np.float32),
    )
