"""Segmented files, narrowed to the objects that pass the filters."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.core.types import BACKGROUND
from ease.export.palette import NOTHING, SURFACES, class_colours, instance_colours, surface_colours
from ease.export.sources import Sources, Survey, open_sources
from ease.io import Chunk
from ease.io.table import InstanceTable

Colouring = Literal["instance", "class", "photo", "edge"]


class Part(NamedTuple):
    survey: Survey
    chunk: Chunk
    rows: np.ndarray  # int32: the table row of each point, or BACKGROUND

    def take(self, points: np.ndarray) -> "Part":
        return Part(self.survey, self.chunk.take(points), self.rows[points])


@dataclass(frozen=True)
class Segmented:
    """Points refer to objects by their row in `table`; the rest are BACKGROUND.

    A point with a class but no object belongs to a surface, such as the ground or loose canopy.
    """

    sources: Sources
    table: InstanceTable
    progress: Progress
    surface_classes: tuple[int, ...] | None = None  # those that pass the filters; None for all

    @classmethod
    def open(
        cls,
        paths: Path | Sequence[Path],
        classes: Sequence[str] = (),
        min_score: float = 0,
        instances: Sequence[int] = (),
        inventory: bool = False,
        progress: Progress = SILENT,
    ) -> Self:
        sources = open_sources([paths] if isinstance(paths, Path) else paths)
        table = sources.measure(inventory, progress)
        keep = table.scores >= np.float32(min_score)
        wanted = tuple(_class_indices(classes, table.class_names)) or None
        if wanted:
            keep &= np.isin(table.classes, wanted)
        if missing := sorted(set(instances) - set(table.instance.tolist())):
            raise EaseError(
                f"There is no object {missing[0]} in {sources.name}; export a .csv to see the ids."
            )
        if instances:
            keep &= np.isin(table.instance, instances)
        return cls(sources, table.take(keep), progress, wanted or (() if instances else None))

    @property
    def has_instances(self) -> bool:
        """False for files that hold only edges."""
        return "instance" in self.sources.fields

    @property
    def colourings(self) -> list[Colouring]:
        """The colourings that every file allows, the default first."""
        allowed: dict[Colouring, bool] = {
            "instance": self.has_instances,
            "class": self.has_instances,
            "edge": "edge" in self.sources.fields,
            "photo": self.sources.have_colour,
        }
        return [name for name, possible in allowed.items() if possible]

    def parts(self, label: str) -> Iterator[Part]:
        """Stream the files."""
        ids = np.append(self.table.instance, BACKGROUND)
        with self.progress.task(label, self.sources.count) as task:
            for survey, chunk in self.sources.chunks():
                instance = chunk.field("instance") if self.has_instances else np.zeros(len(chunk))
                instance = np.where(instance < 0, BACKGROUND, instance + survey.id_offset)
                rows = np.searchsorted(ids[:-1], instance)
                found = (ids[rows] == instance) & (rows < len(ids) - 1)
                yield Part(survey, chunk, np.where(found, rows, BACKGROUND).astype(np.int32))
                task.advance(len(chunk))

    def to_metres(self, survey: Survey, xyz: np.ndarray) -> np.ndarray:
        """Upright, and from a place that is the same for all files."""
        return replace(survey.frame, anchor=self.table.frame.anchor).to_metres(xyz)

    def box_centres(self) -> np.ndarray:
        """[objects, 3], as `to_metres` gives them."""
        surveys = self.sources.surveys
        starts = np.searchsorted(self.table.instance, [survey.id_offset for survey in surveys])
        centres = np.split(self.table.box_centre, starts[1:])
        return np.vstack(list(map(self.to_metres, surveys, centres)))

    def object_name(self, row: int) -> str:
        """The id keeps names unique, and a class name gives only its letters and digits."""
        table = self.table
        name = re.sub(r"\W+", "-", table.class_names[table.classes[row]])[:40].strip("-")
        return f"{name or 'object'}_{table.instance[row]:0{len(str(table.instance[-1]))}}"

    def labels(self, part: Part) -> tuple[np.ndarray, np.ndarray]:
        """Whether each point is in an object, and its class, whatever the filters."""
        chunk = part.chunk
        if not self.has_instances:
            return np.zeros(len(chunk), bool), np.full(len(chunk), BACKGROUND, np.int32)
        return chunk.field("instance") >= 0, part.survey.classes(chunk)

    def surfaces(self, part: Part) -> np.ndarray:
        """The class of each point of a surface that passes the filter; the rest are BACKGROUND."""
        is_object, classes = self.labels(part)
        classes[is_object] = BACKGROUND
        if self.surface_classes is not None:
            classes[~np.isin(classes, self.surface_classes)] = BACKGROUND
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
            raise EaseError(f"There is no class {name!r}; the classes are: {known}.")
        indices += exact or alike
    return indices
