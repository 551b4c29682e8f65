"""Which of the user's files train and which validate. A file keeps its split for good."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from ease.core.errors import EaseError
from ease.core.files import write_bytes
from ease.core.progress import Progress
from ease.datasets.info import Split
from ease.datasets.own.folder import clouds_in, other_files, root_of
from ease.datasets.store import Dataset

_SPLITS_FILE = "splits.json"
_VAL_SHARE = 0.2
_FOLDER_NAMES: dict[Split, str] = {
    "train": "train(ing)?",
    "val": "val|valid(ate|ation)?",
    "test": "test(s|ing)?",
}


class SourceFile(NamedTuple):
    path: Path
    name: str
    split: Split


def find_files(source: Path, folder: Path, progress: Progress) -> list[SourceFile]:
    """The files that the dataset in `folder` is made of. The others are counted in notes."""
    paths, root = clouds_in(source), root_of(source)
    stated = {path: _stated_split(path.relative_to(root)) for path in paths}
    left_out = {
        "not read as clouds": other_files(source, paths),
        "in a test folder": [path for path in paths if stated[path] == "test"],
        "in neither a train nor a val folder": [
            path for path in paths if stated[path] is None and "train" in stated.values()
        ],
    }
    unused = {path for each in left_out.values() for path in each}
    used = _without_repeats([path for path in paths if path not in unused], stated)
    left_out["linked twice"] = sorted(set(paths) - unused - set(used))
    if all(stated[path] == "val" for path in used):
        raise EaseError(f"{source} has no files to train on; put them in {source / 'train'}.")
    for reason, files in left_out.items():
        if files:
            count = "1 file" if len(files) == 1 else f"{len(files)} files"
            progress.note(f"Left out {count} {reason}: {files[0]}{', ...' * (len(files) > 1)}")

    stems = Counter(path.with_suffix("") for path in paths)
    chosen = [
        SourceFile(
            path,
            (path if stems[path.with_suffix("")] > 1 else path.with_suffix(""))
            .relative_to(root)
            .as_posix(),
            stated[path] or "train",
        )
        for path in used
    ]
    if "val" in stated.values():
        return chosen
    return _with_some_held_out(chosen, root, _earlier_splits(folder), progress)


def remember_splits(folder: Path, files: Sequence[SourceFile]) -> None:
    """Files that are gone stay in the record, since they may come back."""
    splits = _earlier_splits(folder) | {file.name: file.split for file in files}
    write_bytes(folder / _SPLITS_FILE, msgspec.json.encode(splits))


def _stated_split(path: Path) -> Split | None:
    """That of the innermost folder that is named after one."""
    for part in reversed(path.parent.parts):
        for split, name in _FOLDER_NAMES.items():
            if re.fullmatch(rf"({name})([-_ ]?(set|data|split))?", part, re.IGNORECASE):
                return split
    return None


def _without_repeats(paths: list[Path], stated: dict[Path, Split | None]) -> list[Path]:
    """A file that is reached in several ways counts once, where a folder states its split."""
    first: dict[Path, Path] = {}
    for path in sorted(paths, key=lambda path: stated[path] is None):
        other = first.setdefault(path.resolve(), path)
        if stated[path] not in (None, stated[other]):
            raise EaseError(f"{other} and {path} are the same file; keep it in one split only.")
    return sorted(first.values())


def _earlier_splits(folder: Path) -> dict[str, Split]:
    splits: dict[str, Split] = {}
    with suppress(EaseError):  # for a dataset from before the record was kept
        splits |= {s.name: s.split for s in Dataset.open(folder.parent, folder.name).info.scenes}
    with suppress(FileNotFoundError, msgspec.DecodeError):
        splits |= msgspec.json.decode((folder / _SPLITS_FILE).read_bytes(), type=dict[str, Split])
    return splits


def _with_some_held_out(
    files: list[SourceFile], root: Path, earlier: dict[str, Split], progress: Progress
) -> list[SourceFile]:
    """New files fill the validation share, in the order of their names' hashes."""
    known = {
        file: split
        for file in files
        if (
            split := earlier.get(file.name) or earlier.get(file.name.removesuffix(file.path.suffix))
        )
    }
    new = sorted(
        (file for file in files if file not in known),
        key=lambda file: hashlib.sha256(bytes(file.path.relative_to(root))).digest(),
    )
    val = {file for file in known if known[file] == "val"}
    wanted = max(1, round(_VAL_SHARE * len(files))) if len(files) > 1 else 0
    val.update(new[: max(0, wanted - len(val))])
    if len(val) == len(files):
        raise EaseError("Only validation files are left; add more, or prepare under another name.")
    if val:
        progress.note(f"Held out {len(val)} of {len(files)} files for validation.")
    else:
        progress.note("No file is left for validation; add another to measure the model.")
    return [file._replace(split="val") if file in val else file for file in files]
