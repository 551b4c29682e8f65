"""Reading ground truth from the fields of a user's file."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.types import BACKGROUND, UNSCORED, Scene
from ease.datasets.labels import renumbered
from ease.datasets.own.predicted import field_name, predicted_fields
from ease.geometry.frame import Frame
from ease.geometry.meshes import faces_among
from ease.geometry.strays import among_the_rest
from ease.io import CloudFile, open_cloud
from ease.io.reading import cloud_in_frame

_MIXED_SHARE = 0.2  # of an object's points; fewer in another class are taken as slips
_LEAST_POINTS_PER_ID = 10  # on average, for fractions to be ids and not measurements
# What lidR and others write for "none", and what becomes of it in a float32.
_NO_VALUE = (
    *(sign * float(np.finfo(kind).max) for kind in ("f4", "f8") for sign in (1, -1)),
    *(np.nan, np.inf, -np.inf, float(np.finfo("f8").tiny)),
)


@dataclass(frozen=True)
class LabelFields:
    """Where a file keeps its labels, and how they are written."""

    instance: str
    classes: str | None = None
    background: tuple[float, ...] = ()  # instance values besides -1, NaN and the no-data value
    unscored: tuple[float, ...] = ()  # instance values besides -2
    ids_per_class: bool = False  # instance numbers start again in each class
    model_surfaces: tuple[int, ...] | None = None  # if a model gave the classes: its surfaces

    @property
    def names(self) -> list[str]:
        return [name for name in (self.instance, self.classes) if name]


NO_FIELDS = LabelFields("")


@dataclass(frozen=True)
class Labels:
    instance: np.ndarray  # as in a Scene
    label: np.ndarray  # as in a Scene, but holding the class field's own values
    ids: np.ndarray  # what the file calls each instance
    mixed: np.ndarray  # bool per instance: many of its points had another class
    classless: int = 0  # objects that are unscored for lack of a class


def open_labelled(path: Path, fields: LabelFields) -> CloudFile:
    """Where the labels live in Classification, 7 and 18 are not noise, nor is 2 the ground."""
    source = open_cloud(path)
    if "classification" in (field_name(source, name) for name in fields.names):
        source.is_lidar = False
    return source


def read_labelled(source: CloudFile, fields: LabelFields, frame: Frame) -> tuple[Scene, Labels]:
    """The measured points, without strays, and any faces among them."""
    cloud = cloud_in_frame(source, frame, with_normals=False)
    rows = np.flatnonzero(among_the_rest(cloud.xyz))
    labels = read_labels(source, fields, rows)
    cloud = replace(cloud.take(rows), faces=faces_among(cloud.faces, rows, len(cloud)))
    return Scene(cloud, labels.instance, labels.label), labels


def finite_rows(xyz: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isfinite(xyz[:, 0] + xyz[:, 1] + xyz[:, 2]))


def read_labels(source: CloudFile, fields: LabelFields, rows: np.ndarray) -> Labels:
    """An object takes the class of most of its points, and is unscored if they have none."""
    instance_field = field_name(source, fields.instance)
    ids, instance = _instances(source, instance_field, fields, rows)
    if fields.classes is None:
        return Labels(instance, instance.clip(max=0), ids, np.zeros(len(ids), bool))
    label = read_classes(source, fields.classes, rows)
    if fields.model_surfaces is not None:
        label = _after_correction(source, instance, label, fields.model_surfaces, rows)
    instance[label == UNSCORED] = UNSCORED
    ids, instance = ids[np.unique(instance[instance >= 0])], renumbered(instance)
    inside = instance >= 0
    # One number for each pair, with the instance in the high half and the label in the low.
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
    return Labels(renumbered(instance), label, ids[kept], mixed[kept], int((~kept).sum()))


def marker_text(value: float) -> str:
    """As an option must give it."""
    return repr(float(value)).removesuffix(".0")


def read_classes(source: CloudFile, name: str, rows: np.ndarray) -> np.ndarray:
    name = field_name(source, name)
    codes, index = np.unique(source.read_fields(name)[name][rows], return_inverse=True)
    none = _is_missing(source, name, codes) | (codes < 0)
    _require_whole(source, name, codes[~none])
    if codes[~none].max(initial=0) > np.iinfo(np.uint16).max:
        raise EaseError(f"{source.path}: {name} holds values above 65535; check --class-field.")
    label = np.where(none, BACKGROUND, codes.astype(np.float64))
    return np.where(codes == UNSCORED, UNSCORED, label).astype(np.int32)[index]


def majority_classes(instance: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Per object, the commonest of its points' classes, or BACKGROUND if none has one."""
    from scipy.sparse import csr_array

    if (count := instance.max(initial=-1) + 1) <= 0:
        return np.empty(0, np.int32)
    voters = (instance >= 0) & (label >= 0)
    votes = np.ones(voters.sum(), np.int32), (instance[voters], label[voters] + 1)
    table = csr_array(votes, (count, label.max(initial=0) + 2))
    return np.ravel(table.argmax(axis=1)).astype(np.int32) - 1


def _after_correction(
    source: CloudFile,
    instance: np.ndarray,
    label: np.ndarray,
    surfaces: tuple[int, ...],
    rows: np.ndarray,
) -> np.ndarray:
    """People who move points into or out of a predicted object seldom change their class too."""
    of_object = (label >= 0) & ~np.isin(label, surfaces)
    classes = majority_classes(instance, np.where(of_object, label, BACKGROUND))
    added = (instance >= 0) & ~of_object & (label != UNSCORED)
    label[added] = classes[instance[added]]
    if score := predicted_fields(source).get("score"):
        was_in_object = source.read_fields(score)[score][rows] > 0
        label[was_in_object & of_object & (instance == BACKGROUND)] = BACKGROUND
    return label


def _instances(
    source: CloudFile, name: str, fields: LabelFields, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    ids, index = np.unique(source.read_fields(name)[name][rows], return_inverse=True)
    background = _among(ids, fields.background)
    unscored = _among(ids, fields.unscored) | (ids == UNSCORED) & ~background
    background |= (ids == BACKGROUND) | _is_missing(source, name, ids)
    objects = ~(background | unscored)
    plain = ids[objects]
    if ids.itemsize == 8 and len(rows) >= _LEAST_POINTS_PER_ID * len(ids):
        # lidR can make an id of a time, or of two coordinates' bits.
        plain = plain[(plain == np.round(plain)) & (plain >= np.iinfo(np.int32).min)]
    _require_whole(source, name, plain)
    if (plain < 0).any():
        value = marker_text(plain[0])
        raise EaseError(
            f"{source.path}: {name} holds {value}; say what that means with "
            f"--background {value} (no object) or --unscored {value} (not known)."
        )
    numbers = np.select([unscored, background], [UNSCORED, BACKGROUND], np.cumsum(objects) - 1)
    return ids[objects], numbers.astype(np.int32)[index]


def _is_missing(source: CloudFile, name: str, values: np.ndarray) -> np.ndarray:
    no_data = source.no_data(name)
    return _among(values, _NO_VALUE if no_data is None else (*_NO_VALUE, no_data))


def _among(values: np.ndarray, markers: tuple[float, ...]) -> np.ndarray:
    return np.isin(values, markers) | (np.isnan(values) & np.isnan(markers).any())


def _require_whole(source: CloudFile, name: str, values: np.ndarray) -> None:
    fractions = values[values != np.round(values)]
    if len(fractions):
        raise EaseError(
            f"{source.path}: {name} holds {fractions[0]:g}, but labels are whole numbers; "
            f"choose among {', '.join(source.field_names)}."
        )
