"""The mirror image of a room that a shiny floor puts beneath it."""

import numpy as np

from ease.geometry.cells import group_by_cell

# In metres.
_LAYER, _FLOOR_THICKNESS, _CELL = 0.06, 0.08, 0.15
# As shares of the points.
_LEAST_FLOOR, _FEWEST, _MOST = 0.04, 0.001, 0.15
_LEAST_MATCHED = 0.7  # of the points under the floor


def reflection_level(points: np.ndarray) -> float:
    """The height under which an upright room's points mirror those above, or else -inf."""
    z = np.sort(points[:, 2])
    in_layer = np.searchsorted(z, z + _LAYER) - np.arange(len(z))
    start = int(in_layer[: int(_MOST * len(z)) + 1].argmax())
    floor = z[start + in_layer[start] // 2]
    below = points[:, 2] < floor - _FLOOR_THICKNESS
    if in_layer[start] < _LEAST_FLOOR * len(z) or below.mean() < _FEWEST:
        return -np.inf
    # The low end of an uneven floor would match the floor itself, so only deep points count.
    deep = points[points[:, 2] < floor - 3 * _FLOOR_THICKNESS]
    above = points[~below]
    cells = group_by_cell(np.vstack([above, deep * [1, 1, -1] + [0, 0, 2 * floor]]), _CELL)
    matched = cells.first_row[cells.of_row[len(above) :]] < len(above)
    if len(deep) < below.sum() / 3 or matched.mean() < _LEAST_MATCHED:
        return -np.inf
    return float(floor - _FLOOR_THICKNESS)
