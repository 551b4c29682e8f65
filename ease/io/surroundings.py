"""What lies around the objects of a cloud of any size: its ground, and its edge."""

from collections.abc import Iterator, Sequence

import numpy as np

from ease.geometry.cells import Grouping, group_by_key
from ease.geometry.data_edge import VOID_RADIUS, at_edge
from ease.geometry.ground_level import GroundSamples, Kind
from ease.geometry.plan_grid import plan_keys, rows_of_least, wrapped_cells
from ease.io.spool import Spool

SURVEYED_GROUND = -2  # stands for a class, for points that the file itself calls ground

_VOXEL, _RIM_CELL = 1.0, 4.0  # metres
_BLOCK = 64.0  # metres: the unit of storage, and how far ground is looked for
_BLOCKS_AT_ONCE = 8  # along each axis
_MOST_TOLERANCE = (_BLOCK - 2 * VOID_RADIUS) / 2
_SAMPLE = np.dtype([("xyz", np.float64, 3), ("class", np.int32), ("count", np.int32)])
_RIM = np.dtype([("xy", np.float64, 2), ("class", np.int32)])


class Surroundings:
    """Places are in metres with Z up. Classes are kept apart, since their names come last."""

    def __init__(self) -> None:
        self.samples = Spool(_SAMPLE)  # the lowest point of each voxel
        self.rims = Spool(_RIM)  # the outermost points of each cell

    def add_extent(self, xyz: np.ndarray, classes: np.ndarray) -> None:
        cells = group_by_key(_with_class(plan_keys(xyz, _RIM_CELL), classes))
        sides = [rows_of_least(cells, sign * xyz[:, axis]) for axis in (0, 1) for sign in (1, -1)]
        rows = np.concatenate(sides)
        rims = np.empty(len(rows), _RIM)
        rims["xy"], rims["class"] = xyz[rows, :2], classes[rows]
        self.rims.add(plan_keys(rims["xy"], _BLOCK), rims)

    def add_surfaces(self, xyz: np.ndarray, classes: np.ndarray) -> None:
        voxels = _voxels(xyz, classes)
        rows = rows_of_least(voxels, xyz[:, 2])
        samples = np.empty(len(rows), _SAMPLE)
        samples["xyz"], samples["class"], samples["count"] = xyz[rows], classes[rows], voxels.sizes
        self.samples.add(plan_keys(samples["xyz"], _BLOCK), samples)

    def ground_under(self, places: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """[places]: the ground's z, or NaN. Of several floors, it is the one under the place."""
        levels = np.full(len(places), np.nan)
        for rows, samples in _neighbourhoods(self.samples, places):
            classes = samples["class"]
            is_floor = _is_named(classes, names, "floor")
            is_ground = _is_named(classes, names, "ground") | (classes == SURVEYED_GROUND)
            choices: dict[Kind, np.ndarray] = {
                "floors" if is_floor.any() else "ground": is_ground | is_floor,
                "unclassified": ~_is_named(classes, names, "noise"),
            }
            for kind, usable in choices.items():
                if len(rows := rows[np.isnan(levels[rows])]) and usable.any():
                    ground = GroundSamples(*_merged(samples[usable]), _VOXEL)
                    levels[rows] = ground.levels(places[rows], _BLOCK, kind)
        return levels

    def at_edge(self, xy: np.ndarray, tolerance: np.ndarray, names: Sequence[str]) -> np.ndarray:
        found = np.zeros(len(xy), bool)
        for rows, rims in _neighbourhoods(self.rims, xy):
            data = rims["xy"][~_is_named(rims["class"], names, "noise")]
            found[rows] = at_edge(data, xy[rows], tolerance[rows].clip(max=_MOST_TOLERANCE))
        return found


def _is_named(classes: np.ndarray, names: Sequence[str], name: str) -> np.ndarray:
    return np.isin(classes, [i for i, known in enumerate(names) if known.casefold() == name])


def _with_class(keys: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """One key for each pair: the class goes in the low ten bits."""
    return keys << 10 | classes.astype(np.int64) & 0x3FF


def _voxels(xyz: np.ndarray, classes: np.ndarray) -> Grouping:
    # A key is the 42 bits of x and y, the low 11 of the layer, and the class.
    layers = wrapped_cells(xyz[:, 2], _VOXEL, 11)
    return group_by_key(_with_class(plan_keys(xyz, _VOXEL) << 11 | layers, classes))


def _merged(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One point and count for each voxel, whatever chunks and classes its samples came from."""
    voxels = _voxels(samples["xyz"], np.zeros(len(samples), int))
    rows = rows_of_least(voxels, samples["xyz"][:, 2])
    return samples["xyz"][rows], voxels.reduce(np.add, samples["count"])


def _neighbourhoods(spool: Spool, places: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows of places that lie together, and the records of their blocks and the adjoining ones."""
    districts = group_by_key(plan_keys(places, _BLOCK * _BLOCKS_AT_ONCE))
    steps = _BLOCK * np.mgrid[-1:2, -1:2].reshape(2, -1).T
    for rows in np.split(districts.order, districts.starts)[1:]:
        blocks = np.unique(plan_keys((places[rows, None, :2] + steps).reshape(-1, 2), _BLOCK))
        yield rows, spool.read(*blocks.tolist())
