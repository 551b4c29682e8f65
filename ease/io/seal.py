"""Telling whether a table or map layer is still as we wrote it.

A CSV has no room for a checksum, and a file beside it would be clutter. So the checksum is the
last digits of the file's modification time, which a move keeps and an edit does not. Where they
are lost, in a copy or on a file system with coarse times, the file counts as the user's.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ease.core.files import atomic_path, read_span

_TICK_NS = 100  # the finest step that Windows stores
_PERIOD_NS = 1_000_000 * _TICK_NS


@contextmanager
def sealed_path(path: Path) -> Iterator[Path]:
    """As `atomic_path`. The file's time is set back by less than a tenth of a second."""
    with atomic_path(path) as temporary:
        yield temporary
        status = temporary.stat()
        sealed = status.st_mtime_ns - (status.st_mtime_ns - _digits(temporary)) % _PERIOD_NS
        with suppress(OSError):  # some mounts let nobody set times
            os.utime(temporary, ns=(status.st_atime_ns, sealed))


def write_sealed(path: Path, content: bytes) -> None:
    with sealed_path(path) as temporary:
        temporary.write_bytes(content)


def is_sealed(path: Path) -> bool:
    return path.stat().st_mtime_ns % _PERIOD_NS == _digits(path)


def _digits(path: Path) -> int:
    checksum = 0
    for block in read_span(path, 0, path.stat().st_size):
        checksum = zlib.crc32(block, checksum)
    return checksum * _TICK_NS % _PERIOD_NS
