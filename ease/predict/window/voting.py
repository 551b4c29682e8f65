"""One set of objects from several turned and mirrored views of a cloud.

A network is only roughly indifferent to how a scene is turned. What most views agree on is both
steadier and more often right than any one of them.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from ease.core.types import Instances

_SAME_OBJECT = 0.5  # IoU
_MAJORITY = 0.5  # of a group's summed scores


def view_matrix(view: int, views: int) -> np.ndarray:
    """For row vectors: an even turn about Z, mirrored every other time. View 0 changes nothing."""
    # One step short of a whole turn, so that no two views put the voxels in the same places.
    angle = 2 * np.pi * view / (views + 1)
    cos, sin, mirror = np.cos(angle), np.sin(angle), (-1) ** view
    return np.array([[mirror * cos, sin, 0], [-mirror * sin, cos, 0], [0, 0, 1]])


def vote(views: Sequence[Instances], points: int) -> Instances:
    """Objects, best first. One that only some views found has that share of their score."""
    masks = vstack([_as_matrix(found, points) for found in views], "csr")  # [masks, points]
    scores = np.concatenate([found.scores for found in views])
    classes = np.concatenate([found.classes for found in views])
    shared = (masks @ masks.T).toarray()  # [masks, masks]
    sizes = shared.diagonal()
    same = shared > _SAME_OBJECT * (sizes[:, None] + sizes - shared)

    objects = []
    free = sizes > 0
    for leader in np.argsort(-(same @ scores), kind="stable"):
        if not free[leader]:
            continue
        group = np.flatnonzero(same[leader] & free)
        free[group] = False
        weights, members = scores[group], masks[group]
        support = np.bincount(members.indices, weights.repeat(np.diff(members.indptr)))
        inside = np.flatnonzero(support >= _MAJORITY * weights.sum())
        class_index = np.bincount(classes[group], weights).argmax()
        objects.append((inside, class_index, weights.sum() / len(views)))
    return Instances.best_first(objects)


def _as_matrix(found: Instances, points: int) -> csr_array:
    ones = np.ones(len(found.points), np.float32)
    return csr_array((ones, found.points, found.offsets), shape=(len(found), points))
