"""A first look at each file, and the dataset's settings that follow from it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from ease.core.errors import EaseError
from ease.core.types import BACKGROUND, PointCloud
from ease.datasets.own.fields import LabelFields, read_labelled
from ease.io import open_cloud
from ease.io.placement import UnknownUpError
from ease.io.reading import place_file

_VOXELS_ACROSS_OBJECT = 16
_ROUND_SIZES = np.outer(10.0 ** np.arange(-5, 3), [1, 1.5, 2, 2.5, 3, 4, 5, 7.5]).ravel()
_PROBES = 2000
_UPRIGHT_SHARE = 0.7  # of the files


class LabelSurvey(msgspec.Struct):
    object_classes: list[int]
    object_points: list[int]
    object_sizes: list[float]  # the mean side of each box
    mixed_objects: int
    background_classes: list[int]
    sprawling_id: float | None  # an id that looks more like "no object" than like one
    spacing: float
    has_up: bool


def survey(path: Path, fields: LabelFields, up: str, units: str | None) -> LabelSurvey:
    source = open_cloud(path)
    try:
        placement = place_file(source, up, units)
    except UnknownUpError:  # a fault only if the other files have an up axis
        placement = replace(place_file(source, "z", units), has_up=False)
    scene, labels = read_labelled(source, fields, placement.frame)
    count = len(labels.ids)
    if not len(scene.cloud):
        return LabelSurvey([], [], [], 0, [], None, 0, True)
    objects = scene.take(np.flatnonzero(scene.instance >= 0))
    low, high = np.full((2, 3, count), [[[np.inf]], [[-np.inf]]], np.float32)
    for axis, values in enumerate(objects.cloud.xyz.T):
        np.minimum.at(low[axis], objects.instance, values)
        np.maximum.at(high[axis], objects.instance, values)
    sizes, classes = (high - low).mean(axis=0), np.zeros(count, int)
    classes[objects.instance] = objects.label
    background = np.unique(scene.label[scene.instance == BACKGROUND])
    sprawling = None
    if count > 1 and not len(background):
        reach = (high - low)[:2].sum(axis=0) / max(np.ptp([low, high], axis=(0, 2))[:2].sum(), 1e-9)
        widest = max(0, count - 1, key=lambda index: reach[index])
        if reach[widest] > max(0.8, 1.3 * np.delete(reach, widest).mean()):
            sprawling = float(labels.ids[widest])
    return LabelSurvey(
        classes.tolist(),
        np.bincount(objects.instance).tolist(),
        sizes.tolist(),
        int(labels.mixed.sum()),
        background.tolist(),
        sprawling,
        _spacing(scene.cloud),
        placement.has_up,
    )


def _spacing(cloud: PointCloud) -> float:
    """The usual distance between points. A mesh's faces can be sampled as finely as needed."""
    from scipy.spatial import KDTree

    if len(cloud) < 2 or (cloud.faces is not None and len(cloud.faces)):
        return 0
    probes = cloud.xyz[np.random.default_rng(0).integers(len(cloud), size=_PROBES)]
    tree = KDTree(cloud.xyz, leafsize=64, balanced_tree=False, compact_nodes=False)
    return float(np.median(tree.query(probes, [2])[0]))


def refuse_doubtful_labels(surveys: Sequence[LabelSurvey], fields: LabelFields) -> None:
    objects = sum(len(each.object_classes) for each in surveys)
    if not objects:
        raise EaseError(
            f"No point belongs to an object in {fields.instance}; check --instance-field."
        )
    sprawling = [each.sprawling_id for each in surveys if each.sprawling_id is not None]
    marker = max(sprawling, key=sprawling.count, default=None)
    if marker is not None and not fields.background and 2 * sprawling.count(marker) >= len(surveys):
        raise EaseError(
            f"{fields.instance} {marker:.10g} spans the scan and no point is background; pass "
            f"--background {marker:.10g} if it means no object, or else --background -1."
        )
    mixed = sum(each.mixed_objects for each in surveys)
    if mixed > 0.1 * objects:
        raise EaseError(
            f"{mixed} of {objects} objects have several values of {fields.classes}; pass "
            "--ids-per-class if numbering starts again in each class, or leave out --class-field "
            "if the classes are parts of objects."
        )


def voxel_size(surveys: Sequence[LabelSurvey]) -> float:
    """A round size that shows a typical object well, and is no finer than the points."""
    typical = np.median([size for each in surveys for size in each.object_sizes])
    spacing = np.median([each.spacing for each in surveys if each.object_sizes])
    wanted = max(typical / _VOXELS_ACROSS_OBJECT, spacing, _ROUND_SIZES[0])
    return round(float(_ROUND_SIZES[np.abs(np.log(_ROUND_SIZES / wanted)).argmin()]), 6)


def min_points(surveys: Sequence[LabelSurvey]) -> int:
    """ScanNet's limit, or STPLS3D's where ScanNet's would ignore many of the objects."""
    small = np.percentile([points for each in surveys for points in each.object_points], 10)
    return 100 if small >= 100 else 10


def is_upright(surveys: Sequence[LabelSurvey]) -> bool:
    return np.mean([each.has_up for each in surveys]).item() >= _UPRIGHT_SHARE
