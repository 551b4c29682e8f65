"""Lidar as mapping agencies publish it: an ASPRS class on each point, and no objects."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from ease.core import asprs
from ease.core.errors import EaseError
from ease.core.types import BACKGROUND, UNSCORED, Scene
from ease.datasets.build import Note, Source, build_dataset
from ease.datasets.info import DatasetInfo, SceneInfo, VagueLabel
from ease.datasets.jobs import Workers
from ease.datasets.own.left_out import count_set_aside, note_lost_points
from ease.datasets.own.predicted import predicted_fields
from ease.datasets.own.splits import find_files, remember_splits
from ease.datasets.store import Dataset
from ease.geometry.cells import group_by_cell
from ease.geometry.components import connected_parts
from ease.geometry.density import point_spacing
from ease.geometry.strays import among_the_rest
from ease.io import find_frame, open_cloud
from ease.io.reading import cloud_in_frame
from ease.metrics.scoring import Scoring

_PLANTS = ("tree", "shrub")
_CLASSES, _SURFACES = ("building", *_PLANTS), ("ground", "bridge", "wire")
_CODES = {
    "building": (asprs.BUILDING,),
    "ground": (asprs.GROUND, asprs.KEY_POINT, asprs.WATER, asprs.RAIL, asprs.ROAD),
    "bridge": (asprs.BRIDGE,),
    "wire": (asprs.GUARD_WIRE, asprs.WIRE),
}
_VEGETATION = VagueLabel(_PLANTS, among=True)
# An unclassified point is none of the things that its file does classify.
_UNCLASSIFIED = {
    (buildings, plants): VagueLabel(("ground", *["building"] * buildings, *_PLANTS * plants), False)
    for buildings, plants in product([False, True], repeat=2)
}
_VAGUE = (_VEGETATION, *_UNCLASSIFIED.values())
_LABELS = (*_CLASSES, *_SURFACES, *_VAGUE)

_VOXEL_SIZE = 0.5  # metres, as are the next three
_LEAST_SPACING = 0.25  # of training points
_CLEAR_OF_GROUND = 0.3  # surveys differ on what lies lower
_LEAST_BUILDING_GAP = 1.0
_GAP_IN_SPACINGS = 2  # where points are sparse
_LEAST_POINTS = 10  # in a building
_SCENE_POINTS = 60_000  # about; a file is drawn in proportion to its size


def prepare_classified(
    folder: Path, source: Path, field: str, up: str, units: str | None, workers: Workers
) -> Dataset:
    info = DatasetInfo(
        name=folder.name,
        classes=_CLASSES,
        background_kinds=_SURFACES,
        vague_labels=_VAGUE,
        voxel_size=_VOXEL_SIZE,
        recipe="aerial",
        scoring=Scoring(_LEAST_POINTS),
    )
    files = find_files(source, folder, workers.progress)
    columns = (open_cloud(file.path).read_fields(field)[field] for file in files)
    if not any((codes == asprs.GROUND).any() for codes in columns):
        raise EaseError(
            f"No file in {source} has ground (ASPRS class 2) in {field}; "
            "for other kinds of labels, give --instance-field too."
        )
    options = field, up, units
    sources = [
        Source(name, split, partial(_read, path, name, split == "train", *options), [path], options)
        for path, name, split in files
    ]
    dataset = build_dataset(folder, info, sources, workers)
    remember_splits(folder, files)
    return dataset


def count_points(dataset: Dataset, scenes: Sequence[SceneInfo]) -> dict[str, int]:
    """By what the survey called them."""
    names = [*_CLASSES, *_SURFACES, "vegetation", *["unclassified"] * len(_UNCLASSIFIED)]
    names += ["not used", "not used"]  # for UNSCORED and BACKGROUND
    counts = dict.fromkeys((name for name in names if name not in _PLANTS), 0)
    for scene in scenes:
        for label, count in zip(*np.unique_counts(dataset.load(scene).label), strict=True):
            counts[names[label]] += int(count)
    return counts


def _read(
    path: Path, name: str, thin: bool, field: str, up: str, units: str | None, note: Note
) -> Iterator[tuple[str, Scene]]:
    source = open_cloud(path)
    cloud = cloud_in_frame(source, find_frame(source, up, units), with_normals=False)
    codes, kept = source.read_fields(field)[field], among_the_rest(cloud.xyz)
    note_lost_points(source, int(kept.sum()), note)
    noise = np.isin(codes, asprs.NOISE)  # in a field that is not LAS's own
    if noise.any() or count_set_aside(source):
        note("Left out the points that the files mark as noise or withheld.")
    if predicted_fields(source):
        note(
            "Some files come from `ease predict`; if it ran with --classify, "
            "their classes are predictions, which are now taken as the truth."
        )
    rows = np.flatnonzero(kept & ~noise)
    if thin:
        rows = rows[np.sort(group_by_cell(cloud.xyz[rows], _LEAST_SPACING).first_row)]
    cloud, codes = cloud.take(rows), codes[rows]
    if not (codes == asprs.GROUND).any():
        note(f"Left out {path}, which has no ground (ASPRS class 2) in {field}.")
        return
    spacing = point_spacing(cloud.xyz, len(cloud))
    scene = Scene(cloud, *label_points(cloud.xyz, codes, spacing))
    for index, block in enumerate(_blocks(cloud.xyz, np.arange(len(cloud)))):
        yield f"{name}-{index}", scene.take(block)


def label_points(
    xyz: np.ndarray, codes: np.ndarray, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's instance and label, from ASPRS codes. Buildings that touch are one."""
    from scipy.spatial import KDTree

    label = np.full(len(xyz), UNSCORED, np.int32)
    plants, buildings = np.isin(codes, asprs.VEGETATION), codes == asprs.BUILDING
    label[plants] = _LABELS.index(_VEGETATION)
    unclassified = _UNCLASSIFIED[bool(buildings.any()), bool(plants.any())]
    label[codes == asprs.UNCLASSIFIED] = _LABELS.index(unclassified)
    vague, ground = np.flatnonzero(label >= 0), xyz[codes == asprs.GROUND]
    nearest = KDTree(ground[:, :2]).query(xyz[vague, :2])[1]
    label[vague[np.abs(xyz[vague, 2] - ground[nearest, 2]) < _CLEAR_OF_GROUND]] = UNSCORED

    instance = np.full(len(xyz), UNSCORED, np.int32)
    for name, own_codes in _CODES.items():
        rows = np.isin(codes, own_codes)
        label[rows] = _LABELS.index(name)
        instance[rows] = BACKGROUND if name in _SURFACES else UNSCORED
    if buildings.any():
        gap = max(_LEAST_BUILDING_GAP, _GAP_IN_SPACINGS * spacing)
        part = connected_parts(xyz[buildings] * np.array([1, 1, 0], np.float32), gap)
        instance[buildings] = np.where(np.bincount(part)[part] >= _LEAST_POINTS, part, UNSCORED)
    return instance, label


def _blocks(xyz: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """These rows, halved across their longer side until each part is about a scene's worth."""
    if len(rows) < 1.5 * _SCENE_POINTS:
        yield rows
        return
    across = xyz[rows, :2]
    order = np.argsort(across[:, np.ptp(across, axis=0).argmax()], kind="stable")
    for half in np.array_split(rows[order], 2):
        yield from _blocks(xyz, np.sort(half))
