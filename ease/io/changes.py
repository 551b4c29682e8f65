"""How a copy differs from its source, in terms that every format shares."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from io import BufferedWriter
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ease.core.progress import Progress
from ease.io.source import RGB, SPLAT_COLOURS, Chunk, CloudFile, free_name
from ease.io.stamp import Stamp


@dataclass(frozen=True)
class Changes:
    source: CloudFile
    fields: dict[str, np.dtype]
    stamp: Stamp
    recolour: bool
    subset: bool
    progress: Progress

    def note(self, message: str) -> None:
        self.progress.note(f"{self.source.path.name}: {message}")

    def survivors(
        self, wishes: Mapping[str, str], reserved: list[str], longest: int | None = None
    ) -> dict[str, str]:
        """The name of each column that is copied: its wish, unless something else has that name."""
        source = self.source
        replaced = {column for field, column in source.own_columns.items() if field in self.fields}
        if self.recolour and source.colour_columns != SPLAT_COLOURS:
            replaced.update(source.colour_columns)
        names: dict[str, str] = {}
        for column, wish in wishes.items():
            if column in replaced:
                continue
            taken = {*reserved, *names.values()}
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

    def write(
        self,
        chunk: Chunk,
        fields: Mapping[str, np.ndarray] | None = None,
        rgb: np.ndarray | None = None,
    ) -> None:
        """Append points, with a value for each added field and a colour if recolouring."""
        if (rgb is not None) != self.changes.recolour:
            raise ValueError("pass rgb if, and only if, the writer recolours")
        added = {name: (fields or {})[name] for name in self.changes.fields}
        colours = {} if rgb is None else dict(zip(RGB, rgb.T, strict=True))
        if len(chunk):
            self.write_rows(chunk, added, colours)
        self.written += len(chunk)

    @abstractmethod
    def write_rows(
        self, chunk: Chunk, added: dict[str, np.ndarray], colours: dict[str, np.ndarray]
    ) -> None: ...

    @abstractmethod
    def finish(self) -> None: ...


def copy_span(path: Path, start: int, end: int, stream: BinaryIO) -> None:
    block = 1 << 24
    with path.open("rb") as original:
        original.seek(start)
        for position in range(start, end, block):
            rest = memoryview(original.read(min(block, end - position)))
            while rest:  # an unbuffered stream may take only a part
                rest = rest[stream.write(rest) :]
