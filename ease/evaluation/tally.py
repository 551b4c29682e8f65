"""Comparing predictions with the truth, whether a model or a file gave them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from ease.core.types import Instances, Scene
from ease.datasets.info import DatasetInfo
from ease.datasets.label_sets import label_sets
from ease.metrics.detection import measure_detection
from ease.metrics.overlaps import Overlaps, as_pieces, find_overlaps
from ease.metrics.semantic import class_overlaps
from ease.metrics.summary import Summary, summarise


def with_classes_of(
    found: Instances, names: Sequence[str], classes: Sequence[str], surfaces: Sequence[str]
) -> Instances:
    """From indices into `names` to the truth's own. -1 is a class that the truth lacks."""

    def indices_in(known: Sequence[str]) -> np.ndarray:
        return np.array([*(known.index(n) if n in known else -1 for n in names), -1], np.int32)

    if found.point_classes is not None:
        found = replace(found, point_classes=indices_in([*classes, *surfaces])[found.point_classes])
    return replace(found, classes=indices_in(classes)[found.classes])


def compare_scene(scene: Scene, found: Instances, info: DatasetInfo, min_score: float) -> Overlaps:
    overlaps = find_overlaps(scene, found, info.scoring, min_score)
    if found.point_classes is None:
        return overlaps
    allowed = label_sets(info, info.classes, info.surfaces).allowed
    return replace(overlaps, class_points=class_overlaps(scene.label, found.point_classes, allowed))


def score_results(
    results: Iterable[tuple[Scene, Instances]], info: DatasetInfo, min_score: float | None
) -> Summary:
    """AP of all predictions, and counts of those that reach `min_score`, the best on top."""
    ranked, kept = [], []
    min_score = -np.inf if min_score is None else float(np.float32(min_score))
    for scene, found in results:
        ranked.append(compare_scene(scene, found, info, min_score))
        pieces = as_pieces(found, len(scene.instance), min_score, with_rest=False)
        kept.append(find_overlaps(scene, pieces, info.scoring))
    return msgspec.structs.replace(
        summarise(ranked, info.classes, info.scoring, info.surfaces),
        detection=measure_detection(kept, info.classes, info.scoring.min_points),
    )
