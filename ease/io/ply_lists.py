"""Binary PLY rows that hold lists. Where a row starts depends on every row before it."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from numba import njit

from ease.core.errors import EaseError
from ease.io.ply_header import Element
from ease.io.source import TRUNCATED

# How one property is stored. A scalar has no length bytes.
_CELL = np.dtype([("item_bytes", "i8"), ("length_bytes", "i8"), ("big_endian", "?")])


def find_rows(stream: BinaryIO, element: Element, count: int) -> np.ndarray:
    """Pass the next `count` rows. Returns int64 [count + 1]: their starts, and the last end."""
    bounds, start = np.empty(count + 1, np.int64), stream.tell()
    if not _find_rows(_mapped(stream), start, _cells(element), bounds):
        raise EaseError(TRUNCATED)
    stream.seek(bounds[-1])
    return bounds


def rebuild_rows(
    stream: BinaryIO, element: Element, spans: np.ndarray, kept: Sequence[bool], tails: np.ndarray
) -> np.ndarray:
    """The bytes of the rows at `spans` [n, 2]: their `kept` properties, then `tails` [n, bytes]."""
    out = np.empty((spans[:, 1] - spans[:, 0]).sum() + tails.size, np.uint8)
    spans = np.ascontiguousarray(spans)
    size = _rebuild_rows(_mapped(stream), spans, _cells(element), np.array(kept), tails, out)
    if size < 0:
        raise EaseError(TRUNCATED)
    return out[:size]


def _mapped(stream: BinaryIO) -> np.ndarray:
    position = stream.tell()
    data = np.asarray(np.memmap(stream, np.uint8, "r"))
    stream.seek(position)
    return data


def _cells(element: Element) -> np.ndarray:
    cells = np.zeros(len(element.properties), _CELL)
    for cell, item in zip(cells, element.properties, strict=True):
        cell["item_bytes"] = item.dtype.itemsize
        if item.length_dtype is not None:
            cell["length_bytes"] = item.length_dtype.itemsize
            cell["big_endian"] = item.length_dtype.str[0] == ">"
    return cells


@njit(cache=True, inline="always")
def _cell_end(data: np.ndarray, at: int, cell: np.void) -> int:
    """Beyond the end of `data` if the cell is not whole."""
    width = cell["length_bytes"]
    length = 0 if width else 1
    for place in range(width):
        if at + width > len(data) or length > len(data):
            return len(data) + 1
        length = length * 256 + data[at + (place if cell["big_endian"] else width - 1 - place)]
    return at + width + length * cell["item_bytes"]


@njit(cache=True)
def _find_rows(data: np.ndarray, at: int, cells: np.ndarray, bounds: np.ndarray) -> bool:
    bounds[0] = at
    for row in range(1, len(bounds)):
        for index in range(len(cells)):
            at = _cell_end(data, at, cells[index])
        if at > len(data):
            return False
        bounds[row] = at
    return True


@njit(cache=True)
def _rebuild_rows(
    data: np.ndarray,
    spans: np.ndarray,
    cells: np.ndarray,
    kept: np.ndarray,
    tails: np.ndarray,
    out: np.ndarray,
) -> int:
    size = 0
    for row in range(len(spans)):
        at = spans[row, 0]
        for index in range(len(cells)):
            end = _cell_end(data, at, cells[index])
            if end > min(spans[row, 1], len(data)):  # the file changed after it was read
                return -1
            if kept[index]:
                for place in range(at, end):
                    out[size] = data[place]
                    size += 1
            at = end
        for place in range(tails.shape[1]):
            out[size] = tails[row, place]
            size += 1
    return size
