"""A cloud as small flat patches of about equal area, whatever its density."""

from dataclasses import dataclass

import numpy as np

from ease.geometry.cells import group_by_cell

LEAST_POINTS = 5


@dataclass(frozen=True)
class Patches:
    centres: np.ndarray
    normals: np.ndarray  # unit length for a flat patch, zero for any other

    def __len__(self) -> int:
        return len(self.centres)


def find_patches(points: np.ndarray, size: float) -> Patches:
    """A plane through the points in each grid cell that has enough of them."""
    cells = group_by_cell(points, size)
    x, y, z = axes = np.ascontiguousarray((points - points[0]).T)
    terms = [*axes, x * x, x * y, x * z, y * y, y * z, z * z]
    means = np.stack([cells.reduce(np.add, term) / cells.sizes for term in terms], axis=1)
    centres, products = np.hsplit(means[cells.sizes >= LEAST_POINTS], [3])
    covariance = (
        products[:, [[0, 1, 2], [1, 3, 4], [2, 4, 5]]] - centres[:, None] * centres[..., None]
    )
    spreads, directions = np.linalg.eigh(covariance)
    flat = spreads[:, 0] < 0.15 * spreads[:, 1]
    return Patches(centres + points[0], directions[:, :, 0] * flat[:, None])
