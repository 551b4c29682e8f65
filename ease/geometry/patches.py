"""A cloud as small patches, each described by the spread of its points."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ease.geometry.cells import group_by_cell

LEAST_POINTS = 5
_FLAT = 0.15  # the most variance across a flat patch, as a share of that along its width
_SEEDS_AT_ONCE = 32


@dataclass(frozen=True)
class Patches:
    centres: np.ndarray  # [patches, 3]
    spreads: np.ndarray  # [patches, 3]: variances, the least first
    axes: np.ndarray  # [patches, 3, 3]: their directions, as columns
    sizes: np.ndarray  # [patches]: the points in each

    @classmethod
    def from_sums(cls, sums: np.ndarray, sizes: np.ndarray, origin: np.ndarray) -> Self:
        """`sums` [patches, 10] are of `_moments`, measured from `origin`."""
        centres, products = np.hsplit(sums[:, 1:] / sums[:, :1], [3])
        covariance = (
            products[:, [[0, 1, 2], [1, 3, 4], [2, 4, 5]]] - centres[:, None] * centres[..., None]
        )
        spreads, axes = np.linalg.eigh(covariance)
        return cls(centres + origin, spreads.clip(0), axes, sizes)

    def __len__(self) -> int:
        return len(self.centres)

    @property
    def normals(self) -> np.ndarray:
        """Of unit length and either sign. They mean something where `flatness` is over 0."""
        return self.axes[:, :, 0]

    @cached_property
    def flatness(self) -> np.ndarray:
        """From 1 for a perfect plane down to 0, which also stands for too few points."""
        across, along, longest = self.spreads.T
        is_surface = (self.sizes >= LEAST_POINTS) & (along > 1e-3 * longest + 1e-12)
        return (1 - across / (_FLAT * along + 1e-30)).clip(0) * is_surface


def _moments(points: np.ndarray) -> np.ndarray:
    x, y, z = np.ascontiguousarray(points.T)
    return np.stack([np.ones_like(x), x, y, z, x * x, x * y, x * z, y * y, y * z, z * z], axis=1)


def patches_in_cells(points: np.ndarray, size: float) -> Patches:
    """One for each grid cell with enough points, so all have about equal area."""
    cells = group_by_cell(points, size)
    full = cells.sizes >= LEAST_POINTS
    sums = cells.reduce(np.add, _moments(points - points[0]))
    return Patches.from_sums(sums[full], cells.sizes[full], points[0])


def patches_around(points: np.ndarray, seeds: np.ndarray, radius: float) -> Patches:
    """One in a ball around each seed, which is one of the points.

    No grid is involved and weights fade towards the rim, so the patches turn with the cloud.
    """
    origin = np.median(seeds, axis=0)
    points, seeds = points - origin, seeds - origin
    axis = int(np.abs(seeds).mean(axis=0).argmax())
    points = points[np.argsort(points[:, axis])]
    moments, along = _moments(points), np.ascontiguousarray(points[:, axis])
    # radius² - |seed - point|², as a product of five terms.
    of_point = np.column_stack([moments[:, :4], np.square(points).sum(axis=1)])
    reach = radius**2 - np.square(seeds).sum(axis=1)
    of_seed = np.column_stack([reach, 2 * seeds, -np.ones(len(seeds))])
    sums, sizes = np.empty((len(seeds), 10)), np.empty(len(seeds))
    for rows in np.array_split(np.argsort(seeds[:, axis]), len(seeds) // _SEEDS_AT_ONCE + 1):
        slab = slice(*np.searchsorted(along, seeds[rows[[0, -1]], axis] + [-radius, radius]))
        weights = of_seed[rows] @ of_point[slab].T  # [seeds, points]
        sums[rows] = np.maximum(weights, 0, out=weights) @ moments[slab]
        sizes[rows] = 2 * sums[rows, 0] / radius**2  # on a plane, the mean weight is a half
    sums[:, 0] = sums[:, 0].clip(1e-30)
    return Patches.from_sums(sums, sizes, origin)
