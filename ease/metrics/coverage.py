"""S3DIS's precision, recall and coverage, which score one prediction per point."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ease.metrics.overlaps import Overlaps


class Coverage(msgspec.Struct, frozen=True):
    """Means over the classes, in percent."""

    precision: float  # mPrec
    recall: float  # mRec
    coverage: float  # mCov
    weighted_coverage: float  # mWCov


def measure_coverage(rooms: Sequence[Overlaps], class_count: int) -> Coverage:
    """Score each room's `pieces`. A class never predicted, or never present, is left out."""

    def per_class(classes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        # A prediction of a class that the dataset lacks has -1.
        return np.bincount(classes + 1, weights, class_count + 1)[1:]

    correct, offered, sought, present, covered, weighted = np.zeros((6, class_count))
    for room in rooms:
        iou = room.pair_iou * room.pair_agrees
        piece_iou, truth_iou = np.zeros(len(room.classes)), np.zeros(len(room.truth_classes))
        np.maximum.at(piece_iou, room.pair_prediction, iou)
        np.maximum.at(truth_iou, room.pair_truth, iou)
        objects = per_class(room.truth_classes)
        points = per_class(room.truth_classes, room.truth_sizes)
        correct += per_class(room.classes[piece_iou >= 0.5])
        offered += per_class(room.classes)
        sought += objects
        present += objects > 0
        covered += per_class(room.truth_classes, truth_iou) / objects.clip(1)
        weighted += per_class(room.truth_classes, truth_iou * room.truth_sizes) / points.clip(1)
    return Coverage(
        _mean_share(correct, offered),
        _mean_share(np.minimum(correct, sought), sought),
        _mean_share(covered, present),
        _mean_share(weighted, present),
    )


def _mean_share(parts: np.ndarray, wholes: np.ndarray) -> float:
    known = wholes > 0
    return 100 * float(np.mean(parts[known] / wholes[known])) if known.any() else 0.0
