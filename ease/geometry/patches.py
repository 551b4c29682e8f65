"""A cloud as small flat patches of about equal area, whatever its density."""

from dataclasses import dataclass

import numpy as np

from ease.geometry.runs import run_starts

LEAST_POINTS = 5


@dataclass(frozen=True)
class Patches:
    centres: np.ndarray
    normals: np.ndarray  # unit length for a flat patch, zero for any other

    def __len__(self) -> int:
        return len(self.centres)


def by_cell(points: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """An order that brings each grid cell's points together, and where each cell starts in it."""
    keys = np.zeros(len(points), np.int64)
    for axis in points.T:
        keys = keys << 21 | ((axis - axis.min()) / size).clip(0, (1 << 21) - 1).astype(np.int64)
    order = np.argsort(keys)
    return order, run_starts(keys[order])


def find_patches(points: np.ndarray, size: float) -> Patches:
    """A plane through the points in each grid cell that has enough of them."""
    order, starts = by_cell(points, size)
    x, y, z = axes = np.ascontiguousarray((points.take(order, axis=0) - points[0]).T)
    counts = np.diff(starts, append=len(order))
    terms = [*axes, x * x, x * y, x * z, y * y, y * z, z * z]
    means = np.stack([np.add.reduceat(term, starts) / counts for term in terms], axis=1)
    centres, products = np.hsplit(means[counts >= LEAST_POINTS], [3])
    covariance = (
        products[:, [[0, 1, 2], [1, 3, 4], [2, 4, 5]]] - centres[:, None] * centres[..., None]
    )
    spreads, directions = np.linalg.eigh(covariance)
    flat = spreads[:, 0] < 0.15 * spreads[:, 1]
    return Patches(centres + points[0], directions[:, :, 0] * flat[:, None])
