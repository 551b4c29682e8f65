import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Annotated

import typer

from ease_cli.console import TerminalProgress, messages, results
from ease_cli.options import DEFAULT_DATA, Data, Device
from ease_cli.startup import quick_imports

EXAMPLE = "Example: ease train --dataset plots --init aerial --max-minutes 20"


def train(
    dataset: Annotated[
        list[str],
        typer.Option(
            metavar="NAME[=SHARE]",
            help="A dataset made by `ease prepare`. Repeat it to mix several.",
        ),
    ],
    fold: Annotated[int | None, typer.Option(help="The S3DIS area to hold out.")] = None,
    recipe: Annotated[
        str | None, typer.Option(help="A recipe's name or TOML file. Default: the dataset's own.")
    ] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")
    ] = None,
    init: Annotated[
        str | None, typer.Option(help="Start from this model: a file, indoor or aerial.")
    ] = None,
    backbone_only: Annotated[
        bool, typer.Option("--backbone-only", help="Take only the U-Net of the --init model.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="The run's folder. Default: runs/NAME.")] = None,
    max_steps: Annotated[
        int | None, typer.Option(min=1, help="Fit the schedule to this many steps.")
    ] = None,
    max_minutes: Annotated[
        float | None, typer.Option(help="Fit the schedule to this much time.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run, if any.")] = False,
    data: Data = DEFAULT_DATA,
    device: Device = "auto",
) -> None:
    """Train a model on a prepared dataset."""
    with quick_imports():
        from ease.core.devices import is_first_process
        from ease.core.runs import LAST_MODEL_FILE
        from ease.training import run as training
        from ease.training.loop import Stopped
        from ease.training.mixture import Mixture
        from ease.training.request import Request

    request = Request(
        fold,
        recipe,
        assignments or (),
        init,
        out,
        max_steps,
        max_minutes,
        resume,
        device,
        backbone_only,
    )
    try:
        with _stop_on_sigterm() as stop:
            mixture = Mixture.open(data, dataset)
            model, state = training.train(mixture, request, TerminalProgress(), stop)
    except (KeyboardInterrupt, Stopped) as cause:
        if is_first_process():
            messages.print("Stopped. The same command with --resume continues from the last save.")
        if isinstance(cause, Stopped):
            raise typer.Exit(128 + signal.SIGTERM) from None
        raise
    if is_first_process():
        skipped = f", {state.skipped} skipped as not finite" if state.skipped else ""
        results.print(f"Trained {state.steps} steps in {state.seconds / 60:.1f} minutes{skipped}.")
        if state.best_step == 0:
            results.print(
                "No trained model scored as well as the starting one, so that is kept. "
                f"The trained one is {model.with_name(LAST_MODEL_FILE)}."
            )
        results.print(f"Model: {model}")


@contextmanager
def _stop_on_sigterm() -> Iterator[Event]:
    stop = Event()

    def ask_to_stop(*_: object) -> None:
        stop.set()
        # SLURM signals the loader's workers too, and torch would raise in mid-update as they die.
        if hasattr(signal, "SIGCHLD"):
            signal.signal(signal.SIGCHLD, lambda *_: None)

    before = signal.signal(signal.SIGTERM, ask_to_stop)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGTERM, before)
