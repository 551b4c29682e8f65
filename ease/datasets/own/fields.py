"""Reading ground truth from the fields of a user's file."""

from dataclasses import dataclass, replace

import numpy as np

from ease.core.errors import EaseError
from ease.core.types import BACKGROUND, UNSCORED, Scene
from ease.datasets.labels import renumbered
from ease.geometry.frame import Frame
from ease.geometry.meshes import faces_among
from ease.geometry.strays import among_the_rest
from ease.io import CloudFile
from ease.io.reading import cloud_in_frame

_MIXED_SHARE = 0.2  # of an object's points; fewer in another class are taken as slips


@dataclass(frozen=True)
class LabelFields:
    """Where a file keeps its labels, and how they are written."""

    instance: str
    classes: str | None = None
    background: tuple[float, ...] = ()  # instance values besides -1, NaN and the no-data value
    unscored: tuple[float, ...] = ()  # instance values besides -2
    ids_per_class: bool = False  # instance numbers start again in each class


@dataclass(frozen=True)
class Labels:
    instance: np.ndarray  # as in a Scene
    label: np.ndarray  # as in a Scene, but holding the class field's own values
    ids: np.ndarray  # what the file calls each instance
    mixed: np.ndarray  # bool per instance: many of its points had another class


def read_labelled(source: CloudFile, fields: LabelFields, frame: Frame) -> tuple[Scene, Labels]:
    """The points that have a position, without strays, and any faces among them."""
    cloud = cloud_in_frame(source, frame, with_normals=False)
    rows = np.flatnonzero(among_the_rest(cloud.xyz))
    labels = read_labels(source, fields, rows)
    cloud = replace(cloud.take(rows), faces=faces_among(cloud.faces, rows, len(cloud)))
    return Scene(cloud, labels.instance, labels.label), labels


def finite_rows(xyz: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isfinite(xyz[:, 0] + xyz[:, 1] + xyz[:, 2]))


def read_labels(source: CloudFile, fields: LabelFields, rows: np.ndarray) -> Labels:
    """An object takes the class of most of its points, and is unscored if they have none."""
    values = source.read_fields(*filter(None, (fields.instance, fields.classes)))
    ids, instance = _instances(source, fields, values[fields.instance][rows])
    if fields.classes is None:
        return Labels(instance, instance.clip(max=0), ids, np.zeros(len(ids), bool))
    label = _class_values(source, fields.classes, values[fields.classes][rows])
    instance[label == UNSCORED] = UNSCORED
    ids, instance = ids[np.unique(instance[instance >= 0])], renumbered(instance)
    inside = instance >= 0
    pairs, pair, sizes = np.unique(
        instance[inside].astype(np.int64) << 32 | label[inside] - UNSCORED,
        return_inverse=True,
        return_counts=True,
    )
    owners, pair_labels = pairs >> 32, (pairs & 0xFFFFFFFF) + UNSCORED
    if fields.ids_per_class:
        ids, owners, instance[inside] = ids[owners], np.arange(len(pairs)), pair
    by_size = np.lexsort((sizes, owners))
    largest = by_size[np.flatnonzero(np.diff(owners[by_size], append=-1))]
    mixed = sizes[largest] < (1 - _MIXED_SHARE) * np.bincount(owners, sizes)
    classes = pair_labels[largest]
    label[inside] = np.where(classes < 0, UNSCORED, classes)[instance[inside]]
    unscored = (instance == UNSCORED) | (label == UNSCORED)
    instance[unscored] = label[unscored] = UNSCORED
    kept = classes >= 0
    return Labels(renumbered(instance), label, ids[kept], mixed[kept])


def _instances(
    source: CloudFile, fields: LabelFields, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    ids, index = np.unique(values, return_inverse=True)
    background = _among(ids, fields.background)
    unscored = _among(ids, fields.unscored) | (ids == UNSCORED) & ~background
    background |= (ids == BACKGROUND) | _is_missing(source, fields.instance, ids)
    objects = ~(background | unscored)
    _require_whole(source, fields.instance, ids[objects])
    if (ids[objects] < 0).any():
        value = f"{ids[objects][0]:.10g}"
        raise EaseError(
            f"{source.path}: {fields.instance} holds {value}; say what that means with "
            f"--background {value} (no object) or --unscored {value} (not known)."
        )
    numbers = np.select([unscored, background], [UNSCORED, BACKGROUND], np.cumsum(objects) - 1)
    return ids[objects], numbers.astype(np.int32)[index]


def _class_values(source: CloudFile, name: str, values: np.ndarray) -> np.ndarray:
    codes, index = np.unique(values, return_inverse=True)
    none = _is_missing(source, name, codes) | (codes < 0)
    _require_whole(source, name, codes[~none])
    if codes[~none].max(initial=0) > np.iinfo(np.uint16).max:
        raise EaseError(f"{source.path}: {name} holds values above 65535; check --class-field.")
    label = np.where(none, BACKGROUND, codes.astype(np.float64))
    return np.where(codes == UNSCORED, UNSCORED, label).astype(np.int32)[index]


def _is_missing(source: CloudFile, name: str, values: np.ndarray) -> np.ndarray:
    no_data = source.no_data(name)
    return _among(values, (np.nan,) if no_data is None else (np.nan, no_data))


def _among(values: np.ndarray, markers: tuple[float, ...]) -> np.ndarray:
    return np.isin(values, markers) | (np.isnan(values) & np.isnan(markers).any())


def _require_whole(source: CloudFile, name: str, values: np.ndarray) -> None:
    fractions = values[~np.isfinite(values) | (values != np.round(values))]
    if len(fractions):
        raise EaseError(
            f"{source.path}: {name} holds {fractions[0]:g}, but labels are whole numbers; "
            f"choose among {', '.join(source.field_names)}."
        )
