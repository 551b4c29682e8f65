"""Average precision by the rules of the ScanNet benchmark."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ease.metrics.overlaps import Overlaps

# Papers say "to 0.95", but the benchmark's script stops at 0.9. These are its exact floats.
AP_THRESHOLDS = tuple(np.arange(0.5, 0.95, 0.05).tolist())


@dataclass(frozen=True)
class Curve:
    """Precision against recall as the score threshold falls, from recall 0 and precision 1."""

    recall: np.ndarray
    precision: np.ndarray

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.precision, self.recall))


def curves(
    scenes: Sequence[Overlaps], class_count: int, threshold: float, min_points: int
) -> list[Curve | None]:
    """Each class's curve at one IoU threshold, or None where the class has no ground truth."""
    sought, classes, scores, correct = judge(scenes, class_count, threshold, min_points)
    return [
        _curve(scores[classes == index], correct[classes == index], total) if total else None
        for index, total in enumerate(sought)
    ]


def judge(
    scenes: Sequence[Overlaps], class_count: int, threshold: float, min_points: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """How many objects each class has, and each counted prediction's class, score and verdict."""
    sought = np.zeros(class_count, int)
    entries: list[tuple[int, float, bool]] = []
    for scene in scenes:
        np.add.at(sought, scene.truth_classes[scene.truth_sizes >= min_points], 1)
        entries += _entries(scene, threshold, min_points)
    classes, scores, correct = np.array(entries, float).reshape(-1, 3).T
    return sought, classes, scores, correct


def _entries(scene: Overlaps, threshold: float, min_points: int) -> list[tuple[int, float, bool]]:
    """The class, score and correctness of everything that counts in one scene."""
    prediction, truth = scene.pair_prediction, scene.pair_truth
    counted = scene.sizes >= min_points
    compared = scene.pair_agrees & counted[prediction]
    small = scene.truth_sizes[truth] < min_points
    close = compared & (scene.pair_iou > threshold)

    entries = []
    claimed: set[int] = set()
    best: dict[int, float] = {}
    for target, index in sorted(
        zip(truth[close & ~small], prediction[close & ~small], strict=True)
    ):
        if index in claimed:
            continue
        score = scene.scores[index]
        if target in best:
            entries.append((scene.classes[index], min(score, best[target]), False))
        else:
            claimed.add(index)
        best[target] = max(score, best.get(target, score))
    entries += [(scene.truth_classes[target], score, True) for target, score in best.items()]

    on_small = scene.pair_points * (compared & small)
    excused = scene.void + np.bincount(prediction, on_small, len(counted))
    wrong = counted & (excused / np.maximum(scene.sizes, 1) <= threshold)
    wrong[prediction[close]] = False
    return entries + [(scene.classes[i], scene.scores[i], False) for i in np.flatnonzero(wrong)]


def _curve(scores: np.ndarray, correct: np.ndarray, total: int) -> Curve:
    _, step = np.unique(-scores, return_inverse=True)
    found, offered = np.bincount(step, correct).cumsum(), np.bincount(step).cumsum()
    return Curve(np.append(0.0, found / total), np.append(1.0, found / offered))
