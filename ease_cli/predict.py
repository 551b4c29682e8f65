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
    from ease.predict.files.job import FileResult

EXAMPLE = "Example: ease predict scan.ply -o out.ply --table"


def predict(
    clouds: Annotated[
        list[Path],
        typer.Argument(help="PLY, LAS, LAZ, E57, PCD, text, NPY, OBJ or GLB files, or folders."),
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
    separate: Annotated[
        bool, typer.Option("--separate", help="Take each file alone, even beside its neighbours.")
    ] = False,
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class", metavar="NAME", help="Keep only this class. Repeat it for several."
        ),
    ] = None,
    min_score: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="The least score of an object. Lower finds weaker ones."),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change one of the model's settings."),
    ] = None,
    overwrite: options.Overwrite = False,
    up: options.Up = "auto",
    units: options.Units = None,
    device: options.Device = "auto",
) -> None:
    """Find the objects in point clouds, and write copies with instance, class and score fields."""
    with quick_imports():
        from ease.predict.files.batch import predict_files
        from ease.predict.files.job import AlreadyDone
        from ease.predict.files.options import Options

    changes = [*(assignments or ())]
    changes += [] if min_score is None else [f"inference.min_score={min_score}"]
    settings = Options(
        model,
        table,
        up,
        units,
        device,
        overwrite,
        classify,
        separate,
        (*(classes or ()),),
        (*changes,),
    )
    written, failures, done = [], 0, 0
    with _tidy_termination():
        for outcome in predict_files(clouds, out, settings, TerminalProgress()):
            if isinstance(outcome, EaseError):
                show_error(outcome)
                failures += 1
            elif isinstance(outcome, AlreadyDone):
                done += 1
            else:
                results.print(_describe(outcome))
                written.append(outcome)
    if done:
        results.print(f"{done} already done by the same command; --overwrite writes them again.")
    if written:
        first = written[0].out
        shown = [out, "-o", out / "survey.html"]
        shown = shown if written[0].in_survey else [first, "-o", first.with_suffix(".html")]
        results.print(f"To see the result: {shlex.join(['ease', 'export', *map(str, shown)])}")
    if failures and written:
        results.print(f"{len(written)} written, {failures} failed.")
    raise typer.Exit(1 if failures else 0)


def _describe(result: "FileResult") -> str:
    total = sum(result.objects.values())
    found = f"{total:,} object{'s' * (total != 1)} in {result.points:,} points"
    found += "" if result.has_colour else " without colour"
    classes = ", ".join(f"{count:,} {name}" for name, count in result.objects.items())
    if result.in_survey:
        return f"{result.out}: {found}" + (f": {classes}" if classes else "")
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
