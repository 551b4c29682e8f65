"""Whole-or-nothing outputs, users' text files, and noticing that files changed."""

import hashlib
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ease.core.errors import EaseError


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed process left in a folder that nothing else writes to."""
    for path in folder.glob(".partial-*"):
        path.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise EaseError(f"{path} is not UTF-8 text; save it as UTF-8.") from None


def make_folder_for(path: Path) -> None:
    """Fail now, not after long work, if `path` could not be written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise EaseError(f"Cannot write in {path.parent}; put {path.name} in another folder.")


def fingerprint(version: int, files: Sequence[Path], *options: object) -> str:
    """Changes when one of the files or options does, or the version of the format made of them."""
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr((version, stamps, options)).encode()).hexdigest()
