"""The note that an output carries about what we added to it."""

import json

import msgspec

from ease.core.errors import EaseError

FORMAT_VERSION = 2


class Stamp(msgspec.Struct, frozen=True, omit_defaults=True):
    version: int
    fields: tuple[str, ...] = ()  # ours to replace, unlike a user's fields of the same name
    checksums: tuple[str, ...] = ()  # of each of `fields`, as we wrote it
    points: str | None = None  # the checksum of all that is stored for the points, as we wrote it
    classes: tuple[str, ...] = ()
    surfaces: int | None = None  # how many of the last classes form no objects, if that is known
    up: str = "auto"  # how `predict` or `edges` read the file: an axis or a vector
    units: str | None = None  # None if the CRS or degrees gave the scale
    anchor: tuple[float, float, float] | None = None  # the frame's zero, which spares a pass
    in_place: bool = False  # the file replaced its source, so it may be the user's only copy
    subset: bool = False  # it holds some of its source's points, such as one object's
    crs: str | None = None  # WKT; only in PLY, which has no place of its own for it
    survey: str | None = None  # equal in the files that were segmented together, which share ids
    box: tuple[float, float, float, float, float, float] | None = None  # of a survey's file

    def encode(self) -> bytes:
        """One line of ASCII JSON, since other readers refuse anything else in a header."""
        return json.dumps(msgspec.to_builtins(self), separators=(",", ":")).encode()


BLANK = Stamp(FORMAT_VERSION)


def decode_stamp(text: bytes) -> Stamp:
    try:
        stamp = msgspec.json.decode(text, type=Stamp)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return BLANK  # missing or mangled, so every field counts as the user's and is kept
    if stamp.version > FORMAT_VERSION:
        raise EaseError("was written by a newer version of ease; upgrade to read it.")
    return stamp
