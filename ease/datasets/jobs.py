"""Work that runs in several processes, and is not done again while its inputs stay the same."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
import numpy as np

from ease.core.cores import core_count
from ease.core.errors import EaseError
from ease.core.files import write_bytes
from ease.core.progress import Progress
from ease.geometry.edges import edge_labels

Result = TypeVar("Result")


@dataclass(frozen=True)
class Job(Generic[Result]):
    """Picklable work whose result is kept in a receipt file."""

    work: Callable[[], Result]
    receipt: Path
    fingerprint: str

    def __call__(self) -> Result:
        self.receipt.unlink(missing_ok=True)
        result = self.work()
        write_bytes(self.receipt, msgspec.json.encode((self.fingerprint, result)))
        return result

    def earlier_result(self, result_type: type[Result]) -> Result | None:
        try:
            made_from, result = msgspec.json.decode(self.receipt.read_bytes())
            return msgspec.convert(result, result_type) if made_from == self.fingerprint else None
        except (FileNotFoundError, msgspec.DecodeError):
            return None


@dataclass(frozen=True)
class Workers:
    count: int | None  # None for one per core
    progress: Progress

    def finish(
        self, label: str, jobs: Sequence[Callable[[], Result]], known: Sequence[Result | None]
    ) -> list[Result]:
        """Every job's result, in order, running only those whose result is not `known`."""
        results = {index: result for index, result in enumerate(known) if result is not None}
        waiting = {index: job for index, job in enumerate(jobs) if index not in results}
        with self.progress.task(label, len(waiting)) as task:
            for index, result in self._run(waiting):
                results[index] = result
                task.advance()
        return [results[index] for index in range(len(jobs))]

    def _run(self, jobs: dict[int, Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
        processes = min(self.count or core_count(), len(jobs))
        if processes <= 1:
            yield from ((index, job()) for index, job in jobs.items())
            return
        _compile_kernels()
        pool = ProcessPoolExecutor(
            processes, multiprocessing.get_context("spawn"), _end_with_parent
        )
        try:
            futures = {pool.submit(job): index for index, job in jobs.items()}
            yield from ((futures[future], future.result()) for future in as_completed(futures))
        except BrokenProcessPool:
            raise EaseError(
                "A worker was killed, probably for lack of memory; "
                "run the command again with fewer --workers to continue."
            ) from None
        finally:
            pool.shutdown(cancel_futures=True)


def _compile_kernels() -> None:
    """Once and where the user hears of it, instead of silently in every worker."""
    ids = np.arange(2, dtype=np.int32)
    edge_labels(np.eye(2, 3), ids, ids)


def _end_with_parent() -> None:
    """Stop quietly at Ctrl-C, and do not linger if the main process is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=wait, daemon=True).start()
