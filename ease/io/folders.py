"""Which files are clouds, and what their results are called."""

from pathlib import Path

from ease.core.errors import EaseError
from ease.io.foreign import npy, text_layout
from ease.io.foreign.formats import READERS
from ease.io.writing import COPC_ENDING, SUFFIXES

INPUT_SUFFIXES = (*SUFFIXES, *READERS)
_GENERAL_SUFFIXES = (".txt", ".csv", ".npy")  # most such files are not clouds
_MATRIX_ROWS = 4  # no more than a pose has


def visible_files(folder: Path, pattern: str = "*", nested: bool = False) -> list[Path]:
    found = folder.rglob(pattern) if nested else folder.glob(pattern)
    return sorted(
        path
        for path in found
        if not path.is_dir() and not any(p.startswith(".") for p in path.relative_to(folder).parts)
    )


def clouds_in(folder: Path, nested: bool = False, labelled: bool = False) -> list[Path]:
    """At least one. Beside `labelled` PLY or LAS files, other formats are taken for raw scans."""
    files = visible_files(folder, nested=nested)
    clouds = [path for path in files if path.suffix.lower() in SUFFIXES]
    others = [path for path in files if path.suffix.lower() in READERS]
    if clouds:
        converted = {path.with_name(output_name(path)).with_suffix("") for path in clouds}
        others = [
            path
            for path in ([] if labelled else others)
            if path.suffix.lower() not in _GENERAL_SUFFIXES
            and path.with_suffix("") not in converted
        ]
    if clouds := sorted([*clouds, *filter(_holds_points, others)]):
        return clouds
    raise EaseError(
        f"{folder} holds no point cloud ({' '.join(INPUT_SUFFIXES)}); name the files themselves."
    )


def _holds_points(path: Path) -> bool:
    """Lenient, so that a cloud with a fault is reported and not passed over."""
    from ease.io.marks import has_table_columns, is_ours

    if path.suffix.lower() not in _GENERAL_SUFFIXES:
        return not is_ours(path)
    if path.name == "classes.txt" or is_ours(path, has_table_columns):
        return False
    try:
        if path.suffix.lower() == ".npy":
            return npy.holds_points(array := npy.map_array(path)) and len(array) > _MATRIX_ROWS
        with path.open(encoding="latin-1") as stream:
            return len(text_layout.find_rows(text_layout.first_lines(stream))[1]) > _MATRIX_ROWS
    except EaseError:
        return False


def output_name(file: Path) -> str:
    """A copy of COPC is plain LAZ. E57 gives LAZ, and the other formats that we only read PLY."""
    suffix = file.suffix.lower()
    if file.name.lower().endswith(COPC_ENDING):
        return file.name[: -len(COPC_ENDING)] + file.suffix
    if suffix in SUFFIXES or suffix not in INPUT_SUFFIXES:
        return file.name
    return file.stem + (".laz" if suffix == ".e57" else ".ply")
