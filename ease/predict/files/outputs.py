"""Which file each input is written to."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from ease.core.errors import EaseError
from ease.core.files import fingerprint, is_same_file, make_folder_for
from ease.core.locks import sole_writer
from ease.core.progress import Progress
from ease.io.claims import claim_output, dropping_stale_table
from ease.io.folders import clouds_in, output_name
from ease.io.table import table_path
from ease.io.writing import check_suffix
from ease.predict.files.options import Options


def pair_outputs(inputs: list[Path], out: Path, table: bool) -> dict[Path, Path]:
    """Fails at once if one result would overwrite another, or a table its input."""
    outputs = _named_outputs(inputs, out, table)
    for file, cloud in outputs.items() if table else ():
        if is_same_file(file, table_path(cloud)):
            raise EaseError(
                f"The table of {cloud} would replace the input {file}; "
                "give -o another name or folder."
            )
    return outputs


def _named_outputs(inputs: list[Path], out: Path, table: bool) -> dict[Path, Path]:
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


def work_folder(outputs: Mapping[Path, Path]) -> Path:
    """Where a survey's tiles are kept until its files are written."""
    first = next(iter(outputs.values()))
    return first.with_name(f".{first.name}.tiles")


class SurveyClaims:
    """Checks a survey's outputs before any work. Each is held only while it is written, since a
    lock is an open file, but the survey's work folder is held as long as `held` is."""

    def __init__(
        self, outputs: Mapping[Path, Path], options: Options, progress: Progress, held: ExitStack
    ) -> None:
        self.outputs, self.options, self.progress = outputs, options, progress
        self.refusals: dict[Path, EaseError] = {}
        self.allowed: dict[Path, str] = {}  # the state in which a file was found replaceable
        make_folder_for(first := next(iter(outputs.values())))
        try:
            held.enter_context(sole_writer(work_folder(outputs).with_suffix(".work")))
        except EaseError:
            raise EaseError(
                f"Another ease command is writing {first}; wait for it, or choose another name."
            ) from None
        for path, out in outputs.items():
            try:
                for file in (out, table_path(out)) if options.table else (out,):
                    if file.exists() or len(outputs) == 1:
                        with self.claim(file, path):
                            self.allowed[file] = _state(file)
            except EaseError as error:
                self.refusals[path] = error

    def claim(self, file: Path, source: Path | None = None) -> AbstractContextManager[None]:
        checked = self.allowed.get(file) == _state(file)  # checking a cloud reads all of it
        return claim_output(file, self.options.overwrite or checked, source=source)

    @contextmanager
    def writing(self, path: Path) -> Iterator[None]:
        """Hold this input's output, and its table."""
        out, options = self.outputs[path], self.options
        with (
            self.claim(out, path),
            self.claim(table_path(out))
            if options.table
            else dropping_stale_table(out, path, options.overwrite, self.progress),
        ):
            yield


def _state(file: Path) -> str:
    return fingerprint(0, [file] if file.exists() else [])
