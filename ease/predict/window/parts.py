"""Cutting a cloud into storeys, and putting the results of a cloud's parts together."""

from collections.abc import Iterable, Iterator

import numpy as np

from ease.core.types import BACKGROUND, PointCloud, Segmentation
from ease.geometry.storeys import storey_of_points
from ease.geometry.voxels import bounds
from ease.settings import Settings


def storeys(cloud: PointCloud, settings: Settings) -> Iterator[tuple[np.ndarray, PointCloud]]:
    """Each storey's rows and points. Of several storeys, each ends with one point too many."""
    if not len(cloud):
        return
    least_height = settings.inference.storey_height if settings.input.upright else 0
    storey = storey_of_points(cloud.xyz, least_height) if least_height else None
    if storey is None or not storey.any():
        yield np.arange(len(cloud)), cloud
        return
    # That point, at the cloud's corner, keeps every storey on the whole cloud's voxel grid.
    corner = bounds(cloud.xyz)[0]
    for index in np.unique(storey):
        rows = np.flatnonzero(storey == index)
        part = cloud.take(np.append(rows, rows[0]))
        part.xyz[-1] = corner
        yield rows, part


def put_together(
    parts: Iterable[tuple[np.ndarray, Segmentation]], points: int, class_names: tuple[str, ...]
) -> Segmentation:
    """One segmentation from those of separate rows. Points past a part's rows are ignored."""
    instance = np.full(points, BACKGROUND, np.int32)
    classes, scores = np.empty(0, np.int32), np.empty(0, np.float32)
    for rows, found in parts:
        own = found.instance[: len(rows)]
        instance[rows] = np.where(own < 0, BACKGROUND, own + len(scores))
        classes, scores = np.append(classes, found.classes), np.append(scores, found.scores)
    return Segmentation(instance, classes, scores, class_names)
