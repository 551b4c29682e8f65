"""Finding and splitting PLY rows, whose length varies in text files and wherever lists occur."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import numpy as np

from ease.core.errors import EaseError
from ease.io.ply_header import Element, Header, Property
from ease.io.source import TRUNCATED, UNCOUNTED

BLOCK_ROWS = 100_000
MAX_LINE_BYTES = 1 << 20
MAX_LIST_LENGTH = 1 << 20


def locate_elements(stream: BinaryIO, header: Header) -> list[int]:
    """Where each element starts and the last one ends. Fails unless all of them are whole."""
    size = os.fstat(stream.fileno()).st_size
    offsets = [stream.tell()]
    for element in header.elements:
        least = len(element.properties) if header.is_text else _least_row_bytes(element)
        if stream.tell() + element.count * least > size:
            raise EaseError(TRUNCATED)
        if element.count and element.properties:
            (_skip_text if header.is_text else _skip_binary)(stream, element)
        offsets.append(stream.tell())
    if header.elements and _has_more_rows(stream, header, size - stream.tell()):
        raise EaseError(UNCOUNTED)
    return offsets


def _has_more_rows(stream: BinaryIO, header: Header, remaining: int) -> bool:
    if not stream.read(4096).strip(b" \t\r\n\0\x1a"):
        return False
    last = header.elements[-1]
    return header.is_text or (not last.has_lists and remaining % (last.dtype.itemsize or 1) == 0)


def _least_row_bytes(element: Element) -> int:
    return sum(
        (item.dtype if item.length_dtype is None else item.length_dtype).itemsize
        for item in element.properties
    )


def text_rows(stream: BinaryIO, count: int) -> Iterator[list[bytes]]:
    """The next `count` lines that are not blank, in blocks."""
    lines = filter(None, map(bytes.strip, iter(lambda: stream.readline(MAX_LINE_BYTES), b"")))
    for start in range(0, count, BLOCK_ROWS):
        wanted = min(BLOCK_ROWS, count - start)
        if len(block := list(islice(lines, wanted))) < wanted:
            raise EaseError(TRUNCATED)
        yield block


def _skip_text(stream: BinaryIO, element: Element) -> None:
    for block in text_rows(stream, element.count):
        last = block[-1]
    split_text(last, element)


def split_text(row: bytes, element: Element) -> list[bytes]:
    """One cell for each property. A list's cell holds its length and its items."""
    words, cells, at = row.split(), [], 0
    for item in element.properties:
        is_list = item.length_dtype is not None and at < len(words) and words[at].isdigit()
        end = at + 1 + (int(words[at]) if is_list else 0)
        cells.append(b" ".join(words[at:end]))
        at = end
    if at != len(words):
        raise EaseError(
            f"has a row of {len(words)} values where its header promises {at}, "
            f"{row[:60].decode(errors='replace')!r}; correct it or export the file again."
        )
    return cells


def read_cells(stream: BinaryIO, element: Element) -> list[bytes]:
    """One cell for each property of the next binary row."""
    return [_read_cell(stream, item) for item in element.properties]


def _read_cell(stream: BinaryIO, item: Property) -> bytes:
    if item.length_dtype is None:
        return _read_exactly(stream, item.dtype.itemsize)
    head = _read_exactly(stream, item.length_dtype.itemsize)
    length = int.from_bytes(head, "big" if item.length_dtype.str[0] == ">" else "little")
    if length > MAX_LIST_LENGTH:
        raise EaseError(f"has a list of {length:,} items, so it is damaged; export it again.")
    return head + _read_exactly(stream, length * item.dtype.itemsize)


def _read_exactly(stream: BinaryIO, size: int) -> bytes:
    if len(content := stream.read(size)) < size:
        raise EaseError(TRUNCATED)
    return content


def read_uniform(stream: BinaryIO, element: Element, count: int) -> np.ndarray | None:
    """Binary rows whose lists are all as long as the first row's. Otherwise nothing is consumed."""
    start = stream.tell()
    layout: list[tuple[str, np.dtype, tuple[int, ...]]] = []
    lengths = {}
    for item, cell in zip(element.properties, read_cells(stream, element), strict=True):
        if item.length_dtype is None:
            layout.append((item.name, item.dtype, ()))
            continue
        length = (len(cell) - item.length_dtype.itemsize) // item.dtype.itemsize
        lengths[f"{item.name} length"] = length
        layout += [(f"{item.name} length", item.length_dtype, ())]
        layout += [(item.name, item.dtype, (length,))]
    stream.seek(start)
    if start + count * np.dtype(layout).itemsize <= os.fstat(stream.fileno()).st_size:
        rows = np.fromfile(stream, np.dtype(layout), count)
        if all((rows[name] == length).all() for name, length in lengths.items()):
            return rows
    stream.seek(start)
    return None


def _skip_binary(stream: BinaryIO, element: Element) -> None:
    if not element.has_lists:
        stream.seek(element.count * element.dtype.itemsize, os.SEEK_CUR)
        return
    for start in range(0, element.count, BLOCK_ROWS):
        count = min(BLOCK_ROWS, element.count - start)
        if read_uniform(stream, element, count) is None:
            from ease.io.ply_lists import find_rows  # numba is slow to import

            find_rows(stream, element, count)
