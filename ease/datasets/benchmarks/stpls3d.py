"""STPLS3D: simulated aerial photogrammetry, trained on whole scenes and scored in 50 m blocks."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.types import BACKGROUND, PointCloud, Scene
from ease.datasets.benchmarks.benchmark import Benchmark, find_below
from ease.datasets.benchmarks.number_table import colours, read_blocks
from ease.datasets.build import Note, Source
from ease.datasets.info import DatasetInfo, Split
from ease.datasets.labels import unlabelled
from ease.geometry.voxels import bounds
from ease.metrics.scoring import Scoring

# fmt: off
CLASSES = (
    "building", "low vegetation", "medium vegetation", "high vegetation", "vehicle", "truck",
    "aircraft", "military vehicle", "bike", "motorcycle", "light pole", "street sign", "clutter",
    "fence",
)
# fmt: on
_GROUND = len(CLASSES)
_BLOCK_METRES = 50
_LARGEST_DROPPED_BLOCK = 10_000


def _find_sources(root: Path, note: Note) -> list[Source]:
    sources = []
    for number in range(1, 29):
        split: Split = "test" if number > 25 else "train" if number % 5 else "val"
        for path in find_below(root, f"{number}_points_GTv3.txt")[:1]:
            sources.append(Source(path.stem, split, partial(_read, path, split), [path]))
    return sources


def _read(path: Path, split: Split, note: Note) -> Iterator[tuple[str, Scene]]:
    xyz, rgb, raw_labels = _read_columns(path, split, note)
    origin = bounds(xyz)[0]
    xyz -= origin

    def scene(rows: np.ndarray | slice, corner: np.ndarray) -> Scene:
        position = np.subtract(xyz[rows], corner, dtype=np.float64).astype(np.float32)
        cloud = PointCloud(position, rgb[rows], origin=origin + corner)
        return unlabelled(cloud) if split == "test" else _labelled(cloud, *raw_labels[rows].T)

    if split == "train":
        yield path.stem, scene(slice(None), np.zeros(3))
        return
    dropped = 0
    for number, (rows, corner) in enumerate(_official_blocks(xyz)):
        if len(rows) > _LARGEST_DROPPED_BLOCK:
            yield f"{path.stem}_0{number}", scene(rows, corner)
        else:
            dropped += len(rows) > 0
    if dropped:
        note(
            f"{path}: left out {dropped} blocks of at most {_LARGEST_DROPPED_BLOCK:,} points, "
            "as the benchmark does."
        )


def _read_columns(path: Path, split: Split, note: Note) -> tuple[np.ndarray, ...]:
    """Positions, colours, and the class and instance columns, which test scenes lack."""

    def refuse(damage: str) -> None:
        place = damage.rpartition(":")[0]
        raise EaseError(
            f"{place}, is damaged, and a submission needs every point; download it again."
        )

    blocks = (
        read_blocks(path, 6, ",", refuse) if split == "test" else read_blocks(path, 8, ",", note)
    )
    parts = [(rows[:, :3].copy(), colours(rows), rows[:, 6:].astype(np.int32)) for rows in blocks]
    if not parts:
        raise EaseError(f"{path} is empty; download it again.")
    return tuple(np.concatenate(column) for column in zip(*parts, strict=True))


def _official_blocks(xyz: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each block's rows and corner, in the order of their numbers. Borders belong to both sides."""
    x, y = xyz[:, 0], xyz[:, 1]
    lefts, bottoms = (range(0, max(math.ceil(axis.max()), 1), _BLOCK_METRES) for axis in (x, y))
    for left in lefts:
        strip = np.flatnonzero((x >= left) & (x <= left + _BLOCK_METRES))
        strip_y = y[strip]
        for bottom in bottoms:
            inside = (strip_y >= bottom) & (strip_y <= bottom + _BLOCK_METRES)
            yield strip[inside], np.array([left, bottom, 0.0])


def _labelled(cloud: PointCloud, semantic: np.ndarray, ids: np.ndarray) -> Scene:
    """An object takes the class of its first point. Classes above 14 are not evaluated."""
    inside = np.flatnonzero((ids >= 0) & (semantic >= 1) & (semantic <= len(CLASSES)))
    _, first, number = np.unique(ids[inside], return_index=True, return_inverse=True)
    instance = np.full(len(cloud), BACKGROUND, np.int32)
    label = np.where(semantic == 0, np.int32(_GROUND), np.int32(BACKGROUND))
    instance[inside], label[inside] = number, (semantic[inside[first]] - 1)[number]
    return Scene(cloud, instance, label)


STPLS3D = Benchmark(
    DatasetInfo(
        name="stpls3d",
        classes=CLASSES,
        background_kinds=("ground",),
        voxel_size=1 / 3,
        recipe="stpls3d",
        scoring=Scoring(10, background_is_void=True),
    ),
    _find_sources,
    how_to_get="get Synthetic_v3_InstanceSegmentation through https://github.com/meidachen/STPLS3D",
    source_count=25,
    raw_names=("stpls3d",),
    submission_ids=tuple(range(1, len(CLASSES) + 1)),
    submission_suffix="_inst_nostuff",
    most_workers=4,  # a scene takes gigabytes
)
