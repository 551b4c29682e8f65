"""Each object's outline from above: its convex hull, less any wide bay or courtyard."""

import numpy as np
import shapely
from scipy.spatial import Delaunay, QhullError

from ease.export.segmented import Segmented

_CELLS = 1024  # at most, along an object
_LEAST_SHARE = 0.15  # of the hull; anything less is a shell of walls whose top was not scanned
_THINNEST = 0.01  # metres


def find_footprints(segmented: Segmented) -> np.ndarray:
    """A shapely geometry with an area for each table row, in the frame's metres."""
    table = segmented.table
    footprints = np.array([_polygon(hull) for hull in table.hulls], object)
    length, width = table.box_size[:, :2].max(axis=1), table.box_size[:, :2].min(axis=1)
    spacing = np.sqrt(shapely.area(footprints) / table.points)
    cell = np.max([1.5 * spacing, width / 100, 2 * length / _CELLS], axis=0)
    least_gap = np.maximum(4 * cell, width / 12)
    for row, points in _cover(segmented, cell, width > 2 * least_gap).items():
        footprints[row] = _carve(footprints[row], points, least_gap[row])
    return footprints


def _polygon(hull: np.ndarray) -> shapely.Geometry:
    shape = shapely.convex_hull(shapely.multipoints(hull))
    return shape if shape.area > _THINNEST**2 else shape.buffer(_THINNEST / 2, quad_segs=1)


def _cover(segmented: Segmented, cell: np.ndarray, wanted: np.ndarray) -> dict[int, np.ndarray]:
    """For each wanted object, one point from every grid cell that it occupies."""
    if not wanted.any():
        return {}
    keys, points = [], []
    for chunk, rows in segmented.parts("Tracing outlines"):
        keep = np.append(wanted, False)[rows] & np.isfinite(chunk.xyz).all(axis=1)
        xy, rows = segmented.frame.to_metres(chunk.xyz[keep])[:, :2], rows[keep].astype(np.int64)
        column, line = (np.floor(xy / cell[rows, None]).astype(np.int64) % _CELLS).T
        key, first = np.unique((rows * _CELLS + column) * _CELLS + line, return_index=True)
        keys.append(key)
        points.append(xy[first])
    key, first = np.unique(np.concatenate(keys), return_index=True)
    rows, starts = np.unique(key // _CELLS**2, return_index=True)
    groups = np.split(np.concatenate(points)[first], starts[1:])
    return dict(zip(rows.tolist(), groups, strict=True))


def _carve(hull: shapely.Geometry, points: np.ndarray, least_gap: float) -> shapely.Geometry:
    """Remove the empty regions that could hold a circle of diameter `least_gap`."""
    points = np.concatenate([shapely.get_coordinates(hull)[:-1], points])
    try:
        triangles = points[Delaunay(points - points[0]).simplices]
    except QhullError:
        return hull
    longest_side = np.linalg.norm(triangles - np.roll(triangles, 1, axis=1), axis=2).max(axis=1)
    empty = shapely.polygons(triangles[longest_side > least_gap])
    regions = shapely.get_parts(shapely.union_all(empty[shapely.area(empty) > 0]))
    gaps = regions[~shapely.is_empty(shapely.buffer(regions, -least_gap / 2))]
    if not len(gaps):
        return hull
    parts = shapely.get_parts(hull.difference(shapely.union_all(gaps)))
    carved = shapely.multipolygons(parts[shapely.area(parts) > _THINNEST**2])
    return carved if shapely.area(carved) > _LEAST_SHARE * hull.area else hull
