"""Files that are read as one cloud. A lone file is a survey of one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ease.core.progress import SILENT, Progress
from ease.core.types import PointCloud, Segmentation
from ease.geometry.frame import Frame
from ease.geometry.summary import CloudSummary
from ease.io import CloudFile, open_cloud
from ease.io.placement import Placement, place
from ease.io.reading import chunk_in_frame, cloud_in_frame, place_file
from ease.io.repeats import Box
from ease.predict.files.previews import FilePreview, joined_summary
from ease.predict.tiling.in_memory import PIECE_POINTS
from ease.predict.tiling.window_model import WindowModel

# What stands for a point's value where its file lacks a field that others have.
_FILLERS: dict[str, np.ndarray] = {
    "rgb": np.zeros(3, np.uint8),
    "normals": np.zeros(3, np.float32),
    "early_echo": np.zeros((), bool),
    "ground": np.zeros((), bool),
}
_MOST_FILLER = 0.02  # of a window's colours


@dataclass
class FileSurvey:
    outputs: Mapping[Path, Path]  # of each input
    previews: Mapping[Path, FilePreview] = field(default_factory=dict)  # a lone file needs none

    def __len__(self) -> int:
        return len(self.outputs)

    @property
    def first(self) -> Path:
        return next(iter(self.outputs))

    @property
    def name(self) -> str:
        return str(self.first) + (f" and {len(self) - 1} more" if len(self) > 1 else "")

    @cached_property
    def _lone(self) -> CloudFile:
        preview = self.previews.get(self.first)
        return (preview and preview.kept) or open_cloud(self.first)

    def open(self, path: Path) -> CloudFile:
        return self._lone if len(self) == 1 else self.previews[path].open()

    def close(self) -> None:
        """Let go of any decoded points."""
        vars(self).pop("_lone", None)
        self.previews = {}

    def count_of(self, path: Path) -> int:
        return (self._lone if len(self) == 1 else self.previews[path]).count

    @property
    def count(self) -> int:
        return sum(map(self.count_of, self.outputs))

    @cached_property
    def summary(self) -> CloudSummary:
        """In the files' own coordinates."""
        if len(self) == 1:
            return self._lone.statistics.summary
        return joined_summary([preview.summary for preview in self.previews.values()])

    @property
    def boxes(self) -> dict[Path, Box]:
        return {path: box for path, each in self.previews.items() if (box := each.summary.box)}

    def place(self, up: str, units: str | None, progress: Progress) -> Placement:
        if len(self) == 1:
            return place_file(self._lone, up, units, progress)
        first = self.open(self.first)
        units = units or first.stated_units
        return place(self.name, self.summary, up, units, first.stated_crs, progress)

    @cached_property
    def patchy_fields(self) -> tuple[str, ...]:
        """The fields of a PointCloud that some of the files give, and others do not."""
        known = [each.statistics for each in self.previews.values() if each.summary.count]
        given = {
            "rgb": {each.colour_peak is not None for each in known},
            "normals": {each.has_normals for each in self.previews.values() if each.summary.count},
            "early_echo": {each.has_echoes for each in known},
            "ground": {each.has_ground for each in known},
        }
        return tuple(name for name, answers in given.items() if len(answers) > 1)

    def cloud(self, frame: Frame, with_normals: bool) -> PointCloud:
        """Every row of every file, in order."""
        if len(self) == 1:
            return cloud_in_frame(self._lone, frame, with_normals)
        return _joined(list(self.pieces(frame, with_normals)) or [PointCloud(np.empty((0, 3)))])

    def pieces(
        self, frame: Frame, with_normals: bool, progress: Progress = SILENT
    ) -> Iterator[PointCloud]:
        """The same rows, in pieces with the same fields, which are large even if files are not."""
        waiting: list[PointCloud] = []
        points = 0
        with progress.task(f"Reading {self.name}", self.count) as task:
            for source in map(self.open, self.outputs):
                for chunk in source.chunks(geometry_only=True):
                    if waiting and points + len(chunk) > PIECE_POINTS:
                        piece, waiting, points = _joined(waiting), [], 0
                        yield self._filled(piece, with_normals)
                    waiting.append(chunk_in_frame(chunk, frame, with_normals))
                    points += len(chunk)
                    task.advance(len(chunk))
            if waiting:
                yield self._filled(_joined(waiting), with_normals)

    def _filled(self, piece: PointCloud, with_normals: bool) -> PointCloud:
        wanted = (name for name in self.patchy_fields if with_normals or name != "normals")
        return replace(piece, **{name: _values(piece, name) for name in wanted})


def _values(piece: PointCloud, name: str) -> Any:
    values, filler = getattr(piece, name), _FILLERS[name]
    return np.zeros((len(piece), *filler.shape), filler.dtype) if values is None else values


def _joined(pieces: Sequence[PointCloud]) -> PointCloud:
    if len(pieces) == 1:
        return pieces[0]
    given = (name for name in _FILLERS if any(getattr(p, name) is not None for p in pieces))
    fields: dict[str, Any] = {n: np.concatenate([_values(p, n) for p in pieces]) for n in given}
    return replace(pieces[0], xyz=np.concatenate([piece.xyz for piece in pieces]), **fields)


def ignoring_fillers(model: WindowModel, patchy_fields: tuple[str, ...]) -> WindowModel:
    """The same model, which sees a window without the fields that its files lack."""
    if not patchy_fields:
        return model
    wrap, segment_for = partial(partial, _segment_without, patchy_fields), model.segment_for
    return replace(
        model,
        segment=wrap(model.segment),
        segment_for=None if segment_for is None else lambda voxels: wrap(segment_for(voxels)),
    )


def _segment_without(
    patchy_fields: tuple[str, ...], segment: Callable[[PointCloud], Segmentation], cloud: PointCloud
) -> Segmentation:
    if "rgb" in patchy_fields and 1 - _values(cloud, "rgb").any(axis=1).mean() > _MOST_FILLER:
        cloud = replace(cloud, rgb=None)
    if "early_echo" in patchy_fields and not _values(cloud, "early_echo").any():
        cloud = replace(cloud, early_echo=None)
    return segment(cloud)
