"""Segmented clouds, against the user's labelled ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.core.types import BACKGROUND, Instances, PointCloud, Scene, Segmentation
from ease.datasets.info import DatasetInfo
from ease.datasets.own import survey
from ease.datasets.own.class_names import Names
from ease.datasets.own.fields import (
    LabelFields,
    Labels,
    finite_rows,
    majority_classes,
    marker_text,
    read_classes,
    read_labels,
)
from ease.datasets.own.folder import find_class_names
from ease.datasets.own.legend import make_legend, settle_names
from ease.datasets.own.predicted import field_name, find_column, is_predicted, predicted_fields
from ease.evaluation.results.pairing import clouds_apart_from, coordinates, pair_files, pair_points
from ease.evaluation.tally import score_results, with_classes_of
from ease.io import CloudFile, open_cloud
from ease.metrics.scoring import Scoring
from ease.metrics.summary import Summary


@dataclass(frozen=True)
class ResultFields:
    """Where a result keeps its predictions. None is the field that `predict` writes, if present."""

    instance: str = "instance"
    classes: str | None = None
    score: str | None = None
    background: tuple[float, ...] = ()


def score_clouds(
    truth: Path,
    predictions: Sequence[Path],
    fields: LabelFields,
    result_fields: ResultFields,
    min_points: int | None = None,
    min_score: float | None = None,
    class_names: Sequence[str] = (),
    progress: Progress = SILENT,
) -> list[Summary]:
    """A summary for each folder of `predictions`. `class_names` are a model's, for its outputs."""
    paths = clouds_apart_from(truth, predictions, "--truth")
    pairs = [pair_files(paths, truth, folder, progress) for folder in predictions]
    of_model = dict(enumerate(class_names))
    corrected = of_model and is_predicted(open_cloud(paths[0]), fields.classes)
    given = of_model if corrected else find_class_names(truth)
    names, fields = settle_names(paths, fields, given, progress)
    surveys = []
    with progress.task("Reading", len(paths)) as task:
        for source in map(open_cloud, paths):
            _, xyz, labels = _read_truth(source, fields)
            surveys.append(survey.survey_labels(source, fields, xyz, labels))
            task.advance()
    survey.check_labels(paths, surveys, fields, progress)
    legend = make_legend(paths, surveys, names, fields)
    info = DatasetInfo(
        name=truth.name,
        classes=tuple(legend.classes.values()),
        background_kinds=tuple(legend.kinds.values()),
        voxel_size=0,
        recipe="",
        scoring=Scoring(min_points or survey.min_points(surveys, share=0.5)),
    )

    def results(folder: Path, files: Sequence[Path]) -> Iterator[tuple[Scene, Instances]]:
        listed = of_model or find_class_names(folder) or names or legend.classes | legend.kinds
        reader = _ResultReader(result_fields, fields, listed, info, {})
        with progress.task("Scoring", len(files)) as task:
            for source, result in zip(map(open_cloud, paths), map(open_cloud, files), strict=True):
                rows, xyz, labels = _read_truth(source, fields)
                scene = Scene(PointCloud(xyz), labels.instance, labels.label)
                found = reader.read(result, pair_points(source, result)[rows], xyz, labels)
                yield legend.indexed(scene), found
                task.advance()
        for note in reader.notes:
            progress.note(f"{folder}: {note}")

    return [
        score_results(results(*each), info, min_score)
        for each in zip(predictions, pairs, strict=True)
    ]


def _read_truth(source: CloudFile, fields: LabelFields) -> tuple[np.ndarray, np.ndarray, Labels]:
    """The rows that have a position, those positions, and their labels."""
    xyz = coordinates(source)
    rows = finite_rows(xyz)
    return rows, xyz[rows], read_labels(source, fields, rows)


@dataclass(frozen=True)
class _ResultReader:
    fields: ResultFields
    truth_fields: LabelFields
    names: Names  # for results that record none
    info: DatasetInfo
    notes: dict[str, None]  # each once, in order

    def read(self, file: CloudFile, rows: np.ndarray, xyz: np.ndarray, truth: Labels) -> Instances:
        """With the truth's class indices."""
        instance = self._instances(file, rows, xyz, truth)
        names, label = self._classes(file, rows, instance)
        classes, surfaces = majority_classes(instance, label), self.info.surfaces
        semantic = label if set(names) & set(surfaces) else None
        scores = self._scores(file, rows, instance)
        found = Segmentation(instance, classes, scores, names, semantic).as_instances()
        # What the truth calls a surface is no object, even if a model outlines it.
        kept = [index < 0 or names[index] not in surfaces for index in classes]
        members = [points for points, keep in zip(found, kept, strict=True) if keep]
        objects = Instances.from_lists(members, classes[kept], scores[kept])
        objects = replace(objects, point_classes=found.point_classes)
        return with_classes_of(objects, names, self.info.classes, surfaces)

    def _instances(
        self, file: CloudFile, rows: np.ndarray, xyz: np.ndarray, truth: Labels
    ) -> np.ndarray:
        name, markers = self.fields.instance, self.fields.background
        if not find_column(file, name):
            raise EaseError(
                f"{file.path} has no field named {name!r}; choose among "
                f"{', '.join(file.field_names)} with --predicted-instance-field."
            )
        try:
            labels = read_labels(file, LabelFields(name, background=markers), rows)
        except EaseError as error:
            advice = str(error).replace("--background", "--predicted-background")
            raise EaseError(advice.partition(" or --unscored")[0].rstrip(".") + ".") from None
        if not is_predicted(file, name) or not file.class_names:
            marker = survey.sprawling_id(xyz, labels)
            if marker is not None and BACKGROUND not in markers:
                raise EaseError(
                    f"{file.path}: {name} {marker_text(marker)} spans the scan; pass "
                    f"--predicted-background {marker_text(marker)} if it is no object, or else -1."
                )
            if len(labels.ids) and np.array_equal(labels.instance, truth.instance):
                self.notes[f"{name} equals the truth; check --predicted-instance-field."] = None
        return labels.instance.clip(BACKGROUND)

    def _classes(
        self, file: CloudFile, rows: np.ndarray, instance: np.ndarray
    ) -> tuple[tuple[str, ...], np.ndarray]:
        """Names, and each point's index into them or BACKGROUND."""
        field, classes = self._field(file, self.fields.classes, "class"), self.info.classes
        if field is None or self.info.is_unnamed:
            if len(classes) > 1:
                self.notes["no classes, so read `any class`; see --predicted-class-field."] = None
                return (), np.full(len(rows), BACKGROUND, np.int32)
            return classes, instance.clip(max=0)
        label, names = read_classes(file, field, rows), self.names
        listing = ", ".join(f"{value} {names[value]}" for value in list(names)[:3])
        if is_predicted(file, field) and file.class_names:
            names = dict(enumerate(file.class_names))
        else:
            self.notes[f"{field} records no names; check that it is numbered as {listing}."] = None
        if not set(names.values()) & set(classes):
            self.notes["none of the truth's classes, so read `any class`."] = None
        index = np.full(max(label.max(initial=0), *names) + 3, BACKGROUND, np.int32)
        index[list(names)] = np.arange(len(names))
        return tuple(names.values()), index[label]

    def _scores(self, file: CloudFile, rows: np.ndarray, instance: np.ndarray) -> np.ndarray:
        """Each object's mean."""
        inside, values = instance >= 0, np.ones(len(rows))
        if field := self._field(file, self.fields.score, "score"):
            values = np.nan_to_num(file.read_fields(field)[field][rows])
        else:
            self.notes["no scores, so AP takes all as equal; see --predicted-score-field."] = None
        means = np.bincount(instance[inside], values[inside]) / np.bincount(instance[inside])
        return means.astype(np.float32)

    def _field(self, file: CloudFile, chosen: str | None, ours: str) -> str | None:
        """Another tool's file may carry a copy of the truth, which must not be the default."""
        if chosen is None:
            maybe_truth = ours in self.truth_fields.names and not predicted_fields(file)
            if maybe_truth or not find_column(file, ours):
                return None
        return field_name(file, chosen or ours)
