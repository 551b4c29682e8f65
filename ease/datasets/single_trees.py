"""Real trees, cut out of labelled scans, for the aerial simulator to plant."""

from functools import cache
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.datasets.own.fields import LabelFields, open_labelled, read_labelled
from ease.geometry.cells import group_by_key
from ease.io import find_frame

_LEAST_POINTS = 50


@cache
def read_trees(paths: tuple[Path, ...], fields: LabelFields) -> list[np.ndarray]:
    """Each object's points [n, 3], in metres from the place under its middle."""
    trees = []
    for path in paths:
        source = open_labelled(path, fields)
        scene, _ = read_labelled(source, fields, find_frame(source, "z"))
        objects = group_by_key(scene.instance)
        for rows in np.split(objects.order, objects.starts[1:]):
            if len(rows) >= _LEAST_POINTS and scene.instance[rows[0]] >= 0:
                xyz = scene.cloud.xyz[rows]
                trees.append(xyz - np.append(xyz[:, :2].mean(axis=0), xyz[:, 2].min()))
    if not trees:
        raise EaseError(f"No object in {fields.instance} has {_LEAST_POINTS} points or more.")
    return trees
