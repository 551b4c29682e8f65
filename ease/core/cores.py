"""The processor cores that this process may use."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

_MOST_THREADS = 4  # more would only wait for the interpreter


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def worker_threads() -> Iterator[Executor]:
    """For tasks in NumPy, SciPy or shapely. Keep them short: Ctrl-C waits for those that run."""
    threads = ThreadPoolExecutor(min(core_count(), _MOST_THREADS))
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)
