"""What the report keeps of a model's pass over the scenes. It holds nothing per point."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ease.core.types import BACKGROUND
from ease.datasets.info import SceneInfo
from ease.evaluation.report.edges import EdgeCounts
from ease.evaluation.report.inspection import inspect
from ease.evaluation.report.queries import QuerySample
from ease.evaluation.scoring import ScoredScene
from ease.metrics.overlaps import Overlaps

_MOST_EMBEDDED_CLASSES = 20  # more colours cannot be told apart


def object_counts(scenes: Sequence[SceneInfo]) -> np.ndarray:
    return np.sum([scene.class_instances for scene in scenes], axis=0)


@dataclass
class Diagnostics:
    # Each fold has its own network, and features of different networks cannot share a picture.
    embedded_scenes: frozenset[str]
    embedded_classes: np.ndarray
    overlaps: dict[str, Overlaps] = field(default_factory=dict)  # by scene
    queries: QuerySample = field(default_factory=QuerySample)
    edges: EdgeCounts = field(default_factory=EdgeCounts)
    tiled: int = 0  # scenes whose queries and edges come from their middle only

    @classmethod
    def for_scenes(cls, scenes: Sequence[SceneInfo]) -> Self:
        """Empty, and set to sample the queries of these scenes' most frequent classes."""
        frequent = np.argsort(-object_counts(scenes), kind="stable")[:_MOST_EMBEDDED_CLASSES]
        return cls(frozenset(scene.name for scene in scenes), frequent)

    def observe(self, scored: ScoredScene) -> None:
        name, seen = scored.entry.name, inspect(scored)
        self.overlaps[name] = scored.overlaps
        self.tiled += scored.run is None
        if seen.edge is not None:
            self.edges = self.edges.merged(EdgeCounts.of(seen.scene, seen.edge))
        if name in self.embedded_scenes:
            kept = np.isin(seen.true_classes, [*self.embedded_classes, BACKGROUND])
            lots = np.random.default_rng(zlib.crc32(ascii(name).encode())).random(kept.sum())
            sample = QuerySample(seen.features[kept], seen.true_classes[kept], lots)
            self.queries = self.queries.merged(sample)

    def absorb(self, other: Self) -> None:
        """Add what another process saw."""
        self.overlaps |= other.overlaps
        self.tiled += other.tiled
        self.queries = self.queries.merged(other.queries)
        self.edges = self.edges.merged(other.edges)
