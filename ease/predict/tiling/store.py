"""A cloud of any size as sorted voxels on disk, from which any window can be read."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from ease.core.types import PointCloud
from ease.geometry.cells import group_by_key
from ease.geometry.normals import unit
from ease.geometry.runs import run_starts
from ease.geometry.voxels import group_mean
from ease.predict.tiling import grid
from ease.predict.tiling.grid import CELL_VOXELS, Cells
from ease.predict.tiling.tiles import Tile
from ease.predict.tiling.voxel_column import VoxelColumn

MERGE_VOXELS = 2_000_000  # merged at a time
_KEY_STEP = 4096  # one key in this many is remembered, to divide the merging evenly


class _Packing(NamedTuple):
    """How a field becomes bytes."""

    width: int
    scale: float
    zero: float = 0


_PACKING = {
    "rgb": _Packing(3, 1),
    "normals": _Packing(3, 127, 128),
    "early_echo": _Packing(1, 255),
    "ground": _Packing(1, 255),
}
_LOWEST = 3  # the byte after the mean position
_PLACE_STEPS = 256  # along a voxel's side
_MOST_IN_A_BYTE = 255


@dataclass(frozen=True)
class VoxelStore:
    """Each voxel has a key, and bytes for its points' mean position, lowest z and other means."""

    folder: Path
    voxel_size: float
    cells: Cells
    fields: tuple[str, ...]  # of a PointCloud
    checksum: int

    def __len__(self) -> int:
        return int(self.cells.counts.sum())

    def keys(self) -> np.ndarray:
        # Mapped anew for each use, so that the pages touched do not pile up in memory.
        return np.memmap(self.folder / "keys", np.int64, "r")

    def find(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The voxel of each of the cloud's points, or OUTSIDE, and its place in that voxel."""
        keys, within = grid.locate(xyz, self.voxel_size)
        voxels = np.asarray(self.keys()) if len(self) else keys[:0]  # an empty file has no map
        return self.cells.find(voxels, keys), within

    def new_column(self, name: str, blank: np.ndarray) -> VoxelColumn:
        return VoxelColumn(self.folder / f"column-{name}", len(self), blank)

    def coords(self, tile: Tile) -> np.ndarray:
        """int32 [3, voxels]: where the window's voxels are on the grid."""
        corners = (self.cells.coords[tile.window].T * CELL_VOXELS).astype(np.int32)
        in_cell = grid.voxel_in_cell(self.keys()[self.cells.rows(tile.window)])
        return corners.repeat(self.cells.counts[tile.window], axis=1) + in_cell

    def window(self, tile: Tile) -> PointCloud:
        """A point for each voxel, measured from a corner of the grid."""
        values = self._values(self.cells.rows(tile.window))
        corner = self.cells.coords[tile.window].min(axis=0) * CELL_VOXELS
        places = (self.coords(tile) - corner[:, None].astype(np.int32)).astype(np.float32)
        places += (np.ascontiguousarray(values.T[:3]) + np.float32(0.5)) / _PLACE_STEPS
        step = np.float32(self.voxel_size / _PLACE_STEPS)
        fields: dict[str, Any] = {}
        start = _LOWEST + 1
        for name in self.fields:
            width, scale, zero = _PACKING[name]
            packed = values[:, start] if width == 1 else values[:, start : start + width]
            fields[name] = packed.copy() if scale == 1 else (packed - np.float32(zero)) / scale
            start += width
        if "normals" in fields:
            fields["normals"] = unit(fields["normals"]) if fields["normals"].any() else None
        return PointCloud(
            np.stack(list(places * np.float32(self.voxel_size)), axis=1),
            origin=(corner - grid.REACH) * self.voxel_size,
            depth=(values[:, 2] - values[:, _LOWEST].astype(np.float32)) * step,
            grid_origin=np.zeros(3),
            **fields,
        )

    def steps_from_means(self, rows: np.ndarray, within: np.ndarray) -> np.ndarray:
        """[points, 3]: metres from the mean of its voxel to each point that `find` was given."""
        return _steps(self._values(rows), within, np.float32(self.voxel_size))

    def _values(self, rows: np.ndarray) -> np.ndarray:
        stored = np.memmap(self.folder / "values", np.uint8, "r").reshape(len(self), -1)
        return np.asarray(stored.take(rows, axis=0))


def build_store(pieces: Iterable[PointCloud], voxel_size: float, folder: Path) -> VoxelStore:
    """An external merge sort: each piece becomes a sorted run of voxels, then the runs merge."""
    folder.mkdir(parents=True)
    runs: list[_SortedRun] = []
    marks, fields = [np.empty(0, np.int64)], tuple[str, ...]()
    for piece in pieces:
        fields = tuple(name for name in _PACKING if getattr(piece, name) is not None)
        keys, values = _piece_voxels(piece, fields, voxel_size)
        if len(keys):
            runs.append(_SortedRun(folder / f"run{len(runs)}", values.shape[1]))
            runs[-1].write(keys, values)
            marks.append(keys[_KEY_STEP::_KEY_STEP].copy())
    parts, checksum = [Cells.of(np.empty(0, np.int64))], 0
    with (folder / "keys").open("wb") as key_file, (folder / "values").open("wb") as value_file:
        for keys, values in _merge(runs, np.concatenate(marks)):
            key_file.write(keys.data)
            value_file.write(values.data)
            checksum = zlib.crc32(values.data, zlib.crc32(keys.data, checksum))
            parts.append(Cells.of(keys))
    for run in runs:
        run.path.unlink()
    cells = Cells(
        np.concatenate([p.keys for p in parts]), np.concatenate([p.counts for p in parts])
    )
    return VoxelStore(folder, voxel_size, cells, fields, checksum)


def _piece_voxels(
    piece: PointCloud, fields: tuple[str, ...], voxel_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted keys, and for each the mean values followed by the number of points."""
    keys, within = grid.locate(piece.xyz, voxel_size)
    inside = np.flatnonzero(keys != grid.OUTSIDE)
    voxels = group_by_key(keys.take(inside))
    others = [np.empty((len(keys), 0), np.float32)]
    for name in fields:
        width, scale, zero = _PACKING[name]
        others.append(getattr(piece, name).reshape(-1, width) * np.float32(scale) + zero)
    order, bounds = inside.take(voxels.order), np.append(voxels.starts, len(inside))
    values = _packed(order, bounds, within, np.concatenate(others, axis=1, dtype=np.float32))
    return keys.take(order.take(voxels.starts)), values


@njit(cache=True, nogil=True)
def _packed(
    order: np.ndarray, bounds: np.ndarray, within: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Each voxel's bytes. Its points are those of `order` between two `bounds`."""
    width = others.shape[1]
    values = np.empty((len(bounds) - 1, _LOWEST + width + 2), np.uint8)
    for voxel in range(len(values)):
        start, end = bounds[voxel], bounds[voxel + 1]
        x = y = z = 0.0
        lowest, share = 1.0, 1 / (end - start)
        for entry in range(start, end):
            row = np.uint64(order[entry])
            x, y, z = x + within[row, 0], y + within[row, 1], z + within[row, 2]
            lowest = min(lowest, within[row, 2])
        for column, place in enumerate((x * share, y * share, z * share, lowest)):
            values[voxel, column] = min(int(place * _PLACE_STEPS), _MOST_IN_A_BYTE)
        for column in range(width):
            total = 0.0
            for entry in range(start, end):
                total += others[np.uint64(order[entry]), column]
            mean = min(max(total * share, 0), _MOST_IN_A_BYTE)
            values[voxel, _LOWEST + 1 + column] = int(mean + 0.5)
        values[voxel, -1] = min(end - start, _MOST_IN_A_BYTE)
    return values


@njit(cache=True, nogil=True)
def _steps(values: np.ndarray, within: np.ndarray, voxel_size: np.float32) -> np.ndarray:
    steps = np.empty_like(within)
    for row in range(len(within)):
        for axis in range(3):
            mean = (values[row, axis] + np.float32(0.5)) * np.float32(1 / _PLACE_STEPS)
            steps[row, axis] = (within[row, axis] - mean) * voxel_size
    return steps


def _to_bytes(values: np.ndarray) -> np.ndarray:
    return (values.clip(0, _MOST_IN_A_BYTE) + np.float32(0.5)).astype(np.uint8)


@dataclass(frozen=True)
class _SortedRun:
    path: Path
    width: int

    def write(self, keys: np.ndarray, values: np.ndarray) -> None:
        with self.path.open("wb") as stream:
            stream.write(keys.data)
            stream.write(np.ascontiguousarray(values).data)

    def between(self, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
        content = np.asarray(np.memmap(self.path, np.uint8, "r"))
        split = len(content) // (8 + self.width) * 8
        keys, values = content[:split].view(np.int64), content[split:].reshape(-1, self.width)
        rows = slice(*np.searchsorted(keys, [low, high]))
        return keys[rows].copy(), values[rows].copy()


def _merge(runs: list[_SortedRun], marks: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    step = max(1, MERGE_VOXELS // _KEY_STEP)
    borders = np.sort(marks)[step::step] & -(CELL_VOXELS**3)  # never inside a cell
    for low, high in pairwise([0, *borders, np.iinfo(np.int64).max] if runs else []):
        keys, values = map(
            np.concatenate, zip(*(run.between(low, high) for run in runs), strict=True)
        )
        if not len(keys):
            continue
        order = np.argsort(keys, kind="stable")  # quick on sorted runs
        keys, values = keys[order], values.take(order, axis=0)
        starts = run_starts(keys)
        merged = values.take(starts, axis=0)
        sizes = np.diff(starts, append=len(keys))
        if (shared := sizes > 1).any():
            parts = values[shared.repeat(sizes)].astype(np.float32)
            parts[:, :-1] *= parts[:, -1:]
            voxel = np.arange(shared.sum()).repeat(sizes[shared])
            sums = group_mean(parts, voxel, shared.sum())
            merged[shared] = _to_bytes(sums / sums[:, -1:])
            merged[:, _LOWEST] = np.minimum.reduceat(values[:, _LOWEST], starts)
        yield keys[starts], np.ascontiguousarray(merged[:, :-1])
