"""A first look at each file, and the dataset's settings that follow from it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.core.types import BACKGROUND, PointCloud
from ease.datasets.own.fields import (
    LabelFields,
    Labels,
    marker_text,
    open_labelled,
    read_labelled,
)
from ease.datasets.own.left_out import count_set_aside
from ease.datasets.own.predicted import field_name, holds_raw_predictions, note_raw_predictions
from ease.io import CloudFile
from ease.io.placement import UnknownUpError
from ease.io.reading import place_file

_VOXELS_ACROSS_OBJECT = 16
_ROUND_SIZES = np.outer(10.0 ** np.arange(-5, 3), [1, 1.5, 2, 2.5, 3, 4, 5, 7.5]).ravel()
_PROBES = 2000
_UPRIGHT_SHARE = 0.7  # of the files
_SPRAWL = 0.8  # of the scan's width and depth
_SLIGHT_BACKGROUND = 0.1  # of the points that a sprawling id has


class LabelSurvey(msgspec.Struct):
    object_classes: list[int]
    object_points: list[int]
    object_sizes: list[float]  # the mean side of each box
    mixed_objects: int
    classless_objects: int
    background_classes: list[int]
    sprawling_id: float | None  # an id that looks more like "no object" than like one
    other_background: bool  # most background is marked otherwise, so --background may hit an object
    raw_predictions: bool
    set_aside: int = 0  # points marked as noise or withheld
    spacing: float = 0
    has_up: bool = True


def survey(path: Path, fields: LabelFields, up: str, units: str | None) -> LabelSurvey:
    source = open_labelled(path, fields)
    try:
        placement = place_file(source, up, units)
    except UnknownUpError:  # a fault only if the other files have an up axis
        placement = replace(place_file(source, "z", units), has_up=False)
    scene, labels = read_labelled(source, fields, placement.frame)
    return msgspec.structs.replace(
        survey_labels(source, fields, scene.cloud.xyz, labels),
        set_aside=count_set_aside(source),
        spacing=_spacing(scene.cloud),
        has_up=placement.has_up or not len(scene.cloud),
    )


def survey_labels(
    source: CloudFile, fields: LabelFields, xyz: np.ndarray, labels: Labels
) -> LabelSurvey:
    inside, background = labels.instance >= 0, labels.instance == BACKGROUND
    classes = np.zeros(len(labels.ids), int)
    classes[labels.instance[inside]] = labels.label[inside]
    low, high = _boxes(xyz, labels)
    return LabelSurvey(
        object_classes=classes.tolist(),
        object_points=np.bincount(labels.instance[inside]).tolist(),
        object_sizes=(high - low).mean(axis=0).tolist(),
        mixed_objects=int(labels.mixed.sum()),
        classless_objects=labels.classless,
        background_classes=np.unique(labels.label[background]).tolist(),
        sprawling_id=sprawling_id(xyz, labels),
        other_background=_has_other_background(source, fields, int(background.sum())),
        raw_predictions=holds_raw_predictions(source, fields.names),
    )


def _boxes(xyz: np.ndarray, labels: Labels) -> np.ndarray:
    """[2, 3, objects]: the lowest and the highest corners."""
    inside = labels.instance >= 0
    boxes = np.full((2, 3, len(labels.ids)), [[[np.inf]], [[-np.inf]]], xyz.dtype)
    for axis, values in enumerate(xyz[inside].T):
        np.fmin.at(boxes[0, axis], labels.instance[inside], values)
        np.fmax.at(boxes[1, axis], labels.instance[inside], values)
    return boxes


def _has_other_background(source: CloudFile, fields: LabelFields, background: int) -> bool:
    if not (markers := [value for value in fields.background if value >= 0]):
        return False
    name = field_name(source, fields.instance)
    return bool(0 < np.isin(source.read_fields(name)[name], markers).sum() < background / 2)


def sprawling_id(xyz: np.ndarray, labels: Labels) -> float | None:
    """The lowest or highest id, if it spans the scan and hardly any point is background."""
    if len(labels.ids) < 2:
        return None
    low, high = _boxes(xyz, labels)
    reach = (high - low)[:2].sum(axis=0) / max(np.ptp([low, high], axis=(0, 2))[:2].sum(), 1e-9)
    widest = max(0, len(reach) - 1, key=lambda index: reach[index])
    background, own = (np.count_nonzero(labels.instance == each) for each in (BACKGROUND, widest))
    sprawls = reach[widest] > max(_SPRAWL, 1.3 * np.delete(reach, widest).mean())
    return float(labels.ids[widest]) if sprawls and background < _SLIGHT_BACKGROUND * own else None


def _spacing(cloud: PointCloud) -> float:
    """The usual distance between points. A mesh's faces can be sampled as finely as needed."""
    from scipy.spatial import KDTree

    if len(cloud) < 2 or (cloud.faces is not None and len(cloud.faces)):
        return 0
    probes = cloud.xyz[np.random.default_rng(0).integers(len(cloud), size=_PROBES)]
    tree = KDTree(cloud.xyz, leafsize=64, balanced_tree=False, compact_nodes=False)
    return float(np.median(tree.query(probes, [2])[0]))


def check_labels(
    paths: Sequence[Path], surveys: Sequence[LabelSurvey], fields: LabelFields, progress: Progress
) -> None:
    """Stop at labels that probably mean something else, and tell of those that may mislead."""
    objects = sum(len(each.object_classes) for each in surveys)
    classless = sum(each.classless_objects for each in surveys)
    if not objects:
        raise EaseError(
            f"No object has a class in {fields.classes}; check --class-field."
            if classless
            else f"No point belongs to an object in {fields.instance}; check --instance-field."
        )
    for path, each in zip(paths, surveys, strict=True):
        if each.sprawling_id is not None and BACKGROUND not in fields.background:
            marker = marker_text(each.sprawling_id)
            raise EaseError(
                f"{path}: {fields.instance} {marker} spans the scan, which has little or no "
                f"background; pass --background {marker} if it means no object, "
                "or else --background -1."
            )
    mixed = sum(each.mixed_objects for each in surveys)
    if mixed > 0.1 * objects:
        raise EaseError(
            f"{mixed} of {objects} objects have several values of {fields.classes}; pass "
            "--ids-per-class if numbering starts again in each class, or leave out --class-field "
            "if the classes are parts of objects."
        )
    if classless:
        progress.note(
            f"{classless} of {objects + classless} objects have no object class in "
            f"{fields.classes}, so they are neither trained on nor scored."
        )
    if mostly := [path for path, each in zip(paths, surveys, strict=True) if each.other_background]:
        progress.note(
            f"{len(mostly)} of {len(paths)} files, such as {mostly[0]}, mark most background in "
            "another way; if the value of --background is an object there, renumber that object."
        )
    raw = [path for path, each in zip(paths, surveys, strict=True) if each.raw_predictions]
    note_raw_predictions(raw, len(paths), progress)


def voxel_size(surveys: Sequence[LabelSurvey]) -> float:
    """A round size that shows a typical object well, and is no finer than the points."""
    typical = np.median([size for each in surveys for size in each.object_sizes])
    spacing = np.median([each.spacing for each in surveys if each.object_sizes])
    wanted = max(typical / _VOXELS_ACROSS_OBJECT, spacing, _ROUND_SIZES[0])
    return round(float(_ROUND_SIZES[np.abs(np.log(_ROUND_SIZES / wanted)).argmin()]), 6)


def min_points(surveys: Sequence[LabelSurvey], share: float = 0.1) -> int:
    """ScanNet's limit, or STPLS3D's where ScanNet's would ignore over `share` of the objects."""
    small = np.quantile([points for each in surveys for points in each.object_points], share)
    return 100 if small >= 100 else 10


def is_upright(surveys: Sequence[LabelSurvey]) -> bool:
    return np.mean([each.has_up for each in surveys]).item() >= _UPRIGHT_SHARE
