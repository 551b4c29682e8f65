"""A segmented file, narrowed to the objects that pass the filters."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.core.types import BACKGROUND
from ease.export.palette import NOTHING, SURFACES, class_colours, instance_colours, surface_colours
from ease.geometry.frame import Frame
from ease.io import Chunk, CloudFile, open_cloud, recorded_frame
from ease.io.table import InstanceTable, TableBuilder, read_table

Colouring = Literal["instance", "class", "photo", "edge"]


@dataclass(frozen=True)
class Segmented:
    """Points refer to objects by their row in `table`; the rest are BACKGROUND.

    A point with a class but no object belongs to a surface, such as the ground or loose canopy.
    """

    source: CloudFile
    frame: Frame
    table: InstanceTable
    progress: Progress
    wanted_classes: tuple[int, ...] = ()  # none stands for all

    @classmethod
    def open(
        cls,
        path: Path,
        classes: Sequence[str] = (),
        min_score: float = 0,
        progress: Progress = SILENT,
    ) -> Self:
        source = open_cloud(path)
        if not {"instance", "edge"} & source.own_columns.keys():
            raise EaseError(f"{path} has not been segmented; run `ease predict` on it first.")
        frame = recorded_frame(source)
        if "instance" in source.own_columns:
            with progress.task("Measuring objects"):
                table = read_table(source, frame)
        else:
            table = TableBuilder(frame).finish(())
        keep = table.scores >= np.float32(min_score)
        wanted = tuple(_class_indices(classes, table.class_names))
        if wanted:
            keep &= np.isin(table.classes, wanted)
        return cls(source, frame, table.take(keep), progress, wanted)

    @property
    def has_instances(self) -> bool:
        """False for a file that holds only edges."""
        return "instance" in self.source.own_columns

    @property
    def colourings(self) -> list[Colouring]:
        """The colourings that this file allows, the default first."""
        allowed: dict[Colouring, bool] = {
            "instance": self.has_instances,
            "class": self.has_instances,
            "edge": "edge" in self.source.own_columns,
            "photo": self.source.statistics.colour_peak is not None,
        }
        return [name for name, possible in allowed.items() if possible]

    def parts(self, label: str) -> Iterator[tuple[Chunk, np.ndarray]]:
        """Stream the file: each chunk, and the table row of each of its points."""
        ids = np.append(self.table.instance, BACKGROUND)
        with self.progress.task(label, self.source.count) as task:
            for chunk in self.source.chunks():
                instance = chunk.field("instance") if self.has_instances else np.zeros(len(chunk))
                rows = np.searchsorted(ids[:-1], instance)
                found = (ids[rows] == instance) & (rows < len(ids) - 1)
                yield chunk, np.where(found, rows, BACKGROUND).astype(np.int32)
                task.advance(len(chunk))

    def labels(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """Whether each point is in an object, and its class, whatever the filters."""
        if not self.has_instances:
            return np.zeros(len(chunk), bool), np.full(len(chunk), BACKGROUND, np.int32)
        classes = chunk.field("class")
        named = (classes >= 0) & (classes < len(self.table.class_names))
        return chunk.field("instance") >= 0, np.where(named, classes, BACKGROUND).astype(np.int32)

    def surfaces(self, chunk: Chunk) -> np.ndarray:
        """The class of each point of a surface that passes the filter; the rest are BACKGROUND."""
        is_object, classes = self.labels(chunk)
        classes[is_object] = BACKGROUND
        if self.wanted_classes:
            classes[~np.isin(classes, self.wanted_classes)] = BACKGROUND
        return classes

    def surface_colours(self, colouring: Colouring) -> np.ndarray:
        """A colour for each class. The last is the background's, which class -1 selects."""
        colours = surface_colours(self.table.class_names, muted=colouring != "class")
        return np.vstack([colours, NOTHING]).astype(np.uint8)

    def surface_names(self, surfaces: np.ndarray) -> dict[int, str]:
        """What a legend calls each of the classes among these points."""
        present = np.unique(surfaces[surfaces >= 0]).tolist()
        names = {index: self.table.class_names[index] for index in present}
        return {
            i: name if name in SURFACES else f"{name}, in no object" for i, name in names.items()
        }

    def object_colours(self, colouring: Colouring) -> np.ndarray:
        """A colour for each table row. The last is the background's, which row -1 selects."""
        if colouring == "class":
            return class_colours(np.append(self.table.classes, BACKGROUND))
        return instance_colours(np.append(self.table.instance, BACKGROUND))

    def class_counts(self) -> list[tuple[int, str, int]]:
        """Index, name and number of objects for each class present, the most common first."""
        classes, counts = np.unique(self.table.classes, return_counts=True)
        return [
            (int(classes[at]), self.table.class_names[classes[at]], int(counts[at]))
            for at in np.argsort(-counts, kind="stable")
        ]


def objects_in_words(count: int) -> str:
    return "1 object" if count == 1 else f"{count:,} objects"


def _class_indices(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    def plain(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    indices = []
    for name in wanted:
        exact = [index for index, known in enumerate(names) if known == name]
        alike = [index for index, known in enumerate(names) if plain(known) == plain(name)]
        if not alike:
            known = ", ".join(names) or "none"
            raise EaseError(f"There is no class {name!r}; this file's classes are: {known}.")
        indices += exact or alike
    return indices
