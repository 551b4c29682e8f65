"""A split's scores, in percent."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import msgspec
import numpy as np

from ease.metrics.average_precision import AP_THRESHOLDS, curves
from ease.metrics.coverage import Coverage, measure_coverage
from ease.metrics.detection import Detections
from ease.metrics.overlaps import Overlaps
from ease.metrics.scoring import Scoring
from ease.metrics.semantic import class_ious


class Precision(msgspec.Struct, frozen=True):
    """Average precision, or None where there is no ground truth."""

    ap: float | None = None
    ap50: float | None = None
    ap25: float | None = None


class Summary(msgspec.Struct, frozen=True):
    mean: Precision  # over the classes that have ground truth
    any_class: Precision  # with all objects taken as one class
    classes: dict[str, Precision]
    groups: dict[str, Precision]
    coverage: Coverage | None
    iou: dict[str, float] = {}  # over points, of classes and surfaces, if the model has surfaces
    mean_iou: float | None = None
    detection: Detections | None = None  # of results that were read from files
    min_points: int | None = None


def summarise(
    scenes: Sequence[Overlaps],
    class_names: Sequence[str],
    scoring: Scoring,
    surface_names: Sequence[str] = (),
) -> Summary:
    by_class = _precisions(scenes, len(class_names), scoring.min_points)
    pieces = [scene.pieces for scene in scenes if scene.pieces is not None]
    iou = {}
    if counts := [scene.class_points for scene in scenes if scene.class_points is not None]:
        named = zip([*class_names, *surface_names], class_ious(np.sum(counts, axis=0)), strict=True)
        iou = {name: value for name, value in named if value is not None}
    return Summary(
        mean=_mean(by_class),
        any_class=_precisions([s.as_one_class() for s in scenes], 1, scoring.min_points)[0],
        classes=dict(zip(class_names, by_class, strict=True)),
        groups={name: _mean(by_class[i] for i in group) for name, group in scoring.groups.items()},
        coverage=measure_coverage(pieces, len(class_names)) if pieces else None,
        iou=iou,
        mean_iou=fmean(iou.values()) if iou else None,
        min_points=scoring.min_points,
    )


def mean_of_folds(folds: Sequence[Summary]) -> Summary:
    """The unweighted mean, which is how 6-fold S3DIS is published."""
    coverages = [msgspec.structs.astuple(fold.coverage) for fold in folds if fold.coverage]
    names = dict.fromkeys(name for fold in folds for name in fold.iou)
    iou = {name: fmean(fold.iou[name] for fold in folds if name in fold.iou) for name in names}
    return Summary(
        mean=_mean(fold.mean for fold in folds),
        any_class=_mean(fold.any_class for fold in folds),
        classes={name: _mean(fold.classes[name] for fold in folds) for name in folds[0].classes},
        groups={name: _mean(fold.groups[name] for fold in folds) for name in folds[0].groups},
        coverage=Coverage(*np.mean(coverages, axis=0).tolist()) if coverages else None,
        iou=iou,
        mean_iou=fmean(iou.values()) if iou else None,
        min_points=folds[0].min_points,
    )


def _precisions(scenes: Sequence[Overlaps], class_count: int, min_points: int) -> list[Precision]:
    by_threshold = [curves(scenes, class_count, t, min_points) for t in (*AP_THRESHOLDS, 0.25)]
    precisions = []
    for class_curves in zip(*by_threshold, strict=True):
        areas = [100 * curve.area for curve in class_curves if curve]
        precisions.append(
            Precision(float(np.mean(areas[:-1])), areas[0], areas[-1]) if areas else Precision()
        )
    return precisions


def _mean(precisions: Iterable[Precision]) -> Precision:
    known = [msgspec.structs.astuple(each) for each in precisions if each.ap is not None]
    return Precision(*np.mean(known, axis=0).tolist()) if known else Precision()
