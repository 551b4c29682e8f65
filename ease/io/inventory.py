"""What a map or a tree list says of each object: its top, ground, footprint and roof."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import shapely

from ease.core.cores import worker_threads
from ease.geometry.cells import group_by_key
from ease.geometry.footprints import (
    building_outline,
    carved_hull,
    least_gaps,
    with_area,
    without_overlaps,
)
from ease.geometry.frame import Frame
from ease.geometry.plan_grid import plan_keys, rows_of_least
from ease.io.columns import BUILDING_CLASSES, ROOF_PERCENTILES, TREE_CLASSES, vertical_axis
from ease.io.spool import Spool
from ease.io.surroundings import SURVEYED_GROUND, Surroundings

_CELLS_ALONG = 64  # an object is thinned to at least this many, by powers of two
_FINEST_CELL, _COARSEST_CELL = 2.0**-8, 2.0**-2  # metres
_LEAST_EDGE_TOLERANCE = 0.02  # metres
_POINT = np.dtype([("xyz", np.float64, 3)])

INVENTORY = np.dtype(
    [
        ("top", np.float64, 3),  # the file's coordinates
        ("ground_z", np.float64),  # along the file's vertical axis
        ("height", np.float64),  # metres
        ("area", np.float64),  # square metres
        ("cut", bool),
        ("roof", np.float64, len(ROOF_PERCENTILES)),  # metres over the ground; NaN if no building
        ("footprint", object),  # in the file's two horizontal coordinates
    ]
)


class InventoryBuilder:
    """Keeps thinned points on disk, so that memory grows only with the number of objects."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.surroundings = Surroundings()
        self.covers = Spool(_POINT)  # each object as seen from above

    def add_points(
        self, metres: np.ndarray, is_object: np.ndarray, classes: np.ndarray, is_ground: np.ndarray
    ) -> None:
        self.surroundings.add_extent(metres, classes)
        rows = np.flatnonzero(~is_object | is_ground)
        kinds = np.where(is_ground[rows], SURVEYED_GROUND, classes[rows].astype(np.int32))
        self.surroundings.add_surfaces(metres.T.take(rows, axis=1).T, kinds)

    def add_objects(self, metres: np.ndarray, starts: np.ndarray, ids: np.ndarray) -> None:
        """Each run of `metres` is one object's."""
        rows, owner = _highest_in_cells(metres, starts)
        self.covers.add(ids[owner], np.ascontiguousarray(metres[rows]).view(_POINT)[:, 0])

    def finish(self, objects: np.ndarray, widths: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """An INVENTORY record for each of the table builder's summaries of whole objects."""
        inventory = np.zeros(len(objects), INVENTORY)
        top = objects["top"]
        with self._outlining(objects, widths, names) as (footprints, roofs):
            ground = self.surroundings.ground_under(np.c_[top[:, :2], objects["bottom"]], names)
            inventory["cut"] = self._are_cut(objects, names)
        ground = np.minimum(np.where(np.isnan(ground), objects["bottom"], ground), top[:, 2])
        axis = vertical_axis(self.frame)
        inventory["top"] = self.frame.to_file(top)
        inventory["ground_z"] = self.frame.to_file(np.c_[top[:, :2], ground])[:, axis]
        inventory["height"] = top[:, 2] - ground
        inventory["area"] = shapely.area(footprints)
        inventory["roof"] = roofs - ground[:, None]
        xy, owner = shapely.get_coordinates(footprints, return_index=True)
        plan = np.delete(self.frame.to_file(np.c_[xy, ground[owner]]), axis, axis=1)
        inventory["footprint"] = shapely.set_coordinates(footprints, plan)
        return inventory

    def _are_cut(self, objects: np.ndarray, names: Sequence[str]) -> np.ndarray:
        xy, owner = shapely.get_coordinates(objects["hull"], return_index=True)
        spacing = np.sqrt(shapely.area(objects["hull"]) / objects["points"])
        at_edge = self.surroundings.at_edge(xy, spacing[owner] + _LEAST_EDGE_TOLERANCE, names)
        return np.isin(np.arange(len(spacing)), owner[at_edge])

    @contextmanager
    def _outlining(
        self, objects: np.ndarray, widths: np.ndarray, names: Sequence[str]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Footprints, and the z of the roofs' percentiles. A crown keeps its hull.

        Other threads fill them in, and they are whole once the block ends.
        """
        is_building, is_tree = (
            np.isin(
                objects["class"], [i for i, name in enumerate(names) if name.casefold() in kind]
            )
            for kind in (BUILDING_CLASSES, TREE_CLASSES)
        )
        footprints = with_area(objects["hull"])
        roofs = np.full((len(footprints), len(ROOF_PERCENTILES)), np.nan)
        gaps = least_gaps(footprints, objects["points"], widths)

        def outline(row: int) -> None:
            cover = self._cover(objects["instance"][row])
            if is_building[row]:
                roofs[row] = np.percentile(cover[:, 2], ROOF_PERCENTILES)
                footprints[row] = building_outline(footprints[row], cover[:, :2])
            else:
                gap = max(gaps[row], 4 * _cell_sizes(cover, np.zeros(1, int))[0])
                footprints[row] = carved_hull(footprints[row], cover[:, :2], gap)

        may_have_bays = is_building | (~is_tree & (widths > 2 * gaps))
        with worker_threads() as threads:
            outlined = threads.map(outline, np.flatnonzero(may_have_bays))
            yield footprints, roofs
            list(outlined)
        footprints[is_building] = without_overlaps(footprints[is_building])

    def _cover(self, instance: int) -> np.ndarray:
        xyz = self.covers.read(int(instance))["xyz"]
        return xyz[_highest_in_cells(xyz, np.zeros(1, int))[0]]


def _cell_sizes(xyz: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A part's cells nest in those of its whole object, so chunks leave no trace."""
    spans = np.maximum.reduceat(xyz[:, :2], starts) - np.minimum.reduceat(xyz[:, :2], starts)
    sizes = (spans.max(axis=1) / _CELLS_ALONG).clip(_FINEST_CELL, _COARSEST_CELL)
    return 2 ** np.floor(np.log2(sizes))


def _highest_in_cells(xyz: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row of the highest point in each cell of each run, and the number of its run."""
    owner = np.arange(len(starts)).repeat(np.diff(starts, append=len(xyz)))
    # The run's number goes above the 42 bits of the cell.
    cells = group_by_key(owner << 42 | plan_keys(xyz, _cell_sizes(xyz, starts)[owner]))
    rows = rows_of_least(cells, -xyz[:, 2])
    return rows, owner[rows]
