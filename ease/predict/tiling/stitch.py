"""Joining the objects that overlapping tiles found into one set for the whole cloud.

Each tile has its own *views* of objects. Two views are one object if they agree where their
windows overlap. A view that agrees with none is believed only if most of it is in its own tile's
core, since otherwise another tile saw that place better.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ease.core.types import BACKGROUND, Segmentation
from ease.predict.tiling import grid
from ease.predict.tiling.store import VoxelStore
from ease.predict.tiling.tiles import Tile
from ease.predict.tiling.window_model import WindowModel

AGREEMENT = 0.5


@dataclass(frozen=True)
class TileResult:
    instance: np.ndarray  # int32 [voxels of the window]
    classes: np.ndarray  # [instances]
    scores: np.ndarray  # [instances]
    cut: np.ndarray  # bool [instances]: whether it may go on beyond the window


@dataclass(frozen=True)
class Stitched:
    store: VoxelStore
    instance_of_view: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    class_names: tuple[str, ...]

    def label(self, xyz: np.ndarray) -> Segmentation:
        """The objects of any of the cloud's points."""
        instance = np.full(len(xyz), BACKGROUND, np.int32)
        if len(self.scores):
            keys = grid.voxel_keys(grid.in_voxels(xyz, self.store.voxel_size))
            order = np.argsort(keys)[np.count_nonzero(keys == grid.OUTSIDE) :]
            rows = np.searchsorted(self.store.keys(), keys[order])
            instance[order] = self.instance_of_view[_view_of_voxel(self.store)[rows]]
        return Segmentation(instance, self.classes, self.scores, self.class_names)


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


def _views_path(store: VoxelStore) -> Path:
    return store.folder / "views"


def _view_of_voxel(store: VoxelStore) -> np.ndarray:
    return np.memmap(_views_path(store), np.int32, "r+")


def stitch(
    store: VoxelStore, tiles: list[Tile], load: Callable[[int], TileResult], model: WindowModel
) -> Stitched:
    def windows() -> Iterator[tuple[TileResult, np.ndarray, np.ndarray, np.ndarray]]:
        """For each tile's voxels: their rows, their views, and which are in its core."""
        background = 1
        for index, tile in enumerate(tiles):
            result = load(index)
            core = tile.in_core(store.cells).repeat(store.cells.counts[tile.window])
            yield result, store.cells.rows(tile.window), background + 1 + result.instance, core
            background += 1 + len(result.scores)

    # Written out in full, because a full disk under a memory map would kill the process.
    with _views_path(store).open("wb") as stream:
        for start in range(0, len(store), 1 << 22):
            stream.write(bytes(4 * min(1 << 22, len(store) - start)))

    columns = [[np.array([value])] for value in (-1, BACKGROUND, 0.0, False, 0, 0)]
    for index, (result, rows, view, core) in enumerate(windows()):
        _view_of_voxel(store)[rows[core]] = view[core]
        count = len(result.scores) + 1
        sizes = [np.bincount(result.instance[part] + 1, minlength=count) for part in (core, ~core)]
        traits = (BACKGROUND, result.classes), (0, result.scores), (False, result.cut)
        values = [np.full(count, index), *(np.append(*trait) for trait in traits), *sizes]
        for column, value in zip(columns, values, strict=True):
            column.append(value)
    views = _Views(*map(np.concatenate, columns))

    overlaps = [np.empty((3, 0), np.int64)]
    for _, rows, view, core in windows():
        pairs = view[~core].astype(np.int64) << 32 | _view_of_voxel(store)[rows[~core]]
        pairs, counts = np.unique(pairs, return_counts=True)
        overlaps.append(np.stack([pairs >> 32, pairs & 0xFFFFFFFF, counts]))
    group = _group_views(views, *np.concatenate(overlaps, axis=1))

    believed = views.is_object & (
        (views.in_core >= views.in_margin) | (np.bincount(group) > 1)[group]
    )
    voxels = np.where(believed, views.in_core, 0)
    for _, rows, view, core in windows():
        # An object also takes those of its voxels that the neighbouring tile left without one.
        spare = np.flatnonzero(believed[view] & ~core)
        spare = spare[~believed[_view_of_voxel(store)[rows[spare]]]]
        _view_of_voxel(store)[rows[spare]] = view[spare]
        np.add.at(voxels, view[spare], 1)
    return Stitched(store, *_number_objects(views, group, voxels, model), model.class_names)


def _group_views(
    views: _Views, guest: np.ndarray, host: np.ndarray, count: np.ndarray
) -> np.ndarray:
    """`count` voxels in the `guest` view's margin are in the `host` view's core."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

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
    links = coo_array((joined[joined], (a[joined], b[joined])), shape=(total, total))
    return connected_components(links, directed=False)[1]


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
