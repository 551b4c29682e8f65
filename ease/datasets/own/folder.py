"""Finding the clouds, their split and the class names in a source folder."""

import hashlib
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ease import io
from ease.core.errors import EaseError
from ease.core.files import read_text
from ease.core.progress import Progress
from ease.datasets.info import Split
from ease.io.folders import visible_files

_VAL_FOLDERS = ("val", "valid", "validation")
_VAL_SHARE = 0.2
_CODE_AND_NAME = re.compile(r"(\d+)[\s,;:=]+(\S.*)")


class SourceFile(NamedTuple):
    path: Path
    name: str
    split: Split


def clouds_in(source: Path) -> list[Path]:
    if not source.exists():
        raise EaseError(f"{source} does not exist; give --source a folder of labelled clouds.")
    return io.clouds_in(source, nested=True, labelled=True) if source.is_dir() else [source]


def find_files(source: Path, progress: Progress) -> list[SourceFile]:
    paths, root = clouds_in(source), source if source.is_dir() else source.parent
    folders = {path: path.relative_to(root).parts[0].lower() for path in paths}
    val = [path for path in paths if folders[path] in _VAL_FOLDERS]
    train = [path for path in paths if folders[path] == "train"]
    train = train or [path for path in paths if folders[path] not in (*_VAL_FOLDERS, "test")]
    if not train:
        raise EaseError(f"{source} has no files to train on; put them in {source / 'train'}.")
    if unused := len(paths) - len(train) - len(val):
        progress.note(f"Left out {unused} files that are in neither train/ nor val/.")
    if not val and len(train) > 1:
        shuffled = sorted(
            train, key=lambda path: hashlib.sha256(bytes(path.relative_to(root))).digest()
        )
        val = shuffled[: max(1, round(_VAL_SHARE * len(train)))]
        progress.note(f"Held out {len(val)} of {len(train)} files for validation.")
    if not val:
        progress.note("One file leaves nothing for validation; add a second to measure the model.")
    stems = Counter(path.with_suffix("") for path in paths)
    return [
        SourceFile(
            path,
            (path if stems[path.with_suffix("")] > 1 else path.with_suffix(""))
            .relative_to(root)
            .as_posix(),
            "val" if path in val else "train",
        )
        for path in sorted({*train, *val})
    ]


def find_class_names(source: Path) -> dict[int, str] | None:
    """Names by the value that stands for them, from any classes.txt in the source."""
    folder = source if source.is_dir() else source.parent
    paths = visible_files(folder, "classes.txt", nested=source.is_dir())
    tables = [_read_class_names(path) for path in paths]
    for path, table in zip(paths, tables, strict=True):
        if table != tables[0]:
            raise EaseError(f"{path} differs from {paths[0]}; make them the same, or keep one.")
    return tables[0] if tables else None


def _read_class_names(path: Path) -> dict[int, str]:
    lines = [line.strip() for line in read_text(path).rstrip().splitlines()]
    if not lines:
        raise EaseError(f"{path} is empty; list one class on each line, or remove it.")
    coded = [_CODE_AND_NAME.fullmatch(line) for line in lines if line]
    if coded and all(coded):
        entries = [(int(match[1]), match[2]) for match in coded if match]
    elif "" in lines:
        raise EaseError(
            f"{path}, line {lines.index('') + 1}, is empty, but a name's line gives its number; "
            "remove the line or name that class."
        )
    else:
        entries = list(enumerate(lines))
    for column in zip(*entries, strict=True):
        value, count = Counter(column).most_common(1)[0]
        if count > 1:
            raise EaseError(f"{path} lists {value!r} twice; give each class one line.")
    if not all(name.replace("\xa0", " ").isprintable() for _, name in entries):
        raise EaseError(f"{path} holds control characters; save it as UTF-8, one name per line.")
    return dict(sorted(entries))
