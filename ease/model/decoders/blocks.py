"""Queries in blocks of neighbours, so that a large scene's cost does not grow with its square."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

BLOCK_QUERIES = 96  # at most
BLOCK_REACH = 2  # a block sees the keys and units whose votes lie this near to its centres


class Block(NamedTuple):
    """Rows of each."""

    queries: Tensor
    keys: Tensor
    units: Tensor


def query_blocks(centres: Tensor, key_votes: Tensor, unit_votes: Tensor) -> Iterator[Block]:
    """Every argument is [n, 3]."""
    places = centres.numpy()
    votes = [np.ascontiguousarray(each.numpy().T) for each in (key_votes, unit_votes)]
    for rows in _halved(places, np.arange(len(places))):
        keys, units = (torch.from_numpy(_rows_near(each, places[rows])) for each in votes)
        yield Block(torch.from_numpy(rows), keys, units)


def _halved(places: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Across their longer side, until each part is small enough."""
    if len(rows) <= BLOCK_QUERIES:
        yield rows
        return
    along = places[rows, np.ptp(places[rows], axis=0).argmax()]
    for half in np.array_split(rows[np.argsort(along, kind="stable")], 2):
        yield from _halved(places, half)


def _rows_near(votes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The `votes` [3, n] within reach of the box around `centres`, or else the nearest."""
    low, high = centres.min(axis=0)[:, None], centres.max(axis=0)[:, None]
    outside = np.fmax(np.maximum(low - votes, votes - high).max(0), 0)  # [n]
    return np.flatnonzero(outside <= max(BLOCK_REACH, outside.min()))
