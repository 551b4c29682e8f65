"""The note that an output carries about what we added to it."""

import json

import msgspec

from ease.core.errors import EaseError

FORMAT_VERSION = 2


class Stamp(msgspec.Struct, frozen=True, omit_defaults=True):
    version: int
    fields: tuple[str, ...] = ()  # ours to replace, unlike a user's fields of the same name
    classes: tuple[str, ...] = ()
    up: str = "auto"  # how `predict` or `edges` read the file
    units: str | None = None
    crs: str | None = None  # WKT; only in PLY, which has no place of its own for it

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
