"""Reading points from text, a block of lines at a time."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ease.core.errors import EaseError
from ease.io.foreign.file import Block, ForeignFile
from ease.io.foreign.names import guessed_columns
from ease.io.foreign.text_layout import (
    COMMENT,
    MAX_LINE_LENGTH,
    MISSING,
    TextLayout,
    find_layout,
    first_lines,
    open_text,
)
from ease.io.source import TRUNCATED

BLOCK_CHARACTERS = 8 << 20
_COMMENT_LINES = re.compile(f"^{COMMENT.pattern}.*".encode(), re.MULTILINE)


def read(path: Path) -> ForeignFile:
    try:
        with open_text(path) as stream:
            layout = find_layout(first_lines(stream))
        blocks = _blocks(path, layout)
        return ForeignFile(path, blocks, units=layout.units, left_out=layout.left_out)
    except UnicodeDecodeError:
        raise EaseError("is not UTF-8 text; save it as UTF-8.") from None


def _blocks(path: Path, layout: TextLayout) -> Iterator[Block]:
    names = layout.names and [layout.names[index] for index in layout.numeric]
    counts, points = [layout.stated_count or 0], 0
    with open_text(path) as stream:
        for _ in range(layout.skipped_lines):
            stream.readline(MAX_LINE_LENGTH)
        while text := stream.read(BLOCK_CHARACTERS) + stream.readline(MAX_LINE_LENGTH):
            try:
                columns = _parse(text.encode(), layout, counts)
            except pa.ArrowInvalid as error:
                raise _first_bad_line(path, layout, error) from None
            if not names:
                is_pts = path.suffix.lower() == ".pts"
                names = guessed_columns(np.stack(columns).T, is_pts)
            points += len(columns[0])
            yield dict(zip(names, columns, strict=True))
    if points < sum(counts):  # a count that is too low loses nothing
        raise EaseError(TRUNCATED)


def _parse(text: bytes, layout: TextLayout, counts: list[int]) -> list[np.ndarray]:
    """The numeric columns, as float64. Counts between the rows are added to `counts`."""

    def odd_row(row: csv.InvalidRow) -> str:
        if layout.is_count(row.text):
            counts.append(int(row.text))
        return "error" if layout.problem(row.text) else "skip"

    if b"#" in text or b"/" in text:
        text = _COMMENT_LINES.sub(b"", text)
    if layout.separator == " ":
        text = _with_single_spaces(text)
    names = list(map(str, range(layout.width)))
    wanted = [names[index] for index in layout.numeric]
    table = csv.read_csv(
        pa.BufferReader(text + b"\n"),
        csv.ReadOptions(column_names=names, use_threads=False),
        csv.ParseOptions(delimiter=layout.separator, invalid_row_handler=odd_row),
        csv.ConvertOptions(
            column_types=dict.fromkeys(wanted, pa.float64()),
            include_columns=wanted,
            null_values=MISSING,
            decimal_point=layout.decimal_mark,
        ),
    )
    if all(column.null_count for column in table.columns):  # a spreadsheet's empty rows
        table = table.filter(np.any([column.is_valid() for column in table.columns], axis=0))
    return [column.to_numpy() for column in table.columns]


def _with_single_spaces(text: bytes) -> bytes:
    """Arrow takes every space for a separator, also those that only align the columns."""
    codes = np.frombuffer(b"\n" + text.replace(b"\t", b" ") + b"\n", np.uint8)
    repeated = (codes[1:] == ord(" ")) & (codes[:-1] <= ord(" "))
    codes = codes[1:][~repeated] if repeated.any() else codes[1:]
    trailing = (codes[:-1] == ord(" ")) & (codes[1:] == ord("\n"))
    return (codes[:-1][~trailing] if trailing.any() else codes).tobytes()


def _first_bad_line(path: Path, layout: TextLayout, error: Exception) -> EaseError:
    with open_text(path) as stream:
        lines = enumerate(iter(lambda: stream.readline(MAX_LINE_LENGTH), ""), start=1)
        for number, line in islice(lines, layout.skipped_lines, None):
            if problem := layout.problem(line := line.rstrip("\n")):
                return EaseError(f"{problem} in line {number}, {line[:60]!r}; correct that line.")
    return EaseError(f"has a row that cannot be read ({str(error)[:100]!r}); correct it.")
