"""ScanNet v2 and ScanNet200: the same room meshes, with 18 or 198 object classes."""

import csv
import io
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from ease.core.errors import EaseError
from ease.core.files import read_text
from ease.core.types import BACKGROUND, PointCloud, Scene
from ease.datasets.benchmarks import scannet_tables as tables
from ease.datasets.benchmarks.benchmark import Benchmark, find_below
from ease.datasets.build import Note, Source
from ease.datasets.info import DatasetInfo, Split
from ease.datasets.labels import unlabelled
from ease.geometry.normals import mesh_normals
from ease.geometry.superpoints import mesh_superpoints
from ease.io import read_cloud
from ease.metrics.scoring import Scoring

_LABEL_TABLE = "scannetv2-labels.combined.tsv"
_SCAN = "scene[0-9][0-9][0-9][0-9]_[0-9][0-9]"
_Json = TypeVar("_Json")


class _Segments(msgspec.Struct, rename="camel"):
    seg_indices: list[int]


class _Group(msgspec.Struct):
    segments: list[int]
    label: str


class _Aggregation(msgspec.Struct, rename="camel"):
    seg_groups: list[_Group]


@dataclass(frozen=True)
class _LabelSet:
    column: str  # of the label table
    classes: dict[int, str]
    background: dict[int, str]


def _find_sources(labels: _LabelSet, root: Path, note: Note) -> list[Source]:
    sources = []
    if scans := find_below(root, f"scans/{_SCAN}"):
        table = _find_table(root, scans[0].parent)
        label_of = _read_table(table, labels)
    for folder in scans:
        files = [
            _required(folder, ending)
            for ending in ("_vh_clean_2.ply", "_vh_clean_2.0.010000.segs.json", ".aggregation.json")
        ]
        split: Split = "val" if int(folder.name[5:9]) in tables.VAL_SPACES else "train"
        read = partial(_read_labelled, files, label_of, len(labels.classes))
        sources.append(Source(folder.name, split, read, [*files, table]))
    for folder in find_below(root, f"scans_test/{_SCAN}"):
        mesh = _required(folder, "_vh_clean_2.ply")
        sources.append(Source(folder.name, "test", partial(_read_test, mesh), [mesh]))
    return sources


def _required(folder: Path, ending: str) -> Path:
    path = folder / f"{folder.name}{ending}"
    if not path.is_file():
        raise EaseError(f"{path} is missing; download ScanNet's {ending} files too.")
    return path


def _find_table(root: Path, scans: Path) -> Path:
    for path in find_below(root, _LABEL_TABLE):
        return path
    raise EaseError(f"{scans.parent / _LABEL_TABLE} is missing; download ScanNet's label map too.")


def _read_table(path: Path, labels: _LabelSet) -> dict[str, int]:
    """Our label for each raw category. Where a category is repeated, its first row counts."""
    rows = csv.DictReader(io.StringIO(read_text(path)), delimiter="\t")
    try:
        ids = {row["raw_category"]: int(row[labels.column] or 0) for row in reversed(list(rows))}
    except (KeyError, ValueError, csv.Error):
        raise EaseError(f"{path} is not ScanNet's label table; download it again.") from None
    if not ids or (len(ids) > 500 and len(labels.classes.keys() - ids.values()) > 10):
        raise EaseError(f"{path} lacks many of the classes; download the current label map.")
    index = {value: label for label, value in enumerate(labels.classes | labels.background)}
    return {category: index[value] for category, value in ids.items() if value in index}


def _read_json(path: Path, kind: type[_Json]) -> _Json:
    try:
        return msgspec.json.decode(read_text(path), type=kind)
    except msgspec.DecodeError as error:
        raise EaseError(f"{path} is damaged ({error}); download it again.") from None


def _read_mesh(path: Path) -> tuple[PointCloud, np.ndarray]:
    cloud = read_cloud(path, "z", "m")
    if cloud.faces is None or not np.isfinite(cloud.xyz).all():
        raise EaseError(f"{path} is not one of ScanNet's meshes; download it again.")
    return replace(cloud, normals=mesh_normals(cloud.xyz, cloud.faces)), cloud.faces


def _read_test(mesh: Path, note: Note) -> Scene:
    cloud, faces = _read_mesh(mesh)
    return replace(unlabelled(cloud), superpoint=mesh_superpoints(cloud.xyz, faces))


def _read_labelled(
    files: list[Path], label_of: dict[str, int], class_count: int, note: Note
) -> Scene:
    """What is not of a listed class is background: a negative in training, and void in scoring."""
    mesh, segments, aggregation = files
    cloud, _ = _read_mesh(mesh)
    ids, superpoint = np.unique(_read_json(segments, _Segments).seg_indices, return_inverse=True)
    if len(superpoint) != len(cloud):
        raise EaseError(f"{segments} does not match {mesh.name}; download both again.")
    instance, label = np.full((2, len(ids)), BACKGROUND, np.int32)
    # Later groups win, which also deals with the scan that lists all of its groups twice.
    for number, group in enumerate(_read_json(aggregation, _Aggregation).seg_groups):
        members, kind = np.isin(ids, group.segments), label_of.get(group.label, BACKGROUND)
        instance[members] = number if 0 <= kind < class_count else BACKGROUND
        label[members] = kind
    return Scene(cloud, instance[superpoint], label[superpoint], superpoint=superpoint)


def _benchmark(name: str, labels: _LabelSet, groups: dict[str, dict[int, str]]) -> Benchmark:
    ids = tuple(labels.classes)
    info = DatasetInfo(
        name=name,
        classes=tuple(labels.classes.values()),
        background_kinds=tuple(labels.background.values()),
        voxel_size=0.02,
        recipe=name,
        scoring=Scoring(
            background_is_void=True,
            groups={group: tuple(map(ids.index, members)) for group, members in groups.items()},
        ),
    )
    return Benchmark(
        info,
        partial(_find_sources, labels),
        how_to_get=f"request scans/ and {_LABEL_TABLE} at https://github.com/ScanNet/ScanNet",
        source_count=1513,
        raw_names=(name, "scannet", "scannet200"),
        submission_ids=ids,
    )


SCANNET = _benchmark(
    "scannet", _LabelSet("nyu40id", tables.NYU40_CLASSES, tables.NYU40_BACKGROUND), {}
)
SCANNET200 = _benchmark(
    "scannet200",
    _LabelSet("id", tables.SCANNET200_CLASSES, tables.SCANNET200_BACKGROUND),
    tables.SCANNET200_GROUPS,
)
