"""Export a segmented file; the output's extension picks the format."""

import json
from collections.abc import Sequence
from pathlib import Path

from ease.core.errors import EaseError
from ease.core.files import is_same_file, write_bytes
from ease.core.progress import SILENT, Progress
from ease.export.clouds import write_object_clouds, write_painted
from ease.export.segmented import Colouring, Segmented
from ease.io import SUFFIXES

MAX_POINTS = 1_000_000
TABLE_VERSION = 1

_FOLDER = ""
_VIEWS = (".html", ".png")
_MAPS = (".gpkg", ".geojson")
_EXTENSIONS = (*_VIEWS, *_MAPS, ".csv", ".json", *SUFFIXES)


def export(
    path: Path,
    out: Path,
    *,
    classes: Sequence[str] = (),
    min_score: float = 0,
    colouring: Colouring | None = None,
    crs: str | None = None,
    max_points: int | None = None,
    reuse_folder: bool = False,
    progress: Progress = SILENT,
) -> int:
    """Write `out` and return the number of objects in it. With no extension, `out` is a folder."""
    kind = _FOLDER if out.is_dir() else out.suffix.lower()
    if kind not in (*_EXTENSIONS, _FOLDER):
        raise EaseError(f"Cannot write {kind}; use {', '.join(_EXTENSIONS)} or a folder's name.")
    for option, value, kinds in (
        ("--colour", colouring, (*_VIEWS, *SUFFIXES)),
        ("--crs", crs, _MAPS),
        ("--max-points", max_points, _VIEWS),
    ):
        if value is not None and kind not in kinds:
            raise EaseError(f"{option} applies only to {', '.join(kinds)}; leave it out.")
    if is_same_file(out, path):
        raise EaseError(f"Painting {path} in place would lose its colours; choose another name.")

    segmented = Segmented.open(path, classes, min_score, progress)
    if not segmented.has_instances and kind not in (*_VIEWS, *SUFFIXES):
        raise EaseError(f"{path} has edges but no objects; run `ease predict` on it first.")
    if colouring and colouring not in segmented.colourings:
        choices = " or ".join(segmented.colourings)
        raise EaseError(f"{path} has nothing for --colour {colouring}; use {choices}.")
    if kind == _FOLDER:
        write_object_clouds(segmented, out, reuse_folder)
    else:
        _write(segmented, out, kind, colouring, crs, max_points or MAX_POINTS)
    return len(segmented.table)


def _write(
    segmented: Segmented,
    out: Path,
    kind: str,
    colouring: Colouring | None,
    crs: str | None,
    max_points: int,
) -> None:
    # Each of the first three needs libraries that are slow to import.
    if kind == ".html":
        from ease.export.page import write_page

        write_page(segmented, out, colouring, max_points)
    elif kind == ".png":
        from ease.export.picture import write_picture

        write_picture(segmented, out, colouring, max_points)
    elif kind in _MAPS:
        from ease.export.map_layer import write_map_layer

        write_map_layer(segmented, out, crs)
    elif kind == ".csv":
        segmented.table.write_csv(out)
    elif kind == ".json":
        _write_json(segmented, out)
    else:
        write_painted(segmented, out, colouring)


def _write_json(segmented: Segmented, out: Path) -> None:
    crs = segmented.source.crs
    document = {
        "version": TABLE_VERSION,
        "source": segmented.source.path.name,
        "crs": crs and crs.to_string(),
        "classes": segmented.table.class_names,
        "objects": segmented.table.rows(),
    }
    text = json.dumps(document, indent=2, ensure_ascii=False)
    write_bytes(out, f"{text}\n".encode(errors="replace"))
