"""Corrections in landscapes, which need a wider view than a voxel or a query has."""

from dataclasses import replace

import numpy as np

from ease.core.types import PointCloud, Segmentation
from ease.geometry.cells import group_by_key
from ease.geometry.components import connected_parts
from ease.geometry.flat_roofs import flat_roofs
from ease.geometry.terrain import pits
from ease.model.file import Model
from ease.predict.window.ground import GROUND, NOISE

_BUILDING, _BRIDGE, _TREE, _SHRUB = "building", "bridge", "tree", "shrub"
_ROOF_GAP = 3  # voxels
_NARROWEST_STREET = 4  # voxels
_LEAST_BLOCK = 0.1  # of its object's points; a smaller part is a chimney or a porch
_ROOF_SCORE = 0.3  # of a building that no query found
_POROUS = 0.35  # a share of early echoes; most roofs have under 0.2, from their edges
_SURE_SCORE = 0.7  # of a building that may be of glass
_LOWEST_TREE = 3.0  # metres


def correct_classes(model: Model, centres: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Change the voxels' `classes` where the terrain belies them. Returns which became roofs."""
    names, cell = model.all_names, model.voxel_size
    is_ground, roofs = classes == names.index(GROUND), np.zeros(len(classes), bool)
    if is_ground.any() and _BUILDING in model.class_names:
        paved = is_ground | (classes == names.index(_BRIDGE)) if _BRIDGE in names else is_ground
        roofs = flat_roofs(centres, paved, classes == names.index(_BUILDING), cell)
        classes[roofs] = names.index(_BUILDING)
    if is_ground.any() and NOISE in names:
        classes[pits(centres, is_ground, cell)] = names.index(NOISE)
    return roofs


def with_roofs(
    model: Model, found: Segmentation, xyz: np.ndarray, roofs: np.ndarray
) -> Segmentation:
    """Each of the `roofs` joins the building objects that it touches, or else becomes one."""
    from scipy.spatial import KDTree

    building, rules = model.class_names.index(_BUILDING), model.settings.inference
    instance, classes, scores = found.instance.copy(), found.classes, found.scores
    built = np.flatnonzero(found.point_classes == building)
    part = connected_parts(xyz[built], _ROOF_GAP * model.voxel_size)
    for index in np.unique(part[roofs[built]]):
        rows = built[part == index]
        members, orphans = rows[instance[rows] >= 0], rows[instance[rows] < 0]
        if len(members):
            instance[orphans] = instance[members[KDTree(xyz[members]).query(xyz[orphans])[1]]]
        elif rules.min_score <= _ROOF_SCORE and len(orphans) >= rules.min_voxels:
            instance[orphans] = len(scores)
            classes = np.append(classes, np.int32(building))
            scores = np.append(scores, np.float32(_ROOF_SCORE))
    return replace(found, instance=instance, classes=classes, scores=scores)


def with_dense_plants(model: Model, found: Segmentation, cloud: PointCloud) -> Segmentation:
    """A doubtful building that many pulses pass through is a dense crown or a clipped hedge."""
    names, classes = model.class_names, found.classes.copy()
    if cloud.early_echo is None or not {_BUILDING, _TREE, _SHRUB} <= set(names):
        return found
    for index in np.flatnonzero((classes == names.index(_BUILDING)) & (found.scores < _SURE_SCORE)):
        rows = np.flatnonzero(found.instance == index)
        if len(rows) and cloud.early_echo[rows].mean() > _POROUS:
            is_low = found.heights is not None and found.heights[rows].max() < _LOWEST_TREE
            classes[index] = names.index(_SHRUB if is_low else _TREE)
    return replace(found, classes=classes)


def parted_at_streets(model: Model, found: Segmentation, xyz: np.ndarray) -> Segmentation:
    """One mask may span two rows of houses, whose votes lie close together."""
    if _BUILDING not in model.class_names:
        return found
    is_building = np.append(found.classes == model.class_names.index(_BUILDING), False)
    rows = np.flatnonzero(is_building[found.instance])
    if not len(rows):
        return found
    from_above = xyz[rows] * np.array([1, 1, 0], np.float32)
    part = connected_parts(from_above, _NARROWEST_STREET * model.voxel_size)
    blocks = group_by_key(found.instance[rows].astype(np.int64) * len(rows) + part)
    owner, sizes = found.instance[rows[blocks.first_row]], blocks.sizes  # each [blocks]
    by_size = np.argsort(-sizes, kind="stable")
    is_apart = sizes >= _LEAST_BLOCK * np.bincount(owner, sizes)[owner]
    is_apart &= sizes >= model.settings.inference.min_voxels
    is_apart[by_size[np.unique(owner[by_size], return_index=True)[1]]] = False  # each one's largest
    instance, parents = found.instance.copy(), owner[is_apart]
    ids = np.where(is_apart, len(found.scores) + is_apart.cumsum() - 1, owner)
    instance[rows] = ids[blocks.of_row]
    classes, scores = (np.append(each, each[parents]) for each in (found.classes, found.scores))
    return replace(found, instance=instance, classes=classes, scores=scores)
