"""Export segmented files; the output's extension picks the format."""

from collections.abc import Sequence
from pathlib import Path

from ease.core.errors import EaseError
from ease.core.files import is_same_file
from ease.core.progress import SILENT, Progress
from ease.export.clouds import write_object_clouds, write_painted, write_selection
from ease.export.meshes import write_glb
from ease.export.segmented import Colouring, Segmented
from ease.export.sources import list_clouds
from ease.export.tables import write_csv, write_json
from ease.io import SUFFIXES
from ease.io.columns import TREE_CLASSES

MAX_POINTS = 1_000_000

_FOLDER = ""
_VIEWS = (".html", ".png")
_MAPS = (".gpkg", ".geojson")
_TABLES = (".csv", ".json")
_MESH = ".glb"
_OF_MANY_FILES = (*_VIEWS, *_MAPS, *_TABLES)
_EXTENSIONS = (*_OF_MANY_FILES, *SUFFIXES, _MESH)


def export(
    path: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    classes: Sequence[str] = (),
    min_score: float = 0,
    instances: Sequence[int] = (),
    treetops: bool = False,
    colouring: Colouring | None = None,
    crs: str | None = None,
    max_points: int | None = None,
    reuse_folder: bool = False,
    progress: Progress = SILENT,
) -> int:
    """Write `out` and return the number of objects in it. With no extension, `out` is a folder.

    `path` is a segmented file, a folder of them, or a list of either.
    """
    out = Path(out)
    kind = _FOLDER if out.is_dir() else out.suffix.lower()
    if kind not in (*_EXTENSIONS, _FOLDER):
        raise EaseError(f"Cannot write {kind}; use {', '.join(_EXTENSIONS)} or a folder's name.")
    for option, value, kinds in (
        ("--colour", colouring, (*_VIEWS, *SUFFIXES, _MESH)),
        ("--crs", crs, _MAPS),
        ("--treetops", treetops or None, _MAPS),
        ("--max-points", max_points, _VIEWS),
    ):
        if value is not None and kind not in kinds:
            raise EaseError(f"{option} applies only to {', '.join(kinds)}; leave it out.")
    paths = list_clouds([*map(Path, [path] if isinstance(path, str | Path) else path)])
    if len(paths) > 1 and kind not in _OF_MANY_FILES:
        raise EaseError(
            f"Several files make one {', '.join(_OF_MANY_FILES)}; for {out}, name a single file."
        )
    if any(is_same_file(out, source) for source in paths):
        raise EaseError(f"Painting {out} in place would lose its colours; choose another name.")

    if treetops and not (classes or instances):
        classes = sorted(TREE_CLASSES)
    inventory = kind in (*_MAPS, *_TABLES)
    segmented = Segmented.open(paths, classes, min_score, instances, inventory, progress)
    name = segmented.sources.name
    if not segmented.has_instances and kind not in (*_VIEWS, *SUFFIXES):
        raise EaseError(f"{name} has edges but no objects; run `ease predict` on it first.")
    if colouring and colouring not in segmented.colourings:
        choices = " or ".join(segmented.colourings)
        raise EaseError(f"{name} has nothing for --colour {colouring}; use {choices}.")
    if any(survey.id_offset for survey in segmented.sources.surveys):
        progress.note("These files were segmented apart, so their ids are raised to be unique.")

    # Each of the first three needs libraries that are slow to import.
    if kind == ".html":
        from ease.export.page import write_page

        write_page(segmented, out, colouring, max_points or MAX_POINTS)
    elif kind == ".png":
        from ease.export.picture import write_picture

        write_picture(segmented, out, colouring, max_points or MAX_POINTS)
    elif kind in _MAPS:
        from ease.export.map_layer import write_map_layer

        write_map_layer(segmented, out, crs, treetops)
    elif kind in _TABLES:
        (write_csv if kind == ".csv" else write_json)(segmented, out)
    elif kind == _MESH:
        return write_glb(segmented, out, colouring)
    elif kind == _FOLDER:
        write_object_clouds(segmented, out, reuse_folder)
    else:
        (write_selection if instances else write_painted)(segmented, out, colouring)
    return len(segmented.table)
