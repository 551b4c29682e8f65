"""Which file each input is written to."""

from pathlib import Path

from ease.core.errors import EaseError
from ease.io.table import COLUMNS
from ease.io.writing import SUFFIXES, check_suffix


def table_path(out: Path) -> Path:
    return out.with_suffix(".csv")


def _clouds_in(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    if clouds := sorted(path for path in visible if path.suffix.lower() in SUFFIXES):
        return clouds
    raise EaseError(f"{folder} holds no .ply, .las or .laz file; name the files themselves.")


def pair_outputs(inputs: list[Path], out: Path, table: bool) -> dict[Path, Path]:
    """Fails at once if one result would overwrite another, or a table that is not ours."""
    outputs = _pair(inputs, out, table)
    for path in map(table_path, outputs.values()) if table else ():
        if path.exists() and not _is_our_table(path):
            raise EaseError(
                f"--table would replace {path}, which is not a table from ease; "
                "move it, or choose another -o."
            )
    return outputs


def _is_our_table(path: Path) -> bool:
    if not path.is_file():
        return False
    header = ",".join(COLUMNS).encode()
    with path.open("rb") as stream:
        return stream.readline(len(header) + 2).rstrip() == header


def _pair(inputs: list[Path], out: Path, table: bool) -> dict[Path, Path]:
    files = [file for path in inputs for file in (_clouds_in(path) if path.is_dir() else [path])]
    if inputs == files[:1] and out.suffix and not out.is_dir():
        check_suffix(out)
        return {files[0]: out}
    if out.exists() and not out.is_dir():
        raise EaseError(f"{out} is a file, but -o has to be a folder here; name a folder.")
    claimed: dict[Path, Path] = {}
    for file in files:
        target = table_path(out / file.name) if table else out / file.name
        # Some file systems ignore case.
        if (
            first := claimed.setdefault(Path(str(target).casefold()), file)
        ).resolve() != file.resolve():
            raise EaseError(f"{first} and {file} would both be written to {target}; rename one.")
    return {file: out / file.name for file in claimed.values()}
