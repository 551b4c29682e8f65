"""Timing that compares fairly on a noisy machine."""

import time
from collections.abc import Callable, Mapping


def best_times(work: Mapping[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
    """The fastest of several turns each, in seconds, after one turn to warm up."""
    times = {name: [seconds(run) for _ in range(rounds + 1)][1:] for name, run in work.items()}
    return {name: min(turns) for name, turns in times.items()}


def seconds(run: Callable[[], object]) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started
