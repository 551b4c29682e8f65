"""A model's classes as the ASPRS codes of a LAS file's Classification."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ease.core import asprs
from ease.core.errors import EaseError
from ease.core.types import Segmentation
from ease.io import Chunk

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_CODES = {
    "ground": asprs.GROUND,
    "shrub": asprs.MEDIUM_VEGETATION,
    "tree": asprs.HIGH_VEGETATION,
    "building": asprs.BUILDING,
    "noise": asprs.LOW_NOISE,
    "wire": asprs.WIRE,
    "bridge": asprs.BRIDGE,
}
_VEGETATION_HEIGHTS = 0.5, 2.0  # metres: where medium and high vegetation start
_NEARBY = 9  # points of the sample
_ALWAYS_KEPT = (asprs.GROUND, asprs.OVERLAP, *asprs.NOISE)
_KINDS_OF_GROUND = (asprs.KEY_POINT, asprs.WATER, asprs.RAIL, asprs.ROAD)


def check_classifiable(class_names: tuple[str, ...], model: str) -> None:
    if not set(class_names) & set(_CODES):
        raise EaseError(
            f"--classify needs a model with one of the classes {', '.join(_CODES)}, "
            f"and {model} has none; leave it out, or use --model aerial."
        )


class Surface:
    """Roughly where a whole cloud lies, from a sample of it."""

    def __init__(self, sample: np.ndarray) -> None:
        self.sample = sample

    @cached_property
    def _from_above(self) -> "KDTree":
        from scipy.spatial import KDTree

        return KDTree(self.sample[:, :2])

    def is_under(self, xyz: np.ndarray) -> np.ndarray:
        """Whether the cloud near each point lies mostly under it."""
        if not len(xyz) or len(self.sample) < _NEARBY:
            return np.zeros(len(xyz), bool)
        nearby = self._from_above.query(xyz[:, :2], _NEARBY)[1]
        return xyz[:, 2] > np.median(self.sample[nearby, 2], axis=1)


def asprs_codes(found: Segmentation, chunk: Chunk, xyz: np.ndarray, surface: Surface) -> np.ndarray:
    """uint8 [points]. `xyz` is in the same frame as `surface`."""
    table = [_CODES.get(name, asprs.UNCLASSIFIED) for name in (*found.class_names, "")]
    codes = np.array(table, np.uint8).take(found.point_classes)
    heights = np.full(len(xyz), np.nan) if found.heights is None else found.heights
    plants = ~np.isnan(heights) & (codes >= asprs.LOW_VEGETATION) & (codes <= asprs.HIGH_VEGETATION)
    codes[plants] = asprs.LOW_VEGETATION + np.digitize(heights[plants], _VEGETATION_HEIGHTS)
    noise = np.flatnonzero(codes == asprs.LOW_NOISE)
    codes[noise[_is_high(xyz[noise], heights[noise], surface)]] = asprs.HIGH_NOISE
    if (own := chunk.classification) is None:
        return codes

    # The file's code stays wherever it says more than ours can.
    judged = [asprs.NEVER_CLASSIFIED, *table]
    judged += asprs.VEGETATION if set(table) & set(asprs.VEGETATION) else ()
    kept = _is_among(own, _ALWAYS_KEPT) | np.isnan(chunk.measured_xyz[:, 0])
    kept |= (codes == asprs.UNCLASSIFIED) & ~_is_among(own, judged)
    kept |= (codes == asprs.GROUND) & _is_among(own, _KINDS_OF_GROUND)
    if chunk.source.statistics.has_ground:  # its terrain is trusted, and so gains no points
        kept |= codes == asprs.GROUND
    return np.where(kept, own, codes)


def _is_high(xyz: np.ndarray, heights: np.ndarray, surface: Surface) -> np.ndarray:
    """Whether each point is over the terrain or, where that is unknown, over the cloud near it."""
    is_high, unknown = heights > 0, np.isnan(heights) & np.isfinite(xyz).all(axis=1)
    is_high[unknown] = surface.is_under(xyz[unknown])
    return is_high


def _is_among(codes: np.ndarray, wanted: Sequence[int]) -> np.ndarray:
    return np.isin(np.arange(256), wanted).take(codes)
