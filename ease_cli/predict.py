"""ease predict"""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ease.core.errors import EaseError
from ease_cli import options
from ease_cli.console import TerminalProgress, results, show_error
from ease_cli.startup import quick_imports

if TYPE_CHECKING:
    from ease.predict.files.batch import FileResult

EXAMPLE = "Example: ease predict scan.ply -o out.ply --table"


def predict(
    clouds: Annotated[
        list[Path], typer.Argument(help="PLY, LAS or LAZ files, or folders of them.")
    ],
    out: Annotated[
        Path,
        typer.Option("--out", "-o", help="A .ply, .las or .laz file; a folder for several inputs."),
    ],
    model: Annotated[
        str | None,
        typer.Option(help="A model file, indoor or aerial. By default the cloud's shape decides."),
    ] = None,
    table: Annotated[
        bool, typer.Option("--table", help="Also write a .csv with one row for each object.")
    ] = False,
    classify: Annotated[
        bool, typer.Option("--classify", help="Also write ASPRS codes into LAS's Classification.")
    ] = False,
    overwrite: options.Overwrite = False,
    up: options.Up = "auto",
    units: options.Units = None,
    device: options.Device = "auto",
) -> None:
    """Find the objects in point clouds, and write copies with instance, class and score fields."""
    with quick_imports():
        from ease.predict.files.batch import predict_files
        from ease.predict.files.job import Options

    written, failures = [], 0
    settings = Options(model, table, up, units, device, overwrite, classify)
    with _tidy_termination():
        for outcome in predict_files(clouds, out, settings, TerminalProgress()):
            if isinstance(outcome, EaseError):
                show_error(outcome)
                failures += 1
            else:
                results.print(_describe(outcome))
                written.append(outcome.out)
    if written:
        command = ["ease", "export", str(written[0]), "-o", str(written[0].with_suffix(".html"))]
        results.print(f"To see the result: {shlex.join(command)}")
    if failures and written:
        results.print(f"{len(written)} written, {failures} failed.")
    raise typer.Exit(1 if failures else 0)


def _describe(result: "FileResult") -> str:
    total = sum(result.objects.values())
    found = f"{total:,} object{'s' * (total != 1)} in {result.points:,} points"
    found += "" if result.has_colour else " without colour"
    classes = ", ".join(f"{count:,} {name}" for name, count in result.objects.items())
    detail = classes or "If you expected some, check --model, --up and --units."
    return f"{result.out}: {found}, {result.seconds:.1f} s\n  {detail}"


@contextmanager
def _tidy_termination() -> Iterator[None]:
    """torchrun and SLURM stop a job with SIGTERM, which would otherwise leave temporary files."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
