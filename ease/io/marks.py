"""Recognising the files that ease wrote and that hold nothing of the user's."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from safetensors import SafetensorError, safe_open

from ease.core.errors import EaseError
from ease.core.files import fingerprint
from ease.io.columns import COLUMNS
from ease.io.edits import carries_edits, is_as_written, is_unedited
from ease.io.reading import open_cloud
from ease.io.seal import is_sealed
from ease.io.source import CloudFile
from ease.io.writing import SUFFIXES

GENERATOR = "ease"
ZIP_COMMENT = b"ease"

_HEAD_BYTES = 8192
_FIRST_COLUMNS = COLUMNS[: COLUMNS.index("box_yaw") + 1]  # every version's table starts with these
_PAGE_MARKS = (
    rb'<meta name="generator" content="ease"\s*/?>',
    # How the pages of 0.1.0, which name no generator, begin.
    rb"""\n {6}content="default-src 'none'; [^\n]* img-src data:">\n"""
    rb'<link rel="icon" href="data:,">',
)
_UNREADABLE = (EaseError, OSError, BadZipFile, SafetensorError, ValueError)

Recogniser = Callable[[Path], bool]


def is_ours(path: Path, recogniser: Recogniser | None = None) -> bool:
    """Whether ease wrote this file. By default its extension says what to look for."""
    recogniser = recogniser or _BY_SUFFIX.get(path.suffix.lower())
    try:
        return recogniser is not None and path.is_file() and recogniser(path)
    except _UNREADABLE:
        return False


def is_model(path: Path) -> bool:
    return "ease-model" in _metadata(path)


def is_segmented(path: Path) -> bool:
    return "instance" in open_cloud(path).own_columns


def has_table_columns(path: Path) -> bool:
    """True of our CSV even if its cells were edited."""
    return _columns(path) in (COLUMNS, _FIRST_COLUMNS)


def predates_checksums(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES:
        return open_cloud(path).stamp.version == 1
    return _columns(path) == _FIRST_COLUMNS


def is_object_cloud(source: Path, path: Path) -> bool:
    """Of an earlier export, which one from `source` may replace."""
    if path.suffix.lower() not in SUFFIXES or not open_cloud(path).stamp.subset:
        return False
    return _is_cloud(path) or is_copy_of_corrected(source, path)


def is_copy_of_corrected(source: Path, path: Path) -> bool:
    """Its corrections are not the only ones, since `source` is the same scan and has its own."""
    if path.suffix.lower() not in SUFFIXES or not carries_edits(copy := open_cloud(path)):
        return False
    anchor = copy.stamp.anchor
    corrected = _corrected_anchor(source, fingerprint(0, [source]))
    return anchor is not None and anchor == corrected and _is_untouched_copy(copy)


@lru_cache(1)  # a folder of objects asks once for each
def _corrected_anchor(path: Path, _state: str) -> tuple[float, ...] | None:
    cloud = open_cloud(path)
    return None if is_unedited(cloud) else cloud.stamp.anchor


def _is_cloud(path: Path) -> bool:
    cloud = open_cloud(path)
    return not carries_edits(cloud) and _is_untouched_copy(cloud)


def _is_untouched_copy(cloud: CloudFile) -> bool:
    """Not a scan that was given our fields in place, and not an output that has changed."""
    return bool(cloud.own_columns) and not cloud.stamp.in_place and is_as_written(cloud)


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def _columns(path: Path) -> tuple[str, ...]:
    return tuple(_head(path).partition(b"\n")[0].rstrip().decode().split(","))


def _metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "np") as file:
        return file.metadata() or {}


def _is_page(path: Path) -> bool:
    return any(re.search(mark, _head(path)) for mark in _PAGE_MARKS)


def _is_submission(path: Path) -> bool:
    with ZipFile(path) as archive:
        return archive.comment == ZIP_COMMENT


def _is_vector_archive(path: Path) -> bool:
    with ZipFile(path) as archive:
        return archive.namelist() == ["vectors.npy", "texts.npy"]


_BY_SUFFIX: dict[str, Recogniser] = {
    **dict.fromkeys(SUFFIXES, _is_cloud),
    **dict.fromkeys((".csv", ".json", ".geojson", ".gpkg"), is_sealed),
    ".html": _is_page,
    ".htm": _is_page,
    ".png": lambda path: b"tEXtSoftware\0ease" in _head(path),
    ".glb": lambda path: f'"generator":"{GENERATOR}"'.encode() in _head(path),
    ".zip": _is_submission,
    ".npz": _is_vector_archive,
    ".safetensors": lambda path: _metadata(path).keys() == {"version", "texts", "encoder"},
}
