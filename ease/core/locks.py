"""One writer at a time for a file or folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ease.core.errors import EaseError
from ease.core.files import (
    LOCK_PREFIX,
    PARTIAL_PREFIX,
    hidden_path,
    make_folder_for,
    remove_partial_files,
)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuse at once if `path` is being written, and clear what a killed writer of it left.

    The system releases the lock of a process that dies. A folder holds its own lock, so make it
    first. Of torchrun's processes, only the one that writes takes the lock.
    """
    lock_file = hidden_path(path, LOCK_PREFIX)
    make_folder_for(lock_file if path.is_dir() else path)
    try:
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise EaseError(
            f"Another ease command is writing {path}; wait for it, or choose another name."
        ) from None
    with lock:
        try:
            remove_partial_files(lock_file.parent, hidden_path(path, PARTIAL_PREFIX).name)
            yield
        finally:
            # While it is held, so that it cannot be another's. On Windows, filelock removes it.
            with suppress(OSError):
                lock_file.unlink()
