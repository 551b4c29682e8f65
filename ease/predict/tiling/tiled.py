"""Segmenting a streamed cloud tile by tile, shared among processes and resumable."""

import os
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from ease.core.devices import ALONE, Ranks
from ease.core.errors import EaseError
from ease.core.files import write_bytes
from ease.core.progress import SILENT, Progress
from ease.core.types import BACKGROUND, PointCloud, Segmentation
from ease.predict.tiling.grid import CELL_VOXELS, Cells
from ease.predict.tiling.stitch import Stitched, TileResult, stitch
from ease.predict.tiling.store import VoxelStore, build_store
from ease.predict.tiling.tiles import MARGIN, Tile
from ease.predict.tiling.window_model import WindowModel
from ease.predict.tiling.workers import segment_tiles

FORMAT_VERSION = 2  # of saved tiles, and of the way in which they are cut
RIM = 3  # voxels; an object this near to the window's side may go on beyond it
_INDEX_FILE = "index.safetensors"  # of a store that outlives its run

T = TypeVar("T")


def together(ranks: Ranks, work: Callable[[], T]) -> T:
    """Run `work` in every process, and return the first one's result or any one's failure."""
    if ranks.size == 1:
        return work()
    outcome: T | EaseError
    try:
        outcome = work()
    except (EaseError, OSError) as error:
        outcome = EaseError(str(error))
    outcomes = ranks.gather(outcome)
    for outcome in reversed(outcomes):
        if isinstance(outcome, EaseError):
            raise outcome
    assert not isinstance(outcome, EaseError)
    return outcome


@contextmanager
def segment_tiled(
    pieces: Iterable[PointCloud],
    model: WindowModel,
    folder: Path,
    ranks: Ranks = ALONE,
    progress: Progress = SILENT,
    store_key: str | None = None,
) -> Iterator[Stitched | None]:
    """Yield the result in the first process and None in the others.

    `folder` is removed when the block succeeds. Otherwise its finished tiles stay for next time.
    With a `store_key` the voxels stay too, and stand in for the pieces if the key comes again.
    """
    voxels, leads = folder / "voxels", ranks.rank == 0

    def prepare() -> VoxelStore | None:
        if not leads:
            return None
        if store_key and (kept := _kept_store(voxels, store_key, model.voxel_size)) is not None:
            return kept
        (voxels / _INDEX_FILE).unlink(missing_ok=True)
        shutil.rmtree(voxels, ignore_errors=True)
        store = build_store(pieces, model.voxel_size, voxels)
        if store_key:
            _keep_store(store, store_key)
        return store

    try:
        store = together(ranks, prepare)
        assert store is not None
        run = _TileRun(replace(store, folder=voxels), model, folder)
        missing = together(ranks, run.missing)
        if done := len(run.tiles) - len(missing):
            progress.note(f"Resuming: {done} of {len(run.tiles)} tiles are done.")
        together(ranks, lambda: run.segment(missing[ranks.rank :: ranks.size], progress))
        with progress.task("Joining tiles"):
            stitched = stitch(store, run.tiles, run.load, model) if leads else None
        yield stitched
        if leads:
            shutil.rmtree(folder, ignore_errors=True)
    finally:
        if leads and not (voxels / _INDEX_FILE).exists():
            shutil.rmtree(voxels, ignore_errors=True)
            with suppress(OSError):
                folder.rmdir()


def _keep_store(store: VoxelStore, key: str) -> None:
    for path in store.folder.iterdir():  # the index is to vouch for them after a power cut too
        with path.open("r+b") as stream:
            os.fsync(stream.fileno())
    notes = {"key": f"{FORMAT_VERSION} {key} {store.voxel_size}", "checksum": str(store.checksum)}
    notes["fields"] = " ".join(store.fields)
    cells = {"keys": store.cells.keys, "counts": store.cells.counts}
    write_bytes(store.folder / _INDEX_FILE, safetensors.numpy.save(cells, notes))


def _kept_store(folder: Path, key: str, voxel_size: float) -> VoxelStore | None:
    with suppress(OSError, SafetensorError), safe_open(folder / _INDEX_FILE, "np") as index:
        notes = index.metadata()
        if notes["key"] == f"{FORMAT_VERSION} {key} {voxel_size}":
            cells = Cells(index.get_tensor("keys"), index.get_tensor("counts"))
            fields = tuple(notes["fields"].split())
            return VoxelStore(folder, voxel_size, cells, fields, int(notes["checksum"]))
    return None


class _TileRun:
    """The tiles of one cloud and model, each saved in a file when it is finished."""

    def __init__(self, store: VoxelStore, model: WindowModel, folder: Path) -> None:
        self.store, self.model = store, model.for_cloud(len(store))
        self.tiles = model.plan(store.cells)
        job = FORMAT_VERSION, store.checksum, model.checksum, model.tile_voxels, model.min_voxels
        name = f"{zlib.crc32(repr(job).encode()):08x}"
        self.paths = [folder / f"{name}-{index}.safetensors" for index in range(len(self.tiles))]

    def missing(self) -> list[int]:
        return [index for index, path in enumerate(self.paths) if not _is_saved(path)]

    def segment(self, indices: list[int], progress: Progress) -> None:
        segment_tiles(indices, self._read, self.model, self._save, progress)

    def _read(self, index: int) -> PointCloud:
        return self.store.window(self.tiles[index])

    def _save(self, index: int, found: Segmentation) -> None:
        arrays = {name: getattr(found, name) for name in ("instance", "classes", "scores")}
        arrays["cut"] = _cut_by_window(self.store, self.tiles[index], found)
        arrays = {k: np.ascontiguousarray(v) for k, v in (arrays | found.point_values).items()}
        write_bytes(self.paths[index], safetensors.numpy.save(arrays))

    def load(self, index: int) -> TileResult:
        arrays: dict[str, Any] = safetensors.numpy.load(self.paths[index].read_bytes())
        cut = arrays.pop("cut")
        return TileResult(Segmentation(class_names=self.model.class_names, **arrays), cut)


def _is_saved(path: Path) -> bool:
    try:
        with safe_open(path, "np"):
            return True
    except (OSError, SafetensorError):
        return False


def _cut_by_window(store: VoxelStore, tile: Tile, found: Segmentation) -> np.ndarray:
    """bool [instances]: whether each reaches the window's rim."""
    voxels, instance = store.coords(tile), found.instance
    low, high = (tile.low - MARGIN) * CELL_VOXELS + RIM, (tile.high + MARGIN) * CELL_VOXELS - RIM
    at_rim = np.logical_or.reduce(
        [(v < a) | (v >= b) for v, a, b in zip(voxels, low, high, strict=True)]
    )
    cut = np.zeros(len(found.scores), bool)
    cut[instance[at_rim & (instance != BACKGROUND)]] = True
    return cut
