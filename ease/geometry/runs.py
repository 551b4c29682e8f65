"""Runs of equal values in a sorted array."""

import numpy as np


def run_starts(values: np.ndarray) -> np.ndarray:
    first = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=first[1:])
    return np.flatnonzero(first)


def run_rows(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Every row of these runs, one run after another."""
    return np.arange(counts.sum()) + (starts - (counts.cumsum() - counts)).repeat(counts)
