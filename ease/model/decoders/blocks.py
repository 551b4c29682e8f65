"""Queries in blocks of neighbours, so that a large scene's cost does not grow with its square."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor


def query_blocks(centres: Tensor, most: int) -> list[Tensor]:
    """The rows of [queries, 3], halved across their longer side until no part has over `most`."""
    places = centres.numpy()

    def halved(rows: np.ndarray) -> Iterator[Tensor]:
        if len(rows) <= most:
            yield torch.from_numpy(rows)
            return
        along = places[rows, np.ptp(places[rows], axis=0).argmax()]
        for half in np.array_split(rows[np.argsort(along, kind="stable")], 2):
            yield from halved(half)

    return list(halved(np.arange(len(places))))


def rows_near(votes: Tensor, centres: Tensor, reach: float) -> Tensor:
    """The `votes` [n, 3] within `reach` of the box around `centres`, or else the nearest."""
    low, high = (corner.numpy()[:, None] for corner in centres.aminmax(dim=0))
    places = np.ascontiguousarray(votes.numpy().T)  # [3, n]
    outside = np.nan_to_num(np.maximum(low - places, places - high).max(0))  # [n]
    return torch.from_numpy(np.flatnonzero(outside <= max(reach, outside.min())))
