"""A bounded sample of the queries' features, and its t-SNE."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

MOST_QUERIES = 1500  # t-SNE takes a few seconds for these


@dataclass(frozen=True)
class QuerySample:
    """Queries shared as evenly as possible among the classes, whatever order they arrive in."""

    features: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))
    classes: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    lots: np.ndarray = field(default_factory=lambda: np.empty(0))  # each class keeps its lowest

    def merged(self, other: Self) -> Self:
        parts = [part for part in (self, other) if len(part.lots)]
        if not parts:
            return self
        features = np.concatenate([part.features for part in parts])
        classes = np.concatenate([part.classes for part in parts])
        lots = np.concatenate([part.lots for part in parts])
        order = np.lexsort((lots, classes))
        place_in_class = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
        kept = order[np.lexsort((lots[order], place_in_class))[:MOST_QUERIES]]
        return type(self)(features[kept], classes[kept], lots[kept])

    def embedding(self) -> np.ndarray | None:
        """t-SNE positions from 0 to 1, or None if the queries are too few or all alike."""
        if len(self.lots) < 5 or np.allclose(self.features, self.features[0]):
            return None
        from sklearn.manifold import TSNE

        perplexity = min(30, (len(self.lots) - 1) / 3)
        flat = TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(
            self.features
        )
        low, high = flat.min(0), flat.max(0)
        return 0.5 + (flat - (low + high) / 2) / (high - low).max()
