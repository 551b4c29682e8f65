"""Whether an output, and each of our fields in it, still holds what we wrote."""

import zlib
from weakref import WeakKeyDictionary

import numpy as np

from ease.io.source import CloudFile

EDITED = "--------"  # in place of a checksum, and as long, for values that came from a user

_edited: WeakKeyDictionary[CloudFile, frozenset[str]] = WeakKeyDictionary()


class Checksum:
    """Of all that is added, in order, whatever the chunks."""

    def __init__(self) -> None:
        self.crc = 0

    def add(self, values: np.ndarray) -> None:
        """A field's values count the same in any type that holds them."""
        if values.dtype.kind == "f":  # text holds a float32 only to that precision
            values = values.astype(np.float32)
        self.add_bytes(values.astype("<f8").data)

    def add_bytes(self, stored: bytes | memoryview) -> None:
        self.crc = zlib.crc32(stored, self.crc)

    def __str__(self) -> str:
        return f"{self.crc:08x}"


def edited_fields(source: CloudFile) -> frozenset[str]:
    """Ours that changed since we wrote them. Removing or reordering points changes them all."""
    if source.stamp.version == 1 or not source.own_columns:  # version 1 has no checksums
        return frozenset()
    if source not in _edited:
        found = {field: Checksum() for field in source.own_columns}
        for chunk in source.chunks():
            for field, column in source.own_columns.items():
                found[field].add(chunk.column(column))
        written = dict(zip(source.stamp.fields, source.stamp.checksums, strict=False))
        _edited[source] = frozenset(f for f in found if str(found[f]) != written.get(f))
    return _edited[source]


def is_unedited(source: CloudFile, *fields: str) -> bool:
    """Whether none of our fields, or none of those named, was changed. Reads the file once."""
    edited = edited_fields(source)
    return edited.isdisjoint(fields) if fields else not edited


def is_as_written(source: CloudFile) -> bool:
    """Whether no field was added or changed."""
    return source.stamp.points is not None and stored_checksum(source) == source.stamp.points


def carries_edits(source: CloudFile) -> bool:
    """Whether it was made from a file in which the user had changed our fields."""
    return EDITED in source.stamp.checksums


def stored_checksum(source: CloudFile) -> str:
    found = Checksum()
    for block in source.stored_points():
        found.add_bytes(block)
    return str(found)
