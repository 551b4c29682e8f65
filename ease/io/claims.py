"""What a command may replace. Each claims its outputs before it starts on its work."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ease.core.errors import EaseError
from ease.core.files import is_same_file, is_writable
from ease.core.locks import sole_writer
from ease.core.progress import Progress
from ease.io.marks import (
    Recogniser,
    has_table_columns,
    is_copy_of_corrected,
    is_ours,
    is_segmented,
    predates_checksums,
)
from ease.io.seal import remove_sealed
from ease.io.table import table_path
from ease.io.writing import SUFFIXES


@contextmanager
def claim_output(
    out: Path, overwrite: bool, source: Path | None = None, recogniser: Recogniser | None = None
) -> Iterator[None]:
    """Hold `out` against other commands, and refuse to replace a file that is the user's.

    `source` is the input, which may be named as its own output.
    """
    with sole_writer(out):
        if out.exists() and not out.is_dir() and not overwrite:
            _check_replaceable(out, source, recogniser)
        yield


def _check_replaceable(out: Path, source: Path | None, recogniser: Recogniser | None) -> None:
    status = out.stat()
    empty = stat.S_ISREG(status.st_mode) and not status.st_size
    if (
        empty
        or (source and is_same_file(out, source))
        or is_ours(out, recogniser)
        or (source and is_ours(out, partial(is_copy_of_corrected, source)))
    ):
        if is_writable(out):
            return
        problem = "is read-only"
    elif is_ours(out, predates_checksums):
        problem = "is from ease 0.1.0, and so cannot show that you have not edited it"
    else:
        problem = "is yours, or may hold changes of yours"
    raise EaseError(f"{out} {problem}; choose another name, or add --overwrite to replace it.")


@contextmanager
def dropping_stale_table(
    out: Path, source: Path, overwrite: bool, progress: Progress
) -> Iterator[None]:
    """Once the block has written the cloud `out`, remove our table of the one that it replaced."""
    table = table_path(out)
    has_table = out.suffix.lower() in SUFFIXES and is_ours(table, has_table_columns)
    if not has_table or _is_anothers_table(out, source):
        yield
    elif is_ours(table):
        with claim_output(table, overwrite):
            yield
            remove_sealed(table)
        progress.note(f"Removed {table}, which described an earlier {out.name}.")
    else:  # even with --overwrite, since the command did not name it
        yield
        progress.note(f"{table} describes an earlier {out.name}, but is kept: it may hold edits.")


def _is_anothers_table(out: Path, source: Path) -> bool:
    """Clouds that differ only in their extension share one name for their tables."""
    namesakes = (out.with_suffix(suffix) for suffix in SUFFIXES if suffix != out.suffix.lower())
    return any(
        (not out.exists() or is_same_file(cloud, source)) and is_ours(cloud, is_segmented)
        for cloud in namesakes
    )
