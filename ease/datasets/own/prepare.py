"""Survey the user's files, settle the classes and settings, then store the scenes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.files import fingerprint
from ease.core.types import BACKGROUND, UNSCORED, Scene
from ease.datasets.build import Note, Source, build_dataset
from ease.datasets.info import FORMAT_VERSION, DatasetInfo
from ease.datasets.jobs import Job, Workers
from ease.datasets.own import survey
from ease.datasets.own.fields import LabelFields, read_labelled
from ease.datasets.own.folder import SourceFile, find_class_names, find_files
from ease.datasets.store import Dataset
from ease.geometry.cells import group_by_cell
from ease.geometry.meshes import filled_scene
from ease.io import find_frame, open_cloud
from ease.metrics.scoring import Scoring

_MOST_CLASSES = 1000
_POINTS_ALONG_VOXEL = 4  # more would use up a crop's point budget on part of an object


def prepare_own(
    folder: Path, source: Path, fields: LabelFields, up: str, units: str | None, workers: Workers
) -> Dataset:
    files = find_files(source, workers.progress)
    names = find_class_names(source)
    jobs = [
        Job(
            partial(survey.survey, file.path, fields, up, units),
            folder / "surveys" / f"{file.name}.json",
            fingerprint(FORMAT_VERSION, [file.path], fields, up, units),
        )
        for file in files
    ]
    surveys = workers.finish(
        "Reading", jobs, [job.earlier_result(survey.LabelSurvey) for job in jobs]
    )
    survey.refuse_doubtful_labels(surveys, fields)
    if fields.classes is None:
        if names and len(names) > 1:
            workers.progress.note("Without --class-field, classes.txt is not used.")
        names = {0: next(iter(names.values())) if names and len(names) == 1 else "object"}
    elif names is None:
        workers.progress.note("Classes are named by number; a classes.txt would give them names.")
    classes, kinds = _classes_and_kinds(files, surveys, names)
    upright = survey.is_upright(surveys)
    info = DatasetInfo(
        name=folder.name,
        classes=tuple(classes.values()),
        background_kinds=tuple(kinds.values()),
        voxel_size=survey.voxel_size(surveys),
        upright=upright,
        recipe="fast",
        scoring=Scoring(survey.min_points(surveys)),
    )
    shared = (fields, up if upright else "z", units, tuple(classes), tuple(kinds))
    sources = []
    for path, name, split in files:
        options = (*shared, info.voxel_size, split == "train")
        sources.append(Source(name, split, partial(_read, path, *options), [path], options))
    return build_dataset(folder, info, sources, workers)


def _classes_and_kinds(
    files: Sequence[SourceFile], surveys: Sequence[survey.LabelSurvey], names: dict[int, str] | None
) -> tuple[dict[int, str], dict[int, str]]:
    """Names by field value. A class that has points but never an object is a kind of background."""
    of_objects = {value for each in surveys for value in each.object_classes}
    of_background = {value for each in surveys for value in each.background_classes if value >= 0}
    if names is None:
        names = {value: f"class {value}" for value in sorted(of_objects | of_background)}
    if len(names) > _MOST_CLASSES:
        raise EaseError(f"There are more than {_MOST_CLASSES} classes; check --class-field.")
    for file, each in zip(files, surveys, strict=True):
        if unnamed := set(each.object_classes) - set(names):
            raise EaseError(
                f"{file.path} has class {min(unnamed)}, which classes.txt does not name; its lines "
                "count from 0, unless each starts with its number, as in `5 tree`."
            )
    kinds = {value: names[value] for value in names if value in of_background - of_objects}
    return {value: names[value] for value in names if value not in kinds}, kinds


def _read(
    path: Path,
    fields: LabelFields,
    up: str,
    units: str | None,
    classes: tuple[int, ...],
    kinds: tuple[int, ...],
    voxel_size: float,
    thin: bool,
    note: Note,
) -> Scene:
    source = open_cloud(path)
    frame = find_frame(source, up, units)
    scene, _ = read_labelled(source, fields, frame)
    if up == "auto" and frame.up != "z":
        note(f"{path}: turned so that {frame.up} points up; --up overrides that.")
    placed = source.statistics.summary.count
    if lost := source.count - placed:
        note(f"{path}: left out {lost} points that have no position.")
    if strays := placed - len(scene.cloud):
        note(f"{path}: left out {strays} stray point{'s' * (strays > 1)}, far from the rest.")
    scene = filled_scene(scene, voxel_size)
    if thin:
        least_spacing = voxel_size / _POINTS_ALONG_VOXEL
        cells = group_by_cell(scene.cloud.xyz, least_spacing)
        if len(cells) < len(scene.cloud) / 2:
            scene = scene.take(np.sort(cells.first_row))
            note(f"Dense training scenes are thinned to one point per {least_spacing:.3g} m.")
    label = np.where(scene.instance == UNSCORED, UNSCORED, BACKGROUND).astype(np.int32)
    for index, value in enumerate(classes + kinds):
        label[(scene.label == value) & ((scene.instance >= 0) == (index < len(classes)))] = index
    return replace(scene, label=label)
