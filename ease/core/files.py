"""Whole-or-nothing outputs, users' text files, and noticing that files changed."""

import errno
import hashlib
import os
import secrets
import shutil
import stat
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from ease.core.errors import EaseError

PARTIAL_PREFIX, LOCK_PREFIX = ".partial-", ".lock-"
_PACKAGE = Path(__file__).parents[1]
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def hidden_path(path: Path, prefix: str) -> Path:
    """A short name that belongs to `path`: beside a file, or inside a folder."""
    if path.is_dir():
        return path / f"{prefix}folder"
    return path.with_name(prefix + hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12])


def partial_path(path: Path) -> Path:
    """A new name under which to write what will become `path`."""
    stem = hidden_path(path, PARTIAL_PREFIX)
    return stem.with_name(f"{stem.name}-{secrets.token_hex(4)}{path.suffix}")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which replaces `path` if the block succeeds.

    The new file is on the disk before it gets the name, and it has the old one's mode.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = partial_path(path)
    try:
        if path.is_file():
            temporary.touch(0o600)  # the old file may be private
        yield temporary
        with temporary.open("r+b") as stream:
            os.fsync(stream.fileno())
        with suppress(OSError):  # there is no old file, or the file system has no modes
            shutil.copymode(path, temporary)
        temporary.replace(path)
    except OSError as error:
        if error.errno in _NO_ROOM:
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def remove_partial_files(folder: Path, prefix: str = PARTIAL_PREFIX) -> None:
    """Clear what a killed process left in a folder that nothing else writes to."""
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (a Path each is slow)
    for path in (folder / name for name in names if name.startswith(prefix)):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def is_same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


def is_writable(path: Path) -> bool:
    """By its mode, which also holds for root."""
    return bool(path.stat().st_mode & stat.S_IWUSR)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def read_span(path: Path, start: int, end: int) -> Iterator[bytes]:
    """In blocks, so that memory does not grow with it."""
    block = 1 << 24
    with path.open("rb") as stream:
        stream.seek(start)
        for position in range(start, end, block):
            yield stream.read(min(block, end - position))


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


@cache
def code_checksum() -> int:
    """Of this package's source. Unlike a version number, it also changes between releases."""
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(_PACKAGE.rglob("*.py")))))
