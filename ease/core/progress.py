"""How long work tells its caller what is happening, since the library never prints."""

from collections.abc import Iterator
from contextlib import contextmanager


class Task:
    """One piece of work under way."""

    def advance(self, amount: float = 1, status: str = "") -> None:
        """Record that `amount` more of the total is done."""


class Progress:
    """Ignores everything. Subclass it to show progress."""

    def note(self, message: str) -> None:
        """Pass on one line that the user should read."""

    @contextmanager
    def task(self, label: str, total: float | None = None) -> Iterator[Task]:
        yield Task()


SILENT = Progress()
