"""Which file each input is written to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.io.claims import claim_output, dropping_stale_table
from ease.io.folders import clouds_in, output_name
from ease.io.table import table_path
from ease.io.writing import check_suffix


def pair_outputs(inputs: list[Path], out: Path, table: bool) -> dict[Path, Path]:
    """Fails at once if one result would overwrite another."""
    files = [file for path in inputs for file in (clouds_in(path) if path.is_dir() else [path])]
    if inputs == files[:1] and out.suffix and not out.is_dir():
        check_suffix(out)
        return {files[0]: out}
    if out.exists() and not out.is_dir():
        raise EaseError(f"{out} is a file, but -o has to be a folder here; name a folder.")
    claimed: dict[Path, Path] = {}
    for file in files:
        target = out / output_name(file)
        target = table_path(target) if table else target
        # Some file systems ignore case.
        if (
            first := claimed.setdefault(Path(str(target).casefold()), file)
        ).resolve() != file.resolve():
            raise EaseError(f"{first} and {file} would both be written to {target}; rename one.")
    return {file: out / output_name(file) for file in claimed.values()}


@contextmanager
def claim_results(
    path: Path, out: Path, table: bool, overwrite: bool, progress: Progress
) -> Iterator[None]:
    """Hold the cloud `out`, and with it the folder of its tiles, and its table."""
    with (
        claim_output(out, overwrite, source=path),
        claim_output(table_path(out), overwrite)
        if table
        else dropping_stale_table(out, path, overwrite, progress),
    ):
        yield
