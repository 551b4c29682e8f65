"""A first pass over a batch's files, which keeps a bounded sample of them all."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ease.core.devices import Ranks
from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.geometry.summary import SAMPLE_POINTS, CloudSummary
from ease.io import CloudFile, open_cloud
from ease.io import source as io_source
from ease.io.reading import system_key
from ease.io.source import FileStatistics

_BATCH_SAMPLE = 500_000  # points, shared among the files
_LEAST_SAMPLE = 200  # of each file


@dataclass(frozen=True)
class FilePreview:
    path: Path
    count: int
    system: str | None  # equal in files with the same coordinate system and units
    statistics: FileStatistics  # with a smaller sample than the file's own
    has_normals: bool
    kept: CloudFile | None  # with its decoded points, while the batch is small

    @property
    def summary(self) -> CloudSummary:
        return self.statistics.summary

    def open(self) -> CloudFile:
        if self.kept is not None:
            return self.kept
        source = open_cloud(self.path)
        source.statistics = self.statistics  # spares a pass
        return source


def preview_files(paths: Sequence[Path], ranks: Ranks, progress: Progress) -> list[FilePreview]:
    """In order, without meshes. A bad file is left out too, and fails when it is taken alone."""
    sizes = {path: path.stat().st_size for path in paths if path.is_file()}
    sample_per_byte = _BATCH_SAMPLE / max(sum(sizes.values()), 1)
    room = io_source.CACHE_BYTES if ranks.size == 1 else -1
    previews, own = [], list(sizes)[ranks.rank :: ranks.size]
    with progress.task("Finding neighbours", len(own)) as task:
        for path in own:
            with suppress(EaseError, OSError):
                source = open_cloud(path)
                if (faces := source.faces()) is None or not len(faces):
                    room -= source.decoded_bytes
                    previews.append(_preview(source, int(sizes[path] * sample_per_byte), room >= 0))
            task.advance()
    by_path = {each.path: each for part in ranks.gather(previews) for each in part}
    return [by_path[path] for path in paths if path in by_path]


def _preview(source: CloudFile, sample: int, keep: bool) -> FilePreview:
    summary, system = source.statistics.summary, system_key(source.stated_crs)
    points = _drawn(summary.points, max(sample, _LEAST_SAMPLE))
    statistics = replace(source.statistics, summary=replace(summary, points=points))
    has_normals, kept = bool(source.normal_columns), source if keep else None
    return FilePreview(source.path, source.count, system, statistics, has_normals, kept)


def joined_summary(summaries: Sequence[CloudSummary]) -> CloudSummary:
    """Of one cloud made of these, with each sampled at the same rate."""
    total = sum(each.count for each in summaries)
    rate = min(len(each.points) / each.count if each.count else 1 for each in summaries)
    rate = min(rate, SAMPLE_POINTS / max(total, 1))
    samples = [_drawn(each.points, int(np.ceil(rate * each.count))) for each in summaries]
    return CloudSummary(np.vstack(samples), np.vstack([s.extremes for s in summaries]), total)


def _drawn(points: np.ndarray, most: int) -> np.ndarray:
    if len(points) <= most:
        return points
    return points[np.random.default_rng(0).choice(len(points), most, replace=False)]
