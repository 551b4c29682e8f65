"""Finding the clouds and the class names in a source folder."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ease import io
from ease.core.errors import EaseError
from ease.datasets.own.class_names import CLASSES_FILE, Names, listed_names
from ease.io.folders import visible_files


def root_of(source: Path) -> Path:
    return source if source.is_dir() else source.parent


def clouds_in(source: Path, option: str = "--source") -> list[Path]:
    """One file, or those in a folder, its subfolders and the folders that it links to."""
    if not source.exists():
        raise EaseError(f"{source} does not exist; give {option} a folder of labelled clouds.")
    if not source.is_dir():
        return [source]
    paths: list[Path] = []
    for tree in _trees(source):
        with suppress(EaseError):  # it holds none
            paths += io.clouds_in(tree, nested=True, labelled=True)
    if not paths:
        raise EaseError(f"There is no point cloud in {source}; check {option}.")
    return sorted(paths)


def other_files(source: Path, clouds: list[Path]) -> list[Path]:
    """Those that are neither clouds nor known to belong with them."""
    known = {*clouds, *(path.with_suffix(".csv") for path in clouds)}
    files = _files(source, "*") if source.is_dir() else []
    return [path for path in files if path not in known and path.name != CLASSES_FILE]


def find_class_names(source: Path) -> Names | None:
    if source.is_dir():
        return listed_names(_files(source, CLASSES_FILE))
    return listed_names(visible_files(source.parent, CLASSES_FILE))


def _files(folder: Path, pattern: str) -> list[Path]:
    return [path for tree in _trees(folder) for path in visible_files(tree, pattern, nested=True)]


def _trees(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The folder, and each link to a folder below it, unless that leads back up."""
    yield folder
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_symlink() and path.is_dir() and not hidden:
            walked = (*above, path.parent.resolve())
            if not any(place.is_relative_to(path.resolve()) for place in walked):
                yield from _trees(path, walked)
