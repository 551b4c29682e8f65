"""All that the metrics need to know about one scene, small enough to keep and to send."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ease.core.types import BACKGROUND, UNSCORED, Instances, Scene
from ease.metrics.scoring import Scoring


@dataclass(frozen=True)
class Overlaps:
    """How a scene's predictions, in their given order, meet its true objects."""

    truth_classes: np.ndarray  # [objects]
    truth_sizes: np.ndarray  # [objects]
    classes: np.ndarray  # [predictions]
    scores: np.ndarray  # [predictions]
    sizes: np.ndarray  # [predictions]
    void: np.ndarray  # [predictions]: points on which nothing is scored
    repeated: np.ndarray  # bool [predictions]: the same points as a better one of another class
    pair_prediction: np.ndarray  # [pairs that share points], ascending
    pair_truth: np.ndarray  # [pairs]
    pair_points: np.ndarray  # [pairs]
    pieces: "Overlaps | None" = None  # the same with one prediction per point, for coverage
    class_points: np.ndarray | None = None  # from `class_overlaps`, if every point has a class

    @property
    def pair_iou(self) -> np.ndarray:
        both = self.sizes[self.pair_prediction] + self.truth_sizes[self.pair_truth]
        return self.pair_points / (both - self.pair_points)

    @property
    def pair_agrees(self) -> np.ndarray:
        return self.classes[self.pair_prediction] == self.truth_classes[self.pair_truth]

    def as_one_class(self) -> Self:
        """Everything in class 0, with a mask that was offered for several classes kept once."""
        return replace(
            self,
            truth_classes=np.zeros_like(self.truth_classes),
            classes=np.where(self.repeated, -1, 0),
        )


def find_overlaps(
    scene: Scene, instances: Instances, scoring: Scoring, min_score: float = 0.0
) -> Overlaps:
    """Compare predictions with the truth. Only coverage ignores those under `min_score`."""
    overlaps = _count(scene, instances, scoring)
    if not scoring.coverage:
        return overlaps
    pieces = as_pieces(instances, len(scene.instance), min_score, with_rest=True)
    return replace(overlaps, pieces=_count(scene, pieces, scoring))


def _count(scene: Scene, instances: Instances, scoring: Scoring) -> Overlaps:
    column = scene.instance - UNSCORED  # unscored, background, then the objects
    column_sizes = np.bincount(column, minlength=2)
    column_classes = np.zeros(len(column_sizes), np.int32)
    column_classes[column] = scene.label
    objects = 2 + np.flatnonzero(column_sizes[2:])
    void, pairs = np.zeros(len(instances), int), [np.empty((3, 0), int)]
    for index, members in enumerate(instances):
        counts = np.bincount(column[members], minlength=len(column_sizes))
        void[index] = counts[: 2 if scoring.background_is_void else 1].sum()
        met = np.flatnonzero(counts[objects])
        pairs.append(np.stack([np.full(len(met), index), met, counts[objects[met]]]))
    prediction, truth, shared = np.hstack(pairs)
    return Overlaps(
        truth_classes=column_classes[objects],
        truth_sizes=column_sizes[objects],
        classes=instances.classes,
        scores=instances.scores,
        sizes=np.diff(instances.offsets),
        void=void,
        repeated=_repeated(instances),
        pair_prediction=prediction,
        pair_truth=truth,
        pair_points=shared,
    )


def _repeated(instances: Instances) -> np.ndarray:
    digests = [hashlib.sha256(members.tobytes()).digest() for members in instances]
    best_class: dict[bytes, int] = {}
    for index in np.argsort(-instances.scores, kind="stable"):
        best_class.setdefault(digests[index], instances.classes[index])
    return instances.classes != np.array([best_class[digest] for digest in digests])


def as_pieces(
    instances: Instances, point_count: int, min_score: float, with_rest: bool
) -> Instances:
    """What is left of each prediction when the best score wins every point.

    The scripts behind the published figures count all unclaimed points as one more prediction of
    class 0, and so does `with_rest`.
    """
    owner = instances.partition(point_count)
    scores, classes = np.append(instances.scores, 0), np.append(instances.classes, 0)
    owner[scores[owner] < min_score] = BACKGROUND
    order = np.argsort(owner, kind="stable").astype(np.int32)
    order = order if with_rest else order[owner[order] >= 0]
    kept, starts = np.unique(owner[order], return_index=True)
    return Instances(order, np.append(starts, len(order)), classes[kept], scores[kept])
