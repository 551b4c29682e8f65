"""The tile loop."""

from collections.abc import Callable, Sequence

from ease.core.progress import SILENT, Progress
from ease.core.types import PointCloud, Segmentation
from ease.predict.tiling.window_model import WindowModel
from ease.predict.window.threads import side_by_side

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

    at_once = VOXELS_AT_ONCE // max(model.tile_voxels, 1) if model.concurrent else 1
    with (
        progress.task("Segmenting tiles", len(tiles)) as task,
        side_by_side(work, tiles, at_once) as finished,
    ):
        for _ in finished:
            task.advance()
