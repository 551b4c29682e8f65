"""Recognising the files that ease wrote, by what each format holds."""

import re
import sqlite3
from collections.abc import Callable, Collection
from contextlib import closing
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import msgspec
from safetensors import SafetensorError, safe_open

from ease.core.errors import EaseError
from ease.io.columns import COLUMNS, CROWN_COLUMN, ROOF_COLUMNS
from ease.io.edits import has_edited_codes, is_unedited
from ease.io.reading import open_cloud
from ease.io.writing import SUFFIXES

MAP_LAYERS = FOOTPRINT_LAYER, TREETOP_LAYER = "objects", "treetops"
GENERATOR = "ease"
ZIP_COMMENT = b"ease"

_HEAD_BYTES = 8192
_FIRST_COLUMNS = COLUMNS[: COLUMNS.index("box_yaw") + 1]  # every version's table starts with these
_FIRST_MAP_FIELDS = {"instance", "class", "score", "points", "area_m2", "height_m"}
_TABLE_KEYS = {"version", "source", "crs", "classes", "objects"}
_SCORES_KEYS = {"version", "classes", "mean", "any_class"}
_UNREADABLE = (EaseError, OSError, BadZipFile, SafetensorError, ValueError, sqlite3.Error)

Recogniser = Callable[[Path], bool]


class _Feature(msgspec.Struct):
    properties: dict[str, msgspec.Raw]


class _FeatureCollection(msgspec.Struct):
    name: str
    features: list[_Feature]


def is_ours(path: Path, recogniser: Recogniser | None = None) -> bool:
    """Whether ease wrote this file. By default its extension says what to look for."""
    recogniser = recogniser or _BY_SUFFIX.get(path.suffix.lower())
    try:
        return recogniser is not None and path.is_file() and recogniser(path)
    except (*_UNREADABLE, msgspec.DecodeError):
        return False


def is_model(path: Path) -> bool:
    return "ease-model" in _metadata(path)


def is_segmented(path: Path) -> bool:
    return "instance" in open_cloud(path).own_columns


def is_object_cloud(path: Path) -> bool:
    return open_cloud(path).stamp.subset and _is_cloud(path)


def _is_cloud(path: Path) -> bool:
    """Not a scan that was given our fields in place, and not a corrected output."""
    cloud = open_cloud(path)
    is_copy = bool(cloud.own_columns) and not cloud.stamp.in_place
    return is_copy and is_unedited(cloud) and not has_edited_codes(cloud)


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def _metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "np") as file:
        return file.metadata() or {}


def _is_table(path: Path) -> bool:
    header = _head(path).partition(b"\n")[0].rstrip()
    return header in (",".join(columns).encode() for columns in (COLUMNS, _FIRST_COLUMNS))


def _is_json(path: Path) -> bool:
    keys = msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw]).keys()
    return keys >= _TABLE_KEYS or keys >= _SCORES_KEYS


def _are_map_fields(names: Collection[str]) -> bool:
    return _FIRST_MAP_FIELDS <= set(names) <= {*COLUMNS, *ROOF_COLUMNS, CROWN_COLUMN}


def _is_geojson(path: Path) -> bool:
    layer = msgspec.json.decode(path.read_bytes(), type=_FeatureCollection)
    return layer.name in MAP_LAYERS and all(_are_map_fields(f.properties) for f in layer.features)


def _is_geopackage(path: Path) -> bool:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        (layer,), *others = database.execute("SELECT table_name FROM gpkg_contents").fetchall()
        columns = database.execute("SELECT name FROM pragma_table_info(?)", [layer])
        fields = {name for (name,) in columns} - {"fid", "geom"}
    return layer in MAP_LAYERS and not others and _are_map_fields(fields)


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
    ".csv": _is_table,
    ".json": _is_json,
    ".geojson": _is_geojson,
    ".gpkg": _is_geopackage,
    ".html": _is_page,
    ".htm": _is_page,
    ".png": lambda path: b"tEXtSoftware\0ease" in _head(path),
    ".glb": lambda path: f'"generator":"{GENERATOR}"'.encode() in _head(path),
    ".zip": _is_submission,
    ".npz": _is_vector_archive,
    ".safetensors": lambda path: _metadata(path).keys() == {"version", "texts", "encoder"},
}
