"""The terminal: results go to stdout; progress, notes and errors go to stderr."""

from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from ease.core.progress import Progress, Task

# No markup or emoji codes, so that users' file and class names stay text.
results = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
messages = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def show_error(error: BaseException | str) -> None:
    messages.print("Error: " + " ".join(str(error).splitlines()), style="red")


class _Bar(Task):
    def __init__(self, bars: rich.progress.Progress, label: str, total: float | None) -> None:
        self.bars = bars
        self.id = bars.add_task(label, total=total, status="")

    def advance(self, amount: float = 1, status: str = "") -> None:
        self.bars.update(self.id, advance=amount, status=status)


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self.bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeRemainingColumn(),
            rich.progress.TextColumn("{task.fields[status]}", markup=False),
            console=messages,
            transient=True,
            refresh_per_second=4,
            disable=not messages.is_terminal,
        )

    def note(self, message: str) -> None:
        messages.print(message)

    @contextmanager
    def task(self, label: str, total: float | None = None) -> Iterator[Task]:
        self.bars.start()
        bar = _Bar(self.bars, label, total)
        try:
            yield bar
        finally:
            self.bars.remove_task(bar.id)
            if messages.is_terminal and not self.bars.tasks:
                self.bars.stop()
