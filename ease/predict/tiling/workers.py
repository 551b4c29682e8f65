"""The tile loop. Several tiles at once keep cores busier than splitting each small operation."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numba
import torch

from ease.core.progress import SILENT, Progress
from ease.core.types import PointCloud, Segmentation
from ease.predict.tiling.window_model import WindowModel

VOXELS_AT_ONCE = 400_000  # over all windows, to bound memory


def segment_tiles(
    tiles: Sequence[int],
    read: Callable[[int], PointCloud],
    model: WindowModel,
    keep: Callable[[int, Segmentation], None],
    progress: Progress = SILENT,
) -> None:
    """`read` the window of each of these tiles, segment it, and `keep` the result."""

    def work(tile: int) -> None:
        keep(tile, model.segment(read(tile)))

    with (
        progress.task("Segmenting tiles", len(tiles)) as task,
        _shared_out(work, tiles, model) as finished,
    ):
        for _ in finished:
            task.advance()


@contextmanager
def _shared_out(
    work: Callable[[int], None], tiles: Sequence[int], model: WindowModel
) -> Iterator[Iterator[None]]:
    """Yield an iterator that advances once for each finished tile."""
    threads = torch.get_num_threads()
    workers = min(threads, len(tiles), VOXELS_AT_ONCE // max(model.tile_voxels, 1))
    if workers < 2 or not model.concurrent or not _numba_is_thread_safe():
        yield map(work, tiles)
        return
    pool = ThreadPoolExecutor(workers, "tile", torch.set_num_threads, (threads // workers,))
    try:
        yield pool.map(work, tiles)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _numba_is_thread_safe() -> bool:
    numba.get_num_threads()  # makes it choose its threading layer
    return numba.threading_layer() != "workqueue"
