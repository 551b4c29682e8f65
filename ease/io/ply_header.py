"""PLY headers, read as leniently as exporters write them and written strictly."""

import re
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from ease.core.errors import EaseError
from ease.io.stamp import BLANK, Stamp, decode_stamp

MAX_HEADER_BYTES = 1 << 20
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPE_NAMES = {
    "i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint",
    "i8": "int64", "u8": "uint64", "f2": "half", "f4": "float", "f8": "double",
}  # fmt: skip
TYPE_CODES = (
    {name: code for code, name in TYPE_NAMES.items()}
    | {np.dtype(code).name: code for code in TYPE_NAMES}
    | {"bool": "u1"}
)
STAMP_PREFIX = "comment ease "
BYTES_AS_TEXT = ("utf-8", "surrogateescape")  # gives any bytes back unchanged


@dataclass(frozen=True)
class Property:
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None = None  # set for a list

    def line(self) -> str:
        kind = TYPE_NAMES[self.dtype.str[1:]]
        if self.length_dtype is not None:
            kind = f"list {TYPE_NAMES[self.length_dtype.str[1:]]} {kind}"
        return f"property {kind} {self.name}"


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)

    @property
    def scalars(self) -> list[Property]:
        return [item for item in self.properties if item.length_dtype is None]

    @property
    def has_lists(self) -> bool:
        return len(self.scalars) < len(self.properties)

    @property
    def dtype(self) -> np.dtype:
        """Of one binary row without its lists."""
        return np.dtype([(item.name, item.dtype) for item in self.scalars])


@dataclass(frozen=True)
class Header:
    encoding: str
    elements: list[Element]
    comments: list[str] = field(default_factory=list)
    stamp: Stamp = BLANK

    @property
    def is_text(self) -> bool:
        return self.encoding == "ascii"

    def encode(self) -> bytes:
        lines = ["ply", f"format {self.encoding} 1.0", *self.comments, *_stamp_lines(self.stamp)]
        for element in self.elements:
            lines.append(f"element {element.name} {element.count}")
            lines += element.comments + [item.line() for item in element.properties]
        return "\n".join([*lines, "end_header", ""]).encode(*BYTES_AS_TEXT)


def _stamp_lines(stamp: Stamp) -> list[str]:
    if stamp == BLANK:
        return []
    # Some readers search for end_header anywhere, and some stop at long lines.
    text = stamp.encode().decode().replace("end_header", r"end\u005fheader")
    return [STAMP_PREFIX + part for part in re.findall(r".{1,200}(?:,|$)|.{200}", text)]


def read_header(stream: BinaryIO) -> Header:
    """Parse the header and leave the stream at the first row."""
    encoding = ""
    elements: list[Element] = []
    comments: list[str] = []
    stamp = ""
    for number, line in enumerate(_header_lines(stream), start=2):
        try:
            match line.split():
                case []:
                    pass
                case _ if line.startswith(STAMP_PREFIX) and (stamp or '{"version"' in line):
                    stamp += line.removeprefix(STAMP_PREFIX)
                case ["format", encoding, *_]:
                    order = BYTE_ORDERS[encoding]
                case ["element", name, count] if count.isdecimal() and encoding:
                    elements.append(Element(name, int(count)))
                case ["property", *words] if elements:
                    elements[-1].properties.append(_parse_property(words, order))
                case ["format" | "element" | "property", *_]:
                    raise ValueError
                case [word, *_]:
                    text = line.strip() if word in ("comment", "obj_info") else f"comment {line}"
                    in_element = elements and word != "obj_info"
                    (elements[-1].comments if in_element else comments).append(text)
        except (KeyError, ValueError):
            problem = f"has a header that is not PLY at line {number}, {line[:60]!r}"
            raise EaseError(f"{problem}; correct that line or export the file again.") from None
    for element in elements:
        if len({item.name for item in element.properties}) < len(element.properties):
            raise EaseError(f"names a property of {element.name!r} twice; rename one of them.")
    return Header(encoding, elements, comments, decode_stamp(stamp.encode(*BYTES_AS_TEXT)))


def _header_lines(stream: BinaryIO) -> list[str]:
    if len(stream.readline(MAX_HEADER_BYTES).split()) > 1:
        raise EaseError("has no line break after 'ply'; save it with LF or CRLF line ends.")
    lines: list[str] = []
    while stream.tell() < MAX_HEADER_BYTES and (line := stream.readline(MAX_HEADER_BYTES)):
        if line.strip() == b"end_header":
            return lines
        lines.append(line.rstrip(b"\r\n").decode(*BYTES_AS_TEXT))
    raise EaseError("has no end_header line in its first megabyte; copy or export it again.")


def _parse_property(words: list[str], order: str) -> Property:
    def dtype(name: str) -> np.dtype:
        return np.dtype(order + TYPE_CODES[name])

    match words:
        case ["list", length, kind, name] if dtype(length).kind != "f":
            return Property(name, dtype(kind), dtype(length))
        case [kind, *name_words] if name_words:
            return Property("_".join(name_words), dtype(kind))
    raise ValueError
