"""Segmenting many files, in one process or shared among torchrun's."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from ease.core.devices import ALONE, Ranks, choose_device, process_group
from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.io.placement import check_frame_options
from ease.model.file import EMBEDDED, read_model
from ease.predict.files.job import FileResult, Outcome, SurveyJob
from ease.predict.files.options import Options
from ease.predict.files.outputs import pair_outputs, work_folder
from ease.predict.files.plan import LoadSegmenter, check_options
from ease.predict.files.previews import preview_files
from ease.predict.files.survey import FileSurvey
from ease.predict.segmenter import Segmenter
from ease.predict.tiling.tiled import segment_tiled, together

__all__ = ["FileResult", "predict_files"]

SHARED_BYTES = 64 << 20  # all processes work on a larger survey; smaller ones are dealt out


class _UnfinishedError(Exception):
    """Some files were not written, so the tiles are to stay for the next run."""


def predict_files(
    inputs: list[Path], out: Path, options: Options, progress: Progress = SILENT
) -> Iterator[Outcome]:
    """Yield what became of each file. Under torchrun, one process reports on each."""
    check_frame_options(options.up, options.units)
    outputs = pair_outputs(inputs, out, options.table)

    @cache
    def load(name: str) -> Segmenter:
        return Segmenter.load(name, options.device, options.assignments)

    # A mistake in these would otherwise be reported for every file.
    choose_device(options.device)
    if options.model is not None:
        check_options(options, load(options.model), options.model)
    elif options.assignments:
        read_model(EMBEDDED[0], options.assignments)
    with process_group(options.device) as ranks:
        surveys = _find_surveys(outputs, options, ranks, progress if ranks.rank == 0 else SILENT)
        is_shared = together(ranks, lambda: [_is_shared(s, len(surveys), ranks) for s in surveys])
        shared = [(s, ranks) for s, by_all in zip(surveys, is_shared, strict=True) if by_all]
        dealt = [(s, ALONE) for s, by_all in zip(surveys, is_shared, strict=True) if not by_all]
        for survey, team in shared + dealt[ranks.rank :: ranks.size]:
            try:
                yield from _predict(survey, len(outputs) > 1, options, load, team, progress)
            except (EaseError, OSError) as error:
                if team.rank == 0:
                    yield _failure(survey, error)
            finally:
                survey.close()
        ranks.barrier()  # torchrun stops everyone when the first process exits with a failure


def _find_surveys(
    outputs: dict[Path, Path], options: Options, ranks: Ranks, progress: Progress
) -> list[FileSurvey]:
    """In the order of their first files."""
    surveys = {path: FileSurvey({path: out}) for path, out in outputs.items()}
    if len(outputs) > 1 and not options.separate:
        from ease.predict.files.neighbours import find_surveys  # SciPy's trees are slow to import

        previews = preview_files(list(outputs), ranks, progress)
        for files in find_surveys(previews, options.up, options.units):
            members = {file.path: file for file in files}
            surveys[files[0].path] = FileSurvey({path: outputs[path] for path in members}, members)
            for file in files[1:]:
                del surveys[file.path]
    return list(surveys.values())


def _is_shared(survey: FileSurvey, surveys: int, ranks: Ranks) -> bool:
    if ranks.size == 1 or not all(path.is_file() for path in survey.outputs):
        return False
    size = sum(path.stat().st_size for path in survey.outputs)
    return surveys < ranks.size or len(survey) > 1 or size > SHARED_BYTES


def _failure(survey: FileSurvey, error: EaseError | OSError) -> EaseError:
    if isinstance(error, EaseError):
        return error
    out = survey.outputs[survey.first]
    place = out if len(survey) == 1 else out.parent
    return EaseError(f"{survey.name} could not be segmented into {place}: {error}")


def _predict(
    survey: FileSurvey,
    in_batch: bool,
    options: Options,
    load: LoadSegmenter,
    ranks: Ranks,
    progress: Progress,
) -> Iterator[Outcome]:
    """The first process reads and writes the files. The others help with any tiles."""
    job = SurveyJob(survey, options, load, progress) if ranks.rank == 0 else None
    with ExitStack() as held, suppress(_UnfinishedError):
        plan = together(ranks, lambda: job.start(in_batch, held) if job else None)
        yield from job.claims.refusals.values() if job else ()
        if plan is None:
            yield from job.finish_without_tiles() if job else ()
        elif job:
            tiles = segment_tiled(
                job.pieces(), job.model, job.folder, ranks, progress, job.store_key
            )
            with tiles as stitched:
                assert stitched is not None
                yield from job.finish_tiles(stitched)
                if job.claims.refusals:
                    raise _UnfinishedError
        else:
            model = plan.windows(load, survey.name)
            with segment_tiled((), model, work_folder(survey.outputs), ranks):
                pass
