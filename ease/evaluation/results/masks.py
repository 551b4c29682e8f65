"""Predictions in ScanNet's submission format, against a prepared benchmark."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources.abc import Traversable
from pathlib import Path, PurePosixPath

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.core.types import Instances, Scene
from ease.datasets.benchmarks.catalogue import BENCHMARKS
from ease.datasets.store import Dataset
from ease.evaluation.tally import score_results
from ease.metrics.summary import Summary


def score_submission(
    dataset: Dataset, predictions: Path, min_score: float | None = None, progress: Progress = SILENT
) -> Summary:
    """`predictions` is a folder or a zip file, with a list of masks for each validation scene."""
    with_server = {name: each for name, each in BENCHMARKS.items() if each.submission_ids}
    if not (benchmark := with_server.get(dataset.info.name)):
        raise EaseError(
            f"Only {', '.join(with_server)} have a submission format; for other data, "
            "give --truth DIR with the labelled files in place of --dataset."
        )
    if not (entries := dataset.scenes("val")):
        raise EaseError(f"{dataset.info.name} has no validation scenes; prepare it with some.")

    def results() -> Iterator[tuple[Scene, Instances]]:
        with _opened(predictions) as root, progress.task("Scoring", len(entries)) as task:
            lists = [root / f"{each.name}{benchmark.submission_suffix}.txt" for each in entries]
            if missing := [path for path in lists if not path.is_file()]:
                raise EaseError(
                    f"{predictions} lacks {len(missing)} of the {len(lists)} validation scenes, "
                    f"such as {missing[0].name}; a scene with no objects needs an empty file."
                )
            for entry, path in zip(entries, lists, strict=True):
                found = _read_scene(root, path, entry.points, benchmark.submission_ids)
                yield dataset.load(entry), found
                task.advance()

    return score_results(results(), dataset.info, min_score)


@contextmanager
def _opened(path: Path) -> Iterator[Traversable]:
    if path.is_dir():
        yield path
        return
    try:
        with zipfile.ZipFile(path) as archive:
            yield zipfile.Path(archive)
    except zipfile.BadZipFile:
        raise EaseError(f"{path} is no folder, and no whole zip file; unpack it first.") from None


def _read_scene(root: Traversable, path: Traversable, points: int, ids: Sequence[int]) -> Instances:
    """Like the server, this skips the classes that the benchmark does not score."""
    members, classes, scores = [], [], []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            name, *numbers = line.decode("utf-8-sig").rsplit(maxsplit=2)
            class_id, score = np.asarray_chkfinite(numbers, float)
        except ValueError:
            raise EaseError(f"{path}, line {number}, is not `MASK_FILE CLASS_ID SCORE`.") from None
        inside = PurePosixPath(name)
        if inside.is_absolute() or ".." in inside.parts or not (root / str(inside)).is_file():
            raise EaseError(f"{path}, line {number}: there is no {name} within {root}.")
        if class_id in ids:
            members.append(_read_mask(root / str(inside), points))
            classes.append(ids.index(class_id))
            scores.append(score)
    return Instances.from_lists(members, classes, scores)


def _read_mask(path: Traversable, points: int) -> np.ndarray:
    try:
        flags = np.array(path.read_bytes().split(), float)
    except ValueError:
        raise EaseError(f"{path} is no mask; it needs a line of 0 or 1 for each point.") from None
    if len(flags) != points:
        raise EaseError(f"{path} has {len(flags):,} lines, but its scene has {points:,} points.")
    return np.flatnonzero(flags)
