"""Cutting a cloud into overlapping tiles that each fit in one window."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ease.predict.tiling.grid import Cells

MARGIN = 1  # cells by which a window exceeds its tile on each side
GAP = 16  # empty cells that separate unrelated parts
WIDEST = 128  # cells; float32 then still resolves a position inside a voxel
LEAST_IN_A_CELL = 3  # voxels; anything thinner all over is scattered noise
_UNBOUNDED = 1 << 24


@dataclass(frozen=True)
class Tile:
    """A box of cells, its core, which no other tile's core overlaps."""

    low: np.ndarray
    high: np.ndarray  # exclusive
    window: np.ndarray  # the occupied cells in the core and in the margin around it

    def in_core(self, cells: Cells) -> np.ndarray:
        coords = cells.coords[self.window]
        return ((coords >= self.low) & (coords < self.high)).all(axis=1)


def plan_tiles(
    cells: Cells, tile_voxels: int, min_voxels: int, one_layer: bool = False
) -> list[Tile]:
    """Tiles covering every cell, except for parts too small or thin to hold an object.

    With `one_layer`, whatever floats far over or under the rest, such as a cloud, is left out too.
    """
    tiles = []
    waiting = [Tile(np.full(3, -_UNBOUNDED), np.full(3, _UNBOUNDED), np.arange(len(cells.keys)))]
    while waiting:
        tile = waiting.pop()
        counts, core = cells.counts[tile.window], tile.in_core(cells)
        if not core.any() or counts.sum() < min_voxels:
            continue
        if counts.max() < min(min_voxels, LEAST_IN_A_CELL):
            continue
        parts = _split_at_gaps(tile, cells, min_voxels, one_layer)
        if parts := parts or _split_to_fit(tile, cells, core, tile_voxels):
            waiting += reversed(parts)
        else:
            tiles.append(tile)
    return tiles


def _split_at_gaps(tile: Tile, cells: Cells, min_voxels: int, one_layer: bool) -> list[Tile]:
    """At wide gaps, and at any gap with only stray points beyond it."""
    for axis, along in enumerate(cells.coords[tile.window].T):
        order = np.argsort(along, kind="stable")
        steps, before = np.diff(along[order]), cells.counts[tile.window[order]].cumsum()
        strays = np.minimum(before, before[-1] - before)[:-1] < min_voxels
        if len(gaps := np.flatnonzero(steps > np.where(strays, 1, GAP))):
            parts = np.split(tile.window[order], gaps + 1)
            if one_layer and axis == 2:
                parts = _without_floating(parts, cells)
            return [replace(tile, window=np.sort(part)) for part in parts]
    return []


def _without_floating(layers: list[np.ndarray], cells: Cells) -> list[np.ndarray]:
    """Without those that lie mostly over or under the largest."""
    largest = max(layers, key=lambda layer: cells.counts[layer].sum())
    ground = _columns(cells.coords[largest])
    return [
        layer
        for layer in layers
        if layer is largest or np.isin(_columns(cells.coords[layer]), ground).mean() < 0.5
    ]


def _columns(coords: np.ndarray) -> np.ndarray:
    """One number for each x and y."""
    return coords[:, 0] * _UNBOUNDED + coords[:, 1]


def _split_to_fit(tile: Tile, cells: Cells, core: np.ndarray, tile_voxels: int) -> list[Tile]:
    coords, counts = cells.coords[tile.window], cells.counts[tile.window]
    spans = np.ptp(coords[core], axis=0) + 1
    # Objects stand on the ground, so only towers are cut across.
    axis = int(np.argmax(spans / [1, 1, 4]))
    if (counts.sum() <= tile_voxels and spans.max() <= WIDEST) or spans[axis] <= 2 * MARGIN:
        return []
    pieces = _tiles_needed(coords[core], counts[core].sum(), tile_voxels)
    first = coords[core, axis].min()
    before = np.bincount(coords[core, axis] - first, counts[core]).cumsum()
    cut = first + 1 + np.abs(before[:-1] - before[-1] * (pieces // 2) / pieces).argmin()
    on_axis, along = np.arange(3) == axis, coords[:, axis]
    return [
        Tile(tile.low, np.where(on_axis, cut, tile.high), tile.window[along < cut + MARGIN]),
        Tile(np.where(on_axis, cut, tile.low), tile.high, tile.window[along >= cut - MARGIN]),
    ]


def _tiles_needed(coords: np.ndarray, voxels: int, tile_voxels: int) -> int:
    """An estimate, so that windows come out nearly full and little is segmented twice."""
    columns = len(np.unique(_columns(coords)))
    side = math.sqrt(0.9 * tile_voxels * columns / voxels) - 2 * MARGIN
    return max(2, math.ceil(columns / max(side, 1) ** 2))
