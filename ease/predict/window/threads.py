"""Several windows at once, which keeps cores busier than splitting each small operation."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numba
import torch

Result = TypeVar("Result")


@contextmanager
def side_by_side(
    work: Callable[[int], Result], items: Sequence[int], most: int
) -> Iterator[Iterator[Result]]:
    """Yield the results in order, while at most `most` threads share the cores to make them."""
    threads = torch.get_num_threads()
    workers = min(threads, len(items), most)
    nested = threading.current_thread().name.startswith("window")
    if workers < 2 or nested or not _numba_is_thread_safe():
        yield map(work, items)
        return
    pool = ThreadPoolExecutor(workers, "window", torch.set_num_threads, (threads // workers,))
    try:
        yield pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _numba_is_thread_safe() -> bool:
    numba.get_num_threads()  # makes it choose its threading layer
    return numba.threading_layer() != "workqueue"
