"""Wide flat roofs that were taken for ground or a bridge, as no wall is seen from their middle."""

import numpy as np

from ease.geometry.graphs import graph_components
from ease.geometry.terrain import GroundCells

_DROP = 2.0  # metres: the least height of a wall
_MOSTLY_DOWN = 0.8  # of a roof's border
_ROOF_RIM = 0.3  # of the building cells near its edge: those at its own height
_RIM_CELLS = 4
_LEVEL_WITH = 1.5  # metres
_STEEPEST_GROUND = 0.6  # a rise over its run that joins two cells, besides this many metres:
_ROUGHNESS = 0.3


def flat_roofs(
    xyz: np.ndarray, is_ground: np.ndarray, is_building: np.ndarray, cell: float
) -> np.ndarray:
    """bool [points]: the `is_ground` points that lie on roofs.

    A roof is a patch of ground from which the rest steps down all round, and whose rim is building
    at the same height. A mesa has no such rim, a courtyard does not step down, and a quay or an
    embankment runs off the cloud's edge.
    """
    cells = GroundCells.of(xyz, is_ground, cell)
    nearest = cells.nearest
    # Ground points whose territories meet.
    first = np.concatenate([nearest[1:].ravel(), nearest[:, 1:].ravel()])
    second = np.concatenate([nearest[:-1].ravel(), nearest[:, :-1].ravel()])
    first, second = first[first != second], second[first != second]
    step = xyz.take(first, axis=0) - xyz.take(second, axis=0)  # [borders, 3]
    drop = np.abs(step[:, 2])
    if not (drop > _DROP).any():
        return np.zeros(len(xyz), bool)
    run = np.sqrt(step[:, 0] ** 2 + step[:, 1] ** 2)
    joined = drop < np.minimum(_ROUGHNESS + _STEEPEST_GROUND * run, _DROP)
    patch = graph_components(len(xyz), np.column_stack([first[joined], second[joined]]))
    first, second, rise = first[~joined], second[~joined], step[~joined, 2]
    upper, lower = np.where(rise > 0, [first, second], [second, first])

    def per_patch(rows: np.ndarray) -> np.ndarray:
        return np.bincount(patch[rows], minlength=len(xyz))

    between = patch[upper] != patch[lower]
    down, up = per_patch(upper[between & (np.abs(rise) > _DROP)]), per_patch(lower[between])
    is_roof = down > _MOSTLY_DOWN * (down + up)
    is_roof[patch[np.concatenate([nearest[[0, -1]].ravel(), nearest[:, [0, -1]].ravel()])]] = False
    if not is_roof.any():
        return np.zeros(len(xyz), bool)
    support = cells.support  # [points]
    under = support[is_building]
    offset = xyz[is_building] - xyz.take(under, axis=0)
    near = np.hypot(offset[:, 0], offset[:, 1]) < _RIM_CELLS * cell
    level = near & (np.abs(offset[:, 2]) < _LEVEL_WITH)
    is_roof &= per_patch(under[level]) > _ROOF_RIM * per_patch(under[near])
    return is_ground & is_roof[patch[support]]
