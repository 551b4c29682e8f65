"""Predicted edges against the pseudo labels."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ease.core.types import UNSCORED, Scene
from ease.metrics.average_precision import Curve

_BINS = 200


@dataclass(frozen=True)
class EdgeCounts:
    """Scored points by pseudo label (rows: no edge, edge) and by falling probability."""

    counts: np.ndarray = field(default_factory=lambda: np.zeros((2, _BINS), np.int64))

    @classmethod
    def of(cls, scene: Scene, probability: np.ndarray) -> Self:
        assert scene.edge is not None
        cell = scene.edge * _BINS + np.minimum((1 - probability) * _BINS, _BINS - 1).astype(int)
        counts = np.bincount(cell[scene.instance != UNSCORED], minlength=2 * _BINS)
        return cls(counts.reshape(2, _BINS))

    def merged(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts)

    @property
    def edge_share(self) -> float:
        return self.counts[1].sum() / self.counts.sum()

    @property
    def curve(self) -> Curve | None:
        if not self.counts[1].any():
            return None
        counts = self.counts[:, self.counts.any(0)]
        found = counts[1].cumsum()
        precision = found / counts.sum(0).cumsum()
        return Curve(np.append(0.0, found / found[-1]), np.append(precision[0], precision))

    @property
    def at_one_half(self) -> tuple[float, float]:
        """Precision and recall of the points with a probability above 0.5."""
        wrong, right = self.counts[:, : _BINS // 2].sum(1)
        return right / max(wrong + right, 1), right / self.counts[1].sum()
