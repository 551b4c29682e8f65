"""Survey the user's files, settle the classes and settings, then store the scenes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ease.core.files import fingerprint
from ease.core.types import Scene
from ease.datasets.build import Note, Source, build_dataset
from ease.datasets.info import FORMAT_VERSION, DatasetInfo
from ease.datasets.jobs import Job, Workers
from ease.datasets.own import survey
from ease.datasets.own.fields import LabelFields, open_labelled, read_labelled
from ease.datasets.own.folder import find_class_names
from ease.datasets.own.left_out import note_lost_points
from ease.datasets.own.legend import Legend, make_legend, settle_names
from ease.datasets.own.splits import find_files, remember_splits
from ease.datasets.store import Dataset
from ease.geometry.cells import group_by_cell
from ease.geometry.meshes import filled_scene
from ease.io import find_frame
from ease.metrics.scoring import Scoring

_POINTS_ALONG_VOXEL = 4  # more would use up a crop's point budget on part of an object


def prepare_own(
    folder: Path,
    source: Path,
    fields: LabelFields,
    up: str,
    units: str | None,
    workers: Workers,
    class_names: Sequence[str] = (),
) -> Dataset:
    """`class_names` take the place of a classes.txt."""
    progress = workers.progress
    files = find_files(source, folder, progress)
    paths = [file.path for file in files]
    given = dict(enumerate(class_names)) or find_class_names(source)
    names, fields = settle_names(paths, fields, given, progress)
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
    survey.check_labels(paths, surveys, fields, progress)
    legend = make_legend(paths, surveys, names, fields)
    if not any(each.background_classes for each in surveys):
        progress.note(
            "No point is background, so a model will learn to put every point in an object; keep "
            "the ground or floor in the files, and give its number with --background."
        )
    if set_aside := sum(each.set_aside for each in surveys):
        progress.note(f"Left out {set_aside:,} points that the files mark as noise or withheld.")
    upright = survey.is_upright(surveys)
    info = DatasetInfo(
        name=folder.name,
        classes=tuple(legend.classes.values()),
        background_kinds=tuple(legend.kinds.values()),
        voxel_size=survey.voxel_size(surveys),
        upright=upright,
        recipe="fast",
        scoring=Scoring(survey.min_points(surveys)),
    )
    shared = (fields, up if upright else "z", units, legend)
    sources = []
    for path, name, split in files:
        options = (*shared, info.voxel_size, split == "train")
        sources.append(Source(name, split, partial(_read, path, *options), [path], options))
    dataset = build_dataset(folder, info, sources, workers)
    remember_splits(folder, files)
    return dataset


def _read(
    path: Path,
    fields: LabelFields,
    up: str,
    units: str | None,
    legend: Legend,
    voxel_size: float,
    thin: bool,
    note: Note,
) -> Scene:
    source = open_labelled(path, fields)
    frame = find_frame(source, up, units)
    scene, _ = read_labelled(source, fields, frame)
    if up == "auto" and frame.up != "z":
        note(f"{path}: turned so that {frame.up} points up; --up overrides that.")
    note_lost_points(source, len(scene.cloud), note)
    scene = filled_scene(scene, voxel_size)
    if thin:
        least_spacing = voxel_size / _POINTS_ALONG_VOXEL
        cells = group_by_cell(scene.cloud.xyz, least_spacing)
        if len(cells) < len(scene.cloud) / 2:
            scene = scene.take(np.sort(cells.first_row))
            note(f"Dense training scenes are thinned to one point per {least_spacing:.3g} m.")
    return legend.indexed(scene)
