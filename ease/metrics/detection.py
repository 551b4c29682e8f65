"""How many objects were found, taking every prediction as it stands whatever its score."""

from collections.abc import Sequence
from statistics import fmean

import msgspec
import numpy as np

from ease.metrics.average_precision import judge
from ease.metrics.overlaps import Overlaps

_MATCH_IOU = 0.5


class Detection(msgspec.Struct, frozen=True):
    """Two counts, and shares in percent, which are None where there is no ground truth."""

    objects: int
    predicted: int
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    count_error: float | None = None  # predicted less true objects, over true objects
    point_iou: float | None = None


class Detections(msgspec.Struct, frozen=True):
    mean: Detection  # the sums of the counts, and the mean shares of the classes with ground truth
    any_class: Detection
    classes: dict[str, Detection]


def measure_detection(
    scenes: Sequence[Overlaps], class_names: Sequence[str], min_points: int
) -> Detections:
    """Of predictions that do not overlap each other."""
    by_class = _by_class(scenes, len(class_names), min_points)
    shares = [msgspec.structs.astuple(each)[2:] for each in by_class if each.objects]
    return Detections(
        Detection(
            sum(each.objects for each in by_class),
            sum(each.predicted for each in by_class),
            *(fmean(map(abs, values)) for values in zip(*shares, strict=True)),
        ),
        _by_class([scene.as_one_class() for scene in scenes], 1, min_points)[0],
        dict(zip(class_names, by_class, strict=True)),
    )


def _by_class(scenes: Sequence[Overlaps], class_count: int, min_points: int) -> list[Detection]:
    sought, classes, _, correct = judge(scenes, class_count, _MATCH_IOU, min_points)
    shared, summed = np.zeros((2, class_count + 1))  # the last takes classes that the truth lacks
    for scene in scenes:
        owners = scene.classes[scene.pair_prediction]
        np.add.at(shared, owners, scene.pair_points * scene.pair_agrees)
        np.add.at(summed, scene.classes, scene.sizes - scene.void)
        np.add.at(summed, scene.truth_classes, scene.truth_sizes)
    found = []
    for index, objects in enumerate(sought.tolist()):
        predicted, right = int((classes == index).sum()), int(correct[classes == index].sum())
        if not objects:
            found.append(Detection(0, predicted))
            continue
        found.append(
            Detection(
                objects,
                predicted,
                precision=100 * right / max(predicted, 1),
                recall=100 * right / objects,
                f1=200 * right / (predicted + objects),
                count_error=100 * (predicted - objects) / objects,
                point_iou=float(100 * shared[index] / (summed[index] - shared[index])),
            )
        )
    return found
