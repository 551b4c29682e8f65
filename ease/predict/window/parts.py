"""Cutting a cloud into storeys, and putting the results of a cloud's parts together."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ease.core.types import BACKGROUND, POINT_VALUES, PointCloud, Segmentation
from ease.geometry.storeys import storey_of_points
from ease.geometry.voxels import bounds
from ease.settings import Settings


def storeys(cloud: PointCloud, settings: Settings) -> Iterator[tuple[np.ndarray, PointCloud]]:
    """Each storey's rows and points."""
    if not len(cloud):
        return
    least_height = settings.inference.storey_height if settings.input.upright else 0
    storey = storey_of_points(cloud.xyz, least_height) if least_height else None
    if storey is None or not storey.any():
        yield np.arange(len(cloud)), cloud
        return
    origin = bounds(cloud.xyz)[0] if cloud.grid_origin is None else cloud.grid_origin
    for index in np.unique(storey):
        rows = np.flatnonzero(storey == index)
        yield rows, replace(cloud.take(rows), grid_origin=origin)


def put_together(
    parts: Iterable[tuple[np.ndarray, Segmentation]], points: int, class_names: tuple[str, ...]
) -> Segmentation:
    """One segmentation from those of separate rows."""
    instance = np.full(points, BACKGROUND, np.int32)
    classes, scores = np.empty(0, np.int32), np.empty(0, np.float32)
    values: dict[str, np.ndarray] = {}
    for rows, found in parts:
        if len(rows) == points:
            return found
        instance[rows] = np.where(found.instance < 0, BACKGROUND, found.instance + len(scores))
        classes, scores = np.append(classes, found.classes), np.append(scores, found.scores)
        for name, own in found.point_values.items():
            if name not in values:
                values[name] = np.full((points, *own.shape[1:]), POINT_VALUES[name], own.dtype)
            values[name][rows] = own
    return Segmentation(instance, classes, scores, class_names).with_values(values)
