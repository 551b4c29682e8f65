"""Segmented files as one cloud, with one list of classes and ids that never collide."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.core.types import BACKGROUND
from ease.geometry.frame import Frame
from ease.io import Chunk, CloudFile, clouds_in, open_cloud, recorded_frame
from ease.io.columns import column_units
from ease.io.reading import system_key
from ease.io.repeats import Box
from ease.io.table import InstanceTable, TableBuilder

if TYPE_CHECKING:
    from pyproj import CRS

_LARGEST_ID = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Survey:
    """Files that share their ids and frame. An unrelated file is a survey of its own."""

    paths: list[Path]
    frame: Frame
    class_indices: np.ndarray  # for each of its classes the common one, and last BACKGROUND
    id_offset: int

    def classes(self, chunk: Chunk) -> np.ndarray:
        classes = chunk.field("class")  # an editor may have saved them as floats
        named = (classes >= 0) & (classes < len(self.class_indices) - 1)
        return self.class_indices[np.where(named, classes, BACKGROUND).astype(np.int32)]


def instance_ids(chunk: Chunk) -> np.ndarray:
    """An editor may have saved them as floats, with NaN for the points that it added."""
    ids = chunk.field("instance")
    return np.where(ids >= 0, ids, BACKGROUND).astype(np.int32) if ids.dtype.kind == "f" else ids


@dataclass
class Sources:
    """Only the first file stays open, since an open file may keep its points in memory."""

    first: CloudFile
    groups: list[list[Path]]
    count: int  # of points
    fields: set[str]  # of ours, that every file has
    crs: "CRS | None"
    class_names: list[str] = field(default_factory=list)
    boxes: dict[Path, Box] = field(default_factory=dict)  # of the files that record one
    surveys: list[Survey] = field(default_factory=list)  # filled in by `measure`

    @property
    def paths(self) -> list[Path]:
        return [path for group in self.groups for path in group]

    @property
    def name(self) -> str:
        others = len(self.paths) - 1
        return self.first.path.name + (f" and {others} more" if others else "")

    @cached_property
    def have_colour(self) -> bool:
        return all(self.open(path).statistics.colour_peak is not None for path in self.paths)

    def open(self, path: Path) -> CloudFile:
        return self.first if path == self.first.path else open_cloud(path)

    def chunks(self) -> Iterator[tuple[Survey, Chunk]]:
        for survey in self.surveys:
            for path in survey.paths:
                yield from ((survey, chunk) for chunk in self.open(path).chunks())

    def measure(self, inventory: bool, progress: Progress) -> InstanceTable:
        """Every object once, in order of id."""
        tables: list[InstanceTable] = []
        offset, has_objects = 0, "instance" in self.fields
        with progress.task("Measuring objects", self.count) as task:
            for paths in self.groups:
                source = self.open(paths[0])
                files = chain([source], map(open_cloud, paths[1:]))
                stream = (chunk for file in files for chunk in file.chunks(geometry_only=True))
                frame, chunks = _with_frame(source, stream)
                survey = Survey(paths, frame, self._join_classes(source), offset)
                if tables and column_units(survey.frame) != column_units(tables[0].frame):
                    raise EaseError(
                        f"{self.first.path} and {source.path} differ in their units; "
                        "export them separately."
                    )
                boxes = {path: self.boxes[path] for path in paths if path in self.boxes}
                builder = TableBuilder(survey.frame, inventory, boxes)
                for chunk in chunks if has_objects else ():
                    instance, scores = instance_ids(chunk), chunk.field("score")
                    builder.add_chunk(chunk, instance, survey.classes(chunk), scores)
                    offset = max(offset, survey.id_offset + int(instance.max(initial=-1)) + 1)
                    task.advance(len(chunk))
                table = builder.finish(tuple(self.class_names))
                _check_named(table, source)
                if offset - 1 > _LARGEST_ID:
                    raise EaseError(
                        f"The ids up to {source.path} are too large; export fewer files."
                    )
                tables.append(replace(table, instance=table.instance + survey.id_offset))
                self.surveys.append(survey)
        return replace(InstanceTable.joined(tables), class_names=tuple(self.class_names))

    def _join_classes(self, source: CloudFile) -> np.ndarray:
        """The first file's classes keep their indices. Later files' join them by name."""
        names = self.class_names
        if not names:
            names += source.class_names
            return np.array([*range(len(names)), BACKGROUND], np.int32)
        names += [name for name in dict.fromkeys(source.class_names) if name not in names]
        return np.array([*map(names.index, source.class_names), BACKGROUND], np.int32)


def _with_frame(source: CloudFile, chunks: Iterator[Chunk]) -> tuple[Frame, Iterator[Chunk]]:
    """Its frame needs its first chunk, which is then put back so as not to be decoded twice."""
    if not source.count:
        return recorded_frame(source), chunks
    first = next(chunks)
    return recorded_frame(source, first), chain(iter([first]), chunks)


def list_clouds(inputs: Sequence[Path]) -> list[Path]:
    """Files, and the clouds in folders, each once."""
    files: dict[Path, Path] = {}
    for path in inputs:
        found = clouds_in(path, labelled=True) if path.is_dir() else [path]
        files |= {file.resolve(): file for file in found}
    return list(files.values())


def open_sources(paths: Sequence[Path]) -> Sources:
    first = open_cloud(paths[0])
    sources = Sources(first, [], 0, {"instance", "edge"}, first.crs)
    groups: dict[object, list[Path]] = {}
    for number, source in enumerate(map(sources.open, paths)):
        own = {"instance", "edge"} & source.own_columns.keys()
        if not own & sources.fields:
            raise EaseError(
                f"{source.path} has not been segmented; run `ease predict` on it first."
            )
        if system_key(source.crs) != system_key(first.crs) and source.crs != first.crs:
            raise EaseError(
                f"{first.path} {_crs_in_words(first)}, but {source.path} {_crs_in_words(source)}; "
                "export them separately, or reproject them to one CRS."
            )
        sources.fields &= own
        sources.count += source.count
        if source.stamp.box:
            sources.boxes[source.path] = source.stamp.box
        groups.setdefault((source.stamp.survey or number, source.class_names), []).append(
            source.path
        )
    sources.groups = list(groups.values())
    return sources


def _check_named(table: InstanceTable, source: CloudFile) -> None:
    if len(classless := table.instance[table.classes < 0]):
        raise EaseError(
            f"Object {classless[0]} has no class that {source.path} names; give its points one, "
            f"from 0 to {len(source.class_names) - 1}."
            if source.class_names
            else f"{source.path} lacks the names of its classes; run ease predict again."
        )


def _crs_in_words(source: CloudFile) -> str:
    return f"is in {source.crs.name}" if source.crs else "has no CRS"
