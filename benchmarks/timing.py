"""Timing that compares fairly on a noisy machine."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

_GIGABYTES = 1e-9 if sys.platform == "darwin" else 1024e-9  # per unit of ru_maxrss


class Row(NamedTuple):
    work: str
    seconds: float
    gigabytes: float
    other: str = ""  # a peer or a floor, if there is one
    other_seconds: float = 0

    def __str__(self) -> str:
        ours = f"{self.work} | {self.seconds:.3f} | {self.gigabytes:.1f}"
        if not self.other:
            return f"| {ours} | | | |"
        ratio = self.other_seconds / self.seconds
        verdict = f"{ratio:.1f}x faster" if ratio > 1 else f"{1 / ratio:.2f}x its time"
        return f"| {ours} | {self.other} | {self.other_seconds:.3f} | {verdict} |"


def compare(
    ours: Mapping[str, Callable[[], object]], other: str, run_other: Callable[[], object]
) -> Iterator[Row]:
    """The memory is the process's peak so far, which an earlier row may have set."""
    times = best_times(ours)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _GIGABYTES
    other_seconds = best_times({other: run_other}, rounds=2)[other]
    return (Row(work, spent, peak, other, other_seconds) for work, spent in times.items())


def run_process(*words: object, **environment: str) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(list(map(str, words)), stdout=quiet, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"Failed: {process.args}")
    return time.perf_counter() - started, usage.ru_maxrss * _GIGABYTES


def best_times(work: Mapping[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
    """The fastest of several turns each, in seconds, after one turn to warm up."""
    times = {name: [seconds(run) for _ in range(rounds + 1)][1:] for name, run in work.items()}
    return {name: min(turns) for name, turns in times.items()}


def seconds(run: Callable[[], object]) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started
