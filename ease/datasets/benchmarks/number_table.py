"""Large text files of numbers, in which a few lines may be damaged."""

import codecs
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.datasets.build import Note

_BLOCK_BYTES = 1 << 22
_MOST_DAMAGED_LINES = 20


def read_blocks(
    path: Path, columns: int, delimiter: str | None, note: Note
) -> Iterator[np.ndarray]:
    """The rows as float64, a block at a time. Damaged lines are reported and left out."""
    damaged = 0

    def parse(text: bytes, first_line: int) -> Iterator[np.ndarray]:
        nonlocal damaged
        if not text or text.isspace():
            return
        rows = _rows(text, columns, delimiter)
        middle = text.rfind(b"\n", 0, len(text) // 2) + 1 or text.find(b"\n", 0, -1) + 1
        if rows is not None:
            yield rows
        elif middle:
            yield from parse(text[:middle], first_line)
            yield from parse(text[middle:], first_line + text.count(b"\n", 0, middle))
        elif (damaged := damaged + 1) > _MOST_DAMAGED_LINES:
            raise not_a_table
        else:
            note(f"{path}, line {first_line}: not {columns} numbers, so it is left out.")

    separators = "commas" if delimiter else "spaces"
    not_a_table = EaseError(
        f"{path} should have {columns} numbers on each line, separated by {separators}; "
        "download it again."
    )
    line, kept = 1, 0
    with path.open("rb") as file:
        while text := (file.read(_BLOCK_BYTES) + file.readline()).removeprefix(codecs.BOM_UTF8):
            for rows in parse(text, line):
                kept += len(rows)
                yield rows
            line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
    if damaged > kept:
        raise not_a_table


def colours(rows: np.ndarray) -> np.ndarray:
    return rows[:, 3:6].clip(0, 255).round().astype(np.uint8)


def _rows(text: bytes, columns: int, delimiter: str | None) -> np.ndarray | None:
    with suppress(ValueError):
        rows = np.loadtxt(
            io.BytesIO(text), delimiter=delimiter, comments=None, ndmin=2, encoding="latin1"
        )
        if rows.shape[1] == columns and np.isfinite(rows).all():
            return rows
    return None
