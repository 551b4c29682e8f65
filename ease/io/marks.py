"""Recognising the files that ease wrote and that hold nothing of the user's."""

import re
from collections.abc import Callable
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from safetensors import SafetensorError, safe_open

from ease.core.errors import EaseError
from ease.io.columns import COLUMNS
from ease.io.edits import is_as_written
from ease.io.reading import open_cloud
from ease.io.seal import is_sealed
from ease.io.writing import SUFFIXES

GENERATOR = "ease"
ZIP_COMMENT = b"ease"

_HEAD_BYTES = 8192
_FIRST_COLUMNS = COLUMNS[: COLUMNS.index("box_yaw") + 1]  # every version's table starts with these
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
    header = _head(path).partition(b"\n")[0].rstrip()
    return header in (",".join(columns).encode() for columns in (COLUMNS, _FIRST_COLUMNS))


def is_object_cloud(path: Path) -> bool:
    return open_cloud(path).stamp.subset and _is_cloud(path)


def _is_cloud(path: Path) -> bool:
    """Not a scan that was given our fields in place, and not an output that has changed."""
    cloud = open_cloud(path)
    is_copy = bool(cloud.own_columns) and not cloud.stamp.in_place
    return is_copy and is_as_written(cloud)


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def _metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "np") as file:
        return file.metadata() or {}


def _is_page(path: Path) -> bool:
    return re.search(rb'<meta name="generator" content="ease"\s*/?>', _head(path)) is not None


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
