"""Starting and ending quickly, although torch and numba create a million objects on import."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from ease_cli.console import messages

COMPILING = "Compiling kernels for this processor; later runs skip this."


@contextmanager
def quick_imports() -> Iterator[None]:
    """Keep the garbage collector from walking what is imported inside, then and later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(_skip_last_collection)
    if "numba" in sys.modules:
        _announce_compiling()


def _skip_last_collection() -> None:
    # Torch's optimisers import Triton, which prints a page about leaks unless it is collected.
    if "triton" in sys.modules:
        gc.unfreeze()
    else:
        gc.freeze()


@cache
def _announce_compiling() -> None:
    """Say so, once, if a kernel is not in numba's cache."""
    from numba.core import event

    class Notice(event.Listener):
        shown = False

        def on_start(self, _: event.Event) -> None:
            if not self.shown:
                self.shown = True
                messages.print(COMPILING)

        def on_end(self, _: event.Event) -> None:
            pass

    event.register("numba:compile", Notice())
