"""Telling whether a table or map layer is still as we wrote it.

A CSV has no room for a checksum, and a file beside it would be clutter. So the checksum is the
last digits of the file's modification time, which a move keeps and an edit does not. Only on a
file system that drops those digits does it go in a hidden file. A copy counts as the user's.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ease.core.files import atomic_path, hidden_path, read_span

_SEAL_PREFIX = ".seal-"
_TICK_NS = 100  # the finest step that Windows stores
_PERIOD_NS = 1_000_000 * _TICK_NS


@contextmanager
def sealed_path(path: Path) -> Iterator[Path]:
    """As `atomic_path`. The file's time is set back by less than a tenth of a second."""
    with atomic_path(path) as temporary:
        yield temporary
        status, digits = temporary.stat(), _digits(temporary)
        sealed = status.st_mtime_ns - (status.st_mtime_ns - digits) % _PERIOD_NS
        with suppress(OSError):  # some mounts let nobody set times
            os.utime(temporary, ns=(status.st_atime_ns, sealed))
    with suppress(OSError):  # the file is whole, and will only count as the user's
        if path.stat().st_mtime_ns != sealed:
            hidden_path(path, _SEAL_PREFIX).write_bytes(b"%d" % digits)


def write_sealed(path: Path, content: bytes) -> None:
    with sealed_path(path) as temporary:
        temporary.write_bytes(content)


def is_sealed(path: Path) -> bool:
    digits, beside = _digits(path), hidden_path(path, _SEAL_PREFIX)
    if path.stat().st_mtime_ns % _PERIOD_NS == digits:
        return True
    return beside.exists() and beside.read_bytes() == b"%d" % digits


def remove_sealed(path: Path) -> None:
    path.unlink(missing_ok=True)
    hidden_path(path, _SEAL_PREFIX).unlink(missing_ok=True)


def _digits(path: Path) -> int:
    checksum = 0
    for block in read_span(path, 0, path.stat().st_size):
        checksum = zlib.crc32(block, checksum)
    return checksum * _TICK_NS % _PERIOD_NS
