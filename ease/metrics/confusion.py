"""Which classes are taken for which."""

from collections.abc import Sequence

import numpy as np

from ease.metrics.overlaps import Overlaps


def confusion(scenes: Sequence[Overlaps], class_count: int, min_points: int) -> np.ndarray:
    """Objects by true class (rows) and predicted class (columns, with a last one for missed).

    An object takes the class of the best-scored prediction that has an IoU above 0.5 with it.
    """
    counts = np.zeros((class_count, class_count + 1), int)
    for scene in scenes:
        close = np.flatnonzero(scene.pair_iou > 0.5)
        taken_for = np.full(len(scene.truth_classes), class_count)
        for pair in close[np.argsort(scene.scores[scene.pair_prediction[close]])]:
            taken_for[scene.pair_truth[pair]] = scene.classes[scene.pair_prediction[pair]]
        sought = scene.truth_sizes >= min_points
        np.add.at(counts, (scene.truth_classes[sought], taken_for[sought]), 1)
    return counts
