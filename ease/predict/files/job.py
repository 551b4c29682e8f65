"""One survey on its way through a model and back into copies of its files."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.core.types import PointCloud, Segmentation
from ease.geometry.alignment import Alignment
from ease.io.table import table_path
from ease.predict.files import resume
from ease.predict.files.copies import Label, SurveyWriter
from ease.predict.files.options import Options
from ease.predict.files.outputs import SurveyClaims, work_folder
from ease.predict.files.plan import LoadSegmenter, SurveyPlan
from ease.predict.files.survey import FileSurvey
from ease.predict.segmenter import alignment_for, model_view, on_vertices
from ease.predict.tiling.in_memory import DIRECT_POINTS, segment_cloud, segment_directly
from ease.predict.tiling.stitch import Stitched


@dataclass(frozen=True)
class FileResult:
    out: Path
    points: int
    objects: dict[str, int]  # with points in this file: by class, the commonest first
    seconds: float  # since its survey started
    has_colour: bool
    in_survey: bool  # with other files


@dataclass(frozen=True)
class AlreadyDone:
    """An output that an earlier run of the same command finished."""

    out: Path


Outcome = FileResult | AlreadyDone | EaseError


class SurveyJob:
    """The work of the process that reads and writes the files. Call `start` first."""

    def __init__(
        self, survey: FileSurvey, options: Options, load: LoadSegmenter, progress: Progress
    ) -> None:
        self.survey, self.options, self.load, self.progress = survey, options, load, progress
        self.folder = work_folder(survey.outputs)
        self.started = time.perf_counter()
        self.key: str | None = None
        self.finished: dict[Path, str] = {}
        self.store_key: str | None = None  # under which the survey's voxels are kept
        self.found: Segmentation | None = None  # if it needed no tiles

    def start(self, in_batch: bool, held: ExitStack) -> SurveyPlan | None:
        """Returns the plan if tiles are needed. One file on its own is always segmented again."""
        survey, options = self.survey, self.options
        survey.open(survey.first)  # a bad file is to leave no trace
        self.claims = SurveyClaims(survey.outputs, options, self.progress, held)
        earlier = None
        if in_batch:
            self.key = resume.job_key(survey, options)
            finished = resume.finished_outputs(survey, self.key)
            earlier = resume.SurveyStart.load(self.folder, survey, self.key, finished)
            self.finished = {} if options.overwrite else finished
        if resume.is_complete(survey, self.finished, options.table):
            self.claims.refusals.clear()  # nothing is replaced, so later changes are safe
            return None
        if not self._writable:
            return None
        if len(survey) > 1:
            self.progress.note(
                f"{survey.name}: one survey, as they lie side by side; --separate overrides that."
            )
        if earlier is not None:
            survey.summary = earlier.summary
        self.plan = SurveyPlan.make(survey, options, self.load, self.progress)
        self.model = self.plan.windows(self.load, survey.name)
        self.settings = self.load(self.plan.model_name).model.settings
        if earlier is None and survey.count <= DIRECT_POINTS:
            self.found = self._segment_directly()
        if self.found is None and self.key and len(survey) > 1:
            begun = earlier or resume.SurveyStart.of(survey, self.key)
            begun.save(self.folder)
            self.store_key = begun.key
        return self.plan if self.found is None else None

    @property
    def _writable(self) -> dict[Path, Path]:
        refusals = self.claims.refusals
        return {path: out for path, out in self.survey.outputs.items() if path not in refusals}

    def _segment_directly(self) -> Segmentation | None:
        """For a survey that needs no tiles, or a mesh."""
        with self.progress.task(f"Segmenting {self.survey.name}"):
            cloud = self.survey.cloud(self.plan.frame, self.model.uses_mesh)
            seen = model_view(cloud, self.settings, self.model)
            segment = segment_cloud if len(seen) > len(cloud) else segment_directly
            found = segment(seen, self.model)
        return None if found is None else on_vertices(found, len(cloud))

    @cached_property
    def _alignment(self) -> Alignment | None:
        """Of a survey that is streamed."""
        sample = self.plan.frame.to_metres(self.survey.summary.points)
        return alignment_for(self.settings, sample.astype(np.float32))

    def pieces(self) -> Iterator[PointCloud]:
        for piece in self.survey.pieces(self.plan.frame, self.model.uses_mesh, self.progress):
            yield piece if self._alignment is None else self._alignment.apply(piece)

    def finish_without_tiles(self) -> Iterator[Outcome]:
        if (found := self.found) is None:
            yield from map(AlreadyDone, self._writable.values())
        else:
            yield from self._write(
                lambda start, xyz: found.take(slice(start, start + len(xyz))),
                (found.instance, found.classes, found.scores),
            )
        if not self.claims.refusals:
            shutil.rmtree(self.folder, ignore_errors=True)  # of an interrupted run

    def finish_tiles(self, stitched: Stitched) -> Iterator[Outcome]:
        aligned, checksum = self._alignment, np.array(stitched.store.checksum)
        return self._write(
            lambda _, xyz: stitched.label(aligned.positions(xyz) if aligned else xyz),
            (checksum, stitched.instance_of_view, stitched.classes, stitched.scores),
        )

    def _write(self, label: Label, result: tuple[np.ndarray, ...]) -> Iterator[Outcome]:
        survey, options = self.survey, self.options
        key = self.key and resume.survey_key(self.key, *result)
        writer = SurveyWriter(
            self.plan, label, self.model.class_names, key, survey.boxes, options, self.progress
        )
        end = 0
        for path, out in survey.outputs.items():
            start, end = end, end + survey.count_of(path)
            refused = path in self.claims.refusals
            done = len(survey) > 1 and self.finished.get(path) == key
            try:
                if not (refused or done):
                    yield self._write_file(writer, path, start)
                elif options.table:
                    writer.measure(survey.open(path), start, None if refused else out)
            except EaseError as error:
                self.claims.refusals[path] = error
                yield error
            if done and path not in self.claims.refusals:
                yield AlreadyDone(out)
        for out, table in writer.tables():
            with self.claims.claim(table_path(out)):
                table.write_csv(table_path(out))

    def _write_file(self, writer: SurveyWriter, path: Path, start: int) -> FileResult:
        source, out, alone = (
            self.survey.open(path),
            self.survey.outputs[path],
            len(self.survey) == 1,
        )
        with self.claims.writing(path):
            objects = writer.write(source, start, out, alone)
        has_colour = source.statistics.colour_peak is not None
        seconds = time.perf_counter() - self.started
        return FileResult(out, source.count, objects, seconds, has_colour, not alone)
