"""Reading PLY."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from ease.core.errors import EaseError
from ease.core.files import read_span
from ease.io import ply_rows
from ease.io.ply_header import Element, read_header
from ease.io.source import CHUNK_POINTS, SCALAR_PREFIX, TRUNCATED, CloudFile, naming

if TYPE_CHECKING:
    from pyproj import CRS

# What a record holds of a row whose length varies. No property has a space in its name.
RAW_ROW = "raw row"  # text: its bytes
ROW_SPAN = "row span"  # binary: where it starts and ends in the file


def _axes(element: Element) -> list[str]:
    names = {item.name.lower(): item.name for item in reversed(element.scalars)}
    return [names[axis] for axis in "xyz" if axis in names]


class PlyFile(CloudFile):
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as stream:
            self.header = read_header(stream)
            self.offsets = ply_rows.locate_elements(stream, self.header)
        candidates = [element for element in self.header.elements if len(_axes(element)) == 3]
        if not candidates:
            raise EaseError("has no element with x, y and z properties, so it holds no points.")
        self.points = max(candidates, key=lambda element: (element.name == "vertex", element.count))
        self.position = self.header.elements.index(self.points)
        self.axes = _axes(self.points)
        self.count = self.points.count
        self.stamp = self.header.stamp
        # Text often has more digits than the float that its header declares.
        self.value_types = {
            item.name: np.dtype("f8")
            if self.header.is_text and item.dtype.kind == "f"
            else item.dtype.newbyteorder("=")
            for item in self.points.scalars
        }
        self.columns = {n: dtype for n, dtype in self.value_types.items() if n not in self.axes}
        stored = self.offsets[self.position + 1] - self.offsets[self.position]
        self.decoded_bytes = stored * (3 if self.header.is_text or self.points.has_lists else 1)

    def spell(self, field: str) -> str:
        return SCALAR_PREFIX + field

    def decode(self, records: np.ndarray, column: str) -> np.ndarray:
        return records[column].astype(self.value_types[column])

    def coordinates(self, records: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.stack([records[axis] for axis in self.axes], dtype=np.float64).T

    @cached_property
    def stated_crs(self) -> "CRS | None":
        if self.stamp.crs is None:
            return None
        from ease.io.crs import parse_wkt

        return parse_wkt(self.stamp.crs)

    def faces(self) -> np.ndarray | None:
        from ease.io.ply_mesh import read_triangles

        with naming(self.path), self.path.open("rb") as stream:
            return read_triangles(stream, self.header, self.offsets, self.count)

    def cells(self, row: bytes) -> list[bytes]:
        """A row of text, split by property."""
        return ply_rows.split_text(row, self.points) if self.points.has_lists else row.split()

    def read_records(self, geometry_only: bool) -> Iterator[np.ndarray]:
        with self.path.open("rb") as stream:
            stream.seek(self.offsets[self.position])
            if self.header.is_text:
                yield from map(self._parse, ply_rows.text_rows(stream, self.count))
                return
            step = min(CHUNK_POINTS, (64 << 20) // self.points.dtype.itemsize)
            for start in range(0, self.count, step):
                wanted = min(step, self.count - start)
                if self.points.has_lists:
                    records = self._read_with_lists(stream, wanted)
                elif len(records := np.fromfile(stream, self.points.dtype, wanted)) < wanted:
                    raise EaseError(TRUNCATED)
                yield records

    def stored_points(self) -> Iterator[bytes]:
        start, end = self.offsets[self.position : self.position + 2]
        return read_span(self.path, start, end)

    def _read_with_lists(self, stream: BinaryIO, count: int) -> np.ndarray:
        from ease.io.ply_lists import find_rows  # numba is slow to import

        bounds = find_rows(stream, self.points, count)
        spans = np.column_stack([bounds[:-1], bounds[1:]])
        scalars = [item.length_dtype is None for item in self.points.properties]
        rows = self.rebuild_rows(spans, scalars, spans.view(np.uint8))
        return rows.view([*self.points.dtype.descr, (ROW_SPAN, np.int64, 2)])

    def rebuild_rows(self, spans: np.ndarray, kept: list[bool], tails: np.ndarray) -> np.ndarray:
        """The bytes of binary rows with lists: their `kept` properties, and then `tails`."""
        from ease.io.ply_lists import rebuild_rows

        with self.path.open("rb") as stream:
            return rebuild_rows(stream, self.points, spans, kept, tails)

    def _without_lists(self, row: bytes) -> bytes:
        pairs = zip(self.points.properties, self.cells(row), strict=True)
        return b" ".join(cell for item, cell in pairs if item.length_dtype is None)

    def _parse(self, rows: list[bytes]) -> np.ndarray:
        plain = list(map(self._without_lists, rows)) if self.points.has_lists else rows
        values = self._parse_text(plain)
        records = np.empty(len(rows), [*self.value_types.items(), (RAW_ROW, object)])
        records[RAW_ROW] = rows
        for name, dtype in self.value_types.items():
            with np.errstate(invalid="ignore"):
                records[name] = values[name]
            if dtype.kind != "f" and (wrong := records[name] != values[name]).any():
                raise EaseError(
                    f"has the value {values[name][wrong][0]:g} in {name!r}, which its header "
                    f"declares as {dtype}; change that property's type to double."
                )
        return records

    def _parse_text(self, rows: list[bytes]) -> np.ndarray:
        width = len(self.value_types)
        dtype = np.dtype([(name, "f8") for name in self.value_types])
        try:
            return np.loadtxt(rows, dtype, comments=None, ndmin=1, encoding="latin-1")
        except ValueError:
            row = next((row for row in rows if not _holds_numbers(row, width)), rows[0])
            raise EaseError(
                f"has a row that is not {width} numbers separated by spaces, "
                f"{row[:60].decode(errors='replace')!r}; correct it or export the file again."
            ) from None


def _holds_numbers(row: bytes, count: int) -> bool:
    try:
        return len([float(word) for word in row.split()]) == count
    except ValueError:
        return False
