"""Which files are clouds, and what their results are called."""

from pathlib import Path

from ease.core.errors import EaseError
from ease.io.writing import COPC_ENDING, SUFFIXES

INPUT_SUFFIXES = SUFFIXES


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
    if clouds := [path for path in files if path.suffix.lower() in INPUT_SUFFIXES]:
        return clouds
    raise EaseError(f"{folder} holds no .ply, .las or .laz file; name the files themselves.")


def output_name(file: Path) -> str:
    """A copy of COPC is plain LAZ. E57 gives LAZ, and the other formats that we only read PLY."""
    suffix = file.suffix.lower()
    if file.name.lower().endswith(COPC_ENDING):
        return file.name[: -len(COPC_ENDING)] + file.suffix
    if suffix in SUFFIXES or suffix not in INPUT_SUFFIXES:
        return file.name
    return file.stem + (".laz" if suffix == ".e57" else ".ply")
