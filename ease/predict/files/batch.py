"""Segmenting many files, in one process or shared among torchrun's."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ease.core.devices import ALONE, Ranks, choose_device, process_group
from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.geometry.summary import CloudSummary
from ease.io.placement import check_frame_options
from ease.predict.files.job import FileJob, Options
from ease.predict.files.outputs import claim_results, pair_outputs
from ease.predict.segmenter import Segmenter
from ease.predict.tiling.tiled import segment_tiled, together

SHARED_FILE_BYTES = 64 << 20  # all processes work on a larger file; smaller ones are dealt out


@dataclass(frozen=True)
class FileResult:
    out: Path
    points: int
    objects: dict[str, int]  # by class, the commonest first
    seconds: float
    has_colour: bool


def predict_files(
    inputs: list[Path], out: Path, options: Options, progress: Progress = SILENT
) -> Iterator[FileResult | EaseError]:
    """Yield what became of each file. Under torchrun, one process reports on each."""
    check_frame_options(options.up, options.units)
    outputs = pair_outputs(inputs, out, options.table)

    @cache
    def load(name: str) -> Segmenter:
        return Segmenter.load(name, options.device)

    # A mistake in these would otherwise be reported for every file.
    choose_device(options.device)
    if options.model is not None:
        load(options.model)
    with process_group(options.device) as ranks:
        shared = together(ranks, lambda: [p for p in outputs if _is_shared(p, len(outputs), ranks)])
        dealt = [path for path in outputs if path not in shared][ranks.rank :: ranks.size]
        for path, team in [(path, ranks) for path in shared] + [(path, ALONE) for path in dealt]:
            outcome: FileResult | EaseError | None
            try:
                outcome = _predict_file(path, outputs[path], options, load, team, progress)
            except EaseError as error:
                outcome = error
            except OSError as error:
                outcome = EaseError(f"{path} could not be segmented into {outputs[path]}: {error}")
            if team.rank == 0 and outcome is not None:
                yield outcome
        ranks.barrier()  # torchrun stops everyone when the first process exits with a failure


def _is_shared(path: Path, files: int, ranks: Ranks) -> bool:
    if ranks.size == 1 or not path.is_file():
        return False
    return files < ranks.size or path.stat().st_size > SHARED_FILE_BYTES


def _predict_file(
    path: Path,
    out: Path,
    options: Options,
    load: Callable[[str], Segmenter],
    ranks: Ranks,
    progress: Progress,
) -> FileResult | None:
    """The first process reads and writes the file. The others help with any tiles."""
    started = time.perf_counter()
    job: FileJob | None = None
    classes: np.ndarray | None = None
    claims = ExitStack()

    def model_for_tiles() -> tuple[str, CloudSummary] | None:
        nonlocal job, classes
        if ranks.rank == 0:
            claim = claim_results(path, out, options.table, options.overwrite, progress)
            claims.enter_context(claim)
            job = FileJob.plan(path, out, options, load, progress)
            classes = job.run_directly()
        return (job.model_name, job.summary) if job and classes is None else None

    folder = out.with_name(f".{out.name}.tiles")
    with claims:
        if (plan := together(ranks, model_for_tiles)) is not None:
            name, summary = plan
            model = job.model if job else load(name).windows(summary)
            pieces, heard = (job.pieces(), progress) if job else (iter(()), SILENT)
            with segment_tiled(pieces, model, folder, ranks, heard) as stitched:
                classes = job.write_stitched(stitched) if job and stitched else None
        elif job:
            shutil.rmtree(folder, ignore_errors=True)  # of an interrupted run on another input
    if job is None or classes is None:
        return None
    objects = Counter(job.model.class_names[index] for index in classes).most_common()
    has_colour = job.source.statistics.colour_peak is not None
    seconds = time.perf_counter() - started
    return FileResult(out, job.source.count, dict(objects), seconds, has_colour)
