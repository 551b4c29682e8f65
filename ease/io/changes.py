"""How a copy differs from its source, in terms that every format shares."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from io import BufferedWriter
from pathlib import Path
from typing import BinaryIO

import numpy as np
from msgspec.structs import replace as restamp

from ease.core.files import read_span
from ease.core.progress import Progress
from ease.io.edits import EDITED, Checksum
from ease.io.source import RGB, SPLAT_COLOURS, Chunk, CloudFile, free_name
from ease.io.stamp import Stamp

CLASSIFICATION = "classification"


@dataclass(frozen=True)
class Changes:
    source: CloudFile
    fields: dict[str, np.dtype]
    own_columns: dict[str, str]  # the source's, less edited ones that become the user's
    edited: frozenset[str]  # our fields in the copy that carry on a user's edits
    stamp: Stamp
    recolour: bool
    classify: bool
    subset: bool
    progress: Progress

    def note(self, message: str) -> None:
        self.progress.note(f"{self.source.path.name}: {message}")

    def survivors(
        self, wishes: Mapping[str, str], reserved: list[str], longest: int | None = None
    ) -> dict[str, str]:
        """The name of each column that is copied: its wish, unless something else has that name."""
        source = self.source
        replaced = {column for field, column in self.own_columns.items() if field in self.fields}
        if self.recolour and source.colour_columns != SPLAT_COLOURS:
            replaced.update(source.colour_columns)
        if self.classify:
            fields = source.field_of_column
            replaced.update([c for c in fields if fields[c].lower() == CLASSIFICATION][:1])
        own = set(self.own_columns.values()) - replaced
        names: dict[str, str] = {}
        for column, wish in wishes.items():
            if column in replaced:
                continue
            taken = {*reserved, *names.values(), *(wishes[other] for other in own - {column})}
            if wish in taken:
                taken.update(wishes.values())
            names[column] = free_name(wish, taken, longest)
            if names[column] != wish:
                self.note(f"your field {column!r} is kept as {names[column]!r}.")
        return names


class Writer(ABC):
    """Writes a copy of a file, a chunk at a time."""

    def __init__(self, changes: Changes, stream: BufferedWriter) -> None:
        self.changes = changes
        self.stream = stream
        self.written = 0
        self.checksums = {field: Checksum() for field in changes.stamp.fields}
        self.stored = Checksum()  # `write_rows` adds the bytes that it stores

    def write(
        self,
        chunk: Chunk,
        fields: Mapping[str, np.ndarray] | None = None,
        rgb: np.ndarray | None = None,
        classification: np.ndarray | None = None,
    ) -> None:
        """Append points, with a value for each added field, and any new colours and ASPRS codes."""
        if (rgb is not None) != self.changes.recolour:
            raise ValueError("pass rgb if, and only if, the writer recolours")
        if (classification is not None) != self.changes.classify:
            raise ValueError("pass classification if, and only if, the writer classifies")
        added = {
            name: np.asarray((fields or {})[name], dtype)
            for name, dtype in self.changes.fields.items()
        }
        for field, checksum in self.checksums.items():
            checksum.add(added[field] if field in added else chunk.field(field))
        if classification is not None:
            added[CLASSIFICATION] = classification.astype(np.uint8)
        colours = {} if rgb is None else dict(zip(RGB, rgb.T, strict=True))
        if len(chunk):
            self.write_rows(chunk, added, colours)
        self.written += len(chunk)

    def stamped(self, stamp: Stamp) -> Stamp:
        """With the checksums so far. Its length never changes, so a header can be filled in."""
        edited = self.changes.edited
        checksums = (EDITED if f in edited else str(self.checksums[f]) for f in stamp.fields)
        return restamp(stamp, checksums=tuple(checksums), points=stamp.points and str(self.stored))

    @abstractmethod
    def write_rows(
        self, chunk: Chunk, added: dict[str, np.ndarray], colours: dict[str, np.ndarray]
    ) -> None:
        """`added` holds our fields in order, and then any new Classification."""

    @abstractmethod
    def finish(self) -> None: ...


def copy_span(path: Path, start: int, end: int, stream: BinaryIO) -> None:
    for block in read_span(path, start, end):
        rest = memoryview(block)
        while rest:  # an unbuffered stream may take only a part
            rest = rest[stream.write(rest) :]
