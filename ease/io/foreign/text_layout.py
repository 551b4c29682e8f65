"""How a text file lays out its points, judged by its first lines."""

import csv
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from ease.core.errors import EaseError
from ease.io.foreign.names import UNIT, named_columns, stated_units

SAMPLE_LINES = 200
MAX_LINE_LENGTH = 1 << 16
SEPARATORS = {";": "semicolons", "|": "bars", ",": "commas", "\t": "tabs", " ": "spaces"}
COMMENT = re.compile(r"[ \t]*(//|#(?![A-Z/0]+[!?]|N/A))")  # but not a spreadsheet's #DIV/0!
MISSING = ("", "NA", "N/A", "#N/A", "n/a", "null", "NULL", "None")
_GROUPED = re.compile(r"[+-]?\d{1,3}([\s,.']\d{3})+([.,]\d+)?")
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.I | re.ASCII)


@dataclass(frozen=True)
class TextLayout:
    skipped_lines: int  # before the first point
    separator: str
    decimal_mark: str
    width: int
    numeric: list[int]  # the columns that hold numbers
    names: list[str] | None  # of every column, if there is a header
    left_out: list[str]  # the columns that hold words
    stated_count: int | None  # a number alone on a line, as in PTS
    units: str | None  # of the axes, if the header gives any but metres

    def problem(self, line: str) -> str | None:
        """Why a line among the points is not one."""
        cells = split(line, self.separator)
        if not any(cells) or COMMENT.match(line) or self.is_count(line):
            return None
        if len(cells) != self.width:
            return f"does not have {self.width} values separated by {SEPARATORS[self.separator]}"
        other_mark = "," if self.decimal_mark == "." else "."
        for cell in (cells[index] for index in self.numeric):
            if cell not in MISSING and (other_mark in cell or not is_number(cell)):
                return f"has {cell[:30]!r} in place of a number such as 1234{self.decimal_mark}5"
        return None

    def is_count(self, line: str) -> bool:
        """PTS starts each of its scans with one."""
        return self.stated_count is not None and line.strip().isdecimal()


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig")


def first_lines(stream: TextIO) -> list[str]:
    lines = iter(lambda: stream.readline(MAX_LINE_LENGTH), "")
    return [line.rstrip("\n") for line in islice(lines, SAMPLE_LINES)]


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_rows(lines: list[str]) -> tuple[str, dict[int, list[str]]]:
    """The separator that gives the most numbers, and the cells of the lines that are numbers."""

    def rows_by(separator: str) -> dict[int, list[str]]:
        rows = {}
        for index, line in enumerate(lines):
            cells = split(line, separator)
            numbers = sum(map(is_number, cells))
            is_row = numbers >= 3 or (numbers == 2 and len(cells) <= 3)
            if is_row and not COMMENT.match(line):
                rows[index] = cells
        return rows

    def merit(choice: tuple[str, dict[int, list[str]]]) -> tuple[int, int]:
        rows = choice[1].values()
        return sum(is_number(cell) for row in rows for cell in row), -len(set(map(len, rows)))

    return max(((separator, rows_by(separator)) for separator in SEPARATORS), key=merit)


def find_layout(lines: list[str]) -> TextLayout:
    separator, found = find_rows(lines)
    widths = [len(row) for row in found.values()]
    width = max(widths, key=widths.count, default=0)
    rows = [row for row in found.values() if len(row) == width]
    columns = list(zip(*rows, strict=True))
    numeric = [index for index, cells in enumerate(columns) if any(map(is_number, cells))]
    if len(numeric) < 3:
        raise EaseError(
            f"has no rows of three or more numbers in its first {SAMPLE_LINES} lines; "
            "give each point a line with its x, y and z, without thousands separators."
        )
    start = min(found)
    above = [line.strip() for line in lines[:start] if any(split(line, separator))]
    counts = [int(line) for line in above[-1:] if line.isdecimal()]
    empty = [index for index, cells in enumerate(columns) if set(cells) <= set(MISSING)]
    # Numbers with thousands separators are reported, where words would be passed over.
    numeric = sorted({*numeric, *(i for i, c in enumerate(columns) if _GROUPED.fullmatch(c[0]))})
    words = [index for index in range(width) if index not in numeric and index not in empty]
    filled = max(numeric + words) + 1
    names, units = _header(above[: len(above) - len(counts)], separator, width, filled)
    if names:
        numeric = sorted({*numeric, *(i for i in empty if not names[i].startswith("column_"))})
        numeric = sorted({*numeric, *map(names.index, "xyz")})
    has_commas = any("," in cell and is_number(cell) for row in rows for cell in row)
    return TextLayout(
        start,
        separator,
        "," if has_commas else ".",
        width,
        numeric,
        names,
        [f"the words in column {names[i] if names else i + 1}" for i in words],
        counts[0] if counts else None,
        units,
    )


def _header(
    above: list[str], separator: str, width: int, filled: int
) -> tuple[list[str] | None, str | None]:
    """Names and units. Rows have `width` cells, and only empty ones after the first `filled`."""
    for line in reversed(above):
        for mark in (separator, *SEPARATORS):
            text = UNIT.sub("", line) if mark == " " else line
            titles = split(text.lstrip("#/ "), mark)
            if named_columns(titles) is None:
                continue
            if any(titles[width:]) or len(titles) < filled:
                raise EaseError(
                    f"has {len(titles)} names in its header, {line[:60]!r}, but {filled} values in "
                    "a row; give each column one name, and use commas only for one purpose."
                )
            return named_columns([*titles, *[""] * width][:width]), stated_units(line, mark)
    last = above[-1].lstrip("#/ ") if above else ""
    titles = [title for title in split(last, separator) if title]
    if len(titles) == filled and (filled > 3 or separator != " "):  # three words may be a title
        raise EaseError(f"has a header without x, y and z, {last[:60]!r}; rename those columns.")
    return None, None
