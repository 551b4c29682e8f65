"""One user's file on its way through a model and back into a copy of itself."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from msgspec.structs import replace as restamp

from ease.core.errors import EaseError
from ease.core.files import atomic_path
from ease.core.progress import Progress
from ease.core.types import PointCloud, Segmentation
from ease.geometry.alignment import Alignment
from ease.geometry.frame import Frame
from ease.geometry.guess import guess_setting
from ease.geometry.summary import CloudSummary
from ease.io import CloudFile, copy_writer, open_cloud
from ease.io.placement import up_for_model
from ease.io.reading import chunk_in_frame, cloud_in_frame, place_file, positions_in_frame
from ease.io.table import SEGMENT_FIELDS, TableBuilder, table_path
from ease.io.writing import check_suffix
from ease.predict.files.classify import asprs_codes, check_classifiable
from ease.predict.segmenter import Segmenter, alignment_for, model_view, on_vertices
from ease.predict.tiling.in_memory import (
    DIRECT_POINTS,
    check_reach,
    segment_cloud,
    segment_directly,
)
from ease.predict.tiling.stitch import Stitched
from ease.predict.tiling.window_model import WindowModel
from ease.predict.window.ground import settle_points
from ease.settings import Settings


@dataclass(frozen=True)
class Options:
    model: str | None = None  # by default `indoor` or `aerial`, chosen for each file
    table: bool = False
    up: str = "auto"
    units: str | None = None
    device: str = "auto"
    overwrite: bool = False
    classify: bool = False


@dataclass(frozen=True)
class FileJob:
    source: CloudFile
    out: Path
    frame: Frame
    summary: CloudSummary  # in metres with Z up
    model_name: str
    settings: Settings
    model: WindowModel
    options: Options
    progress: Progress

    @classmethod
    def plan(
        cls,
        path: Path,
        out: Path,
        options: Options,
        load: Callable[[str], Segmenter],
        progress: Progress,
    ) -> Self:
        source = open_cloud(path)
        check_suffix(out)
        name, up = options.model, options.up
        if name is not None:
            up = up_for_model(up, load(name).model.settings.input.upright)
        with progress.task(f"Surveying {path.name}"):
            placement = place_file(source, up, options.units, progress)
        frame, summary = placement.frame, placement.summary
        if name is None:
            name, reason = guess_setting(summary)
            if name is None:
                raise EaseError(
                    f"{path} suits neither embedded model: {reason}. Check --units, or give "
                    "--model: one that you trained, or indoor or aerial to try anyway."
                )
            progress.note(f"{path.name}: using the {name} model, because {reason}.")
        model = load(name).windows(summary)
        check_reach(summary, model, str(path))
        if options.classify:
            check_classifiable(model.class_names, name)
        settings = load(name).model.settings
        return cls(source, out, frame, summary, name, settings, model, options, progress)

    def run_directly(self) -> np.ndarray | None:
        """Segment and write a file that needs no tiles, or a mesh. Returns its objects' classes."""
        if self.source.count > DIRECT_POINTS:
            return None
        with self.progress.task(f"Segmenting {self.source.path.name}"):
            cloud = cloud_in_frame(self.source, self.frame, with_normals=self.model.uses_mesh)
            seen = model_view(cloud, self.settings, self.model)
            segment = segment_cloud if len(seen) > len(cloud) else segment_directly
            if (result := segment(seen, self.model)) is None:
                return None
        found = on_vertices(result, len(cloud))
        self._write(lambda start, xyz: found.take(slice(start, start + len(xyz))))
        return found.classes

    @cached_property
    def _alignment(self) -> Alignment | None:
        """Of a file that is streamed."""
        sample = self.frame.to_metres(self.source.statistics.summary.points)
        return alignment_for(self.settings, sample.astype(np.float32))

    def pieces(self) -> Iterator[PointCloud]:
        with self.progress.task(f"Reading {self.source.path.name}", self.source.count) as task:
            for chunk in self.source.chunks(geometry_only=True):
                piece = chunk_in_frame(chunk, self.frame, self.model.uses_mesh)
                yield piece if self._alignment is None else self._alignment.apply(piece)
                task.advance(len(chunk))

    def write_stitched(self, stitched: Stitched) -> np.ndarray:
        aligned = self._alignment
        self._write(lambda _, xyz: stitched.label(aligned.positions(xyz) if aligned else xyz))
        return stitched.classes

    def _write(self, label: Callable[[int, np.ndarray], Segmentation]) -> None:
        """`label` gives the result for a chunk's first row number and positions."""
        source, names, progress = self.source, self.model.class_names, self.progress
        stamp = restamp(source.stamp, classes=names, up=self.frame.up, units=self.frame.units)
        top = self.summary.high[2] - self.frame.origin[2]
        table = TableBuilder(self.frame) if self.options.table else None
        with (
            ExitStack() as after_cloud,
            progress.task(f"Writing {self.out.name}", source.count) as task,
            copy_writer(
                source,
                self.out,
                SEGMENT_FIELDS,
                classify=self.options.classify,
                stamp=stamp,
                progress=progress,
            ) as writer,
        ):
            for chunk in source.chunks():
                xyz = positions_in_frame(chunk, self.frame)
                known = chunk.is_ground if source.statistics.has_ground else None
                found = settle_points(label(chunk.start, xyz), xyz, known, chunk.is_noise)
                codes = (
                    asprs_codes(found, chunk, xyz[:, 2] > top) if self.options.classify else None
                )
                values = found.instance, found.point_classes, found.point_scores
                writer.write(
                    chunk, dict(zip(SEGMENT_FIELDS, values, strict=True)), classification=codes
                )
                if table is not None:
                    table.add_chunk(chunk, *values)
                task.advance(len(chunk))
            if table is not None:  # neither file gets its name until both are written
                partial = after_cloud.enter_context(atomic_path(table_path(self.out)))
                partial.write_bytes(table.finish(names).to_csv())
