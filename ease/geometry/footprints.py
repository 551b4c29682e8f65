"""Objects' outlines from above, in metres."""

import numpy as np
import shapely
from scipy.spatial import Delaunay, QhullError

from ease.geometry.walls import square_walls

_LEAST_SHARE = 0.15  # of the hull; anything less is a shell of walls whose top was not scanned
_THINNEST = 0.01  # metres
_MOST_CELLS = 2048  # along an object
_NARROWEST_BAY, _NARROWEST_COURTYARD = 1.0, 2.0  # metres, in a building
_LEAST_FIT = 0.7  # IoU of straight walls with the outline that they replace


def with_area(shapes: np.ndarray) -> np.ndarray:
    """Points and lines are given a little width."""
    shapes, thin = shapes.copy(), shapely.area(shapes) <= _THINNEST**2
    shapes[thin] = shapely.buffer(shapes[thin], _THINNEST / 2, quad_segs=1)
    return shapes


def least_gaps(hulls: np.ndarray, points: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """For each object, the narrowest gap that is unlikely to be chance."""
    return np.maximum(6 * np.sqrt(shapely.area(hulls) / points), widths / 12)


def carved_hull(hull: shapely.Geometry, xy: np.ndarray, least_gap: float) -> shapely.Geometry:
    """The hull, less the empty regions that could hold a circle of diameter `least_gap`."""
    covered = _covered(hull, xy, least_gap / 3, least_gap)
    regions = shapely.get_parts(hull.difference(covered))
    gaps = regions[_holds_circle(regions, least_gap)]
    if not len(gaps):
        return hull
    carved = _without_slivers(hull.difference(shapely.union_all(gaps)), _THINNEST**2)
    return carved if carved.area > _LEAST_SHARE * hull.area else hull


def building_outline(hull: shapely.Geometry, xy: np.ndarray) -> shapely.Geometry:
    """Straight walls around the points, and around their courtyards."""
    cell = 2 * np.sqrt(hull.area / len(xy))
    spacing = float(cell * np.sqrt(_occupancy(xy, cell)[0].sum() / len(xy)))
    longest = max(4 * spacing, _NARROWEST_BAY)
    covered = _covered(hull, xy, longest / 2, longest)
    if covered.area < _LEAST_SHARE * hull.area:
        covered = hull
    parts = []
    for part in shapely.get_parts(_without_slivers(covered, longest**2)):
        holes = shapely.get_rings(part)[1:]
        wide = _holds_circle(shapely.polygons(holes), max(longest, _NARROWEST_COURTYARD))
        if wide.any():  # a thin rim goes round a roof that gave no echoes, not round a courtyard
            wide &= _holds_circle(np.array([part]), _NARROWEST_COURTYARD)
        outline = shapely.Polygon(part.exterior, list(holes[wide]))
        squared = square_walls(outline, spacing)
        shared = squared.intersection(outline).area
        fits = shared > _LEAST_FIT * (squared.area + outline.area - shared)
        parts.append(squared if fits else outline.simplify(spacing / 2))
    return _without_slivers(shapely.union_all(parts), spacing**2)


def without_overlaps(shapes: np.ndarray) -> np.ndarray:
    """The smaller of two shapes keeps what they share, so that a tower keeps its place."""
    shapes, rank = shapes.copy(), np.argsort(np.argsort(shapely.area(shapes), kind="stable"))
    first, second = shapely.STRtree(shapes).query(shapes, "intersects")
    pairs = np.column_stack([first, second])[rank[first] > rank[second]]
    for larger, smaller in pairs[np.argsort(rank[pairs[:, 0]], kind="stable")]:
        rest = shapes[larger].difference(shapes[smaller])
        if rest.is_empty:
            rest = shapes[larger].point_on_surface().buffer(_THINNEST / 2, quad_segs=1)
        shapes[larger] = _without_slivers(rest, _NARROWEST_BAY**2)
    return shapes


def _holds_circle(regions: np.ndarray, diameter: float) -> np.ndarray:
    holds = shapely.area(regions) > np.pi * diameter**2 / 4
    holds[holds] = ~shapely.is_empty(shapely.buffer(regions[holds], -diameter / 2))
    return holds


def _without_slivers(shape: shapely.Geometry, least_area: float) -> shapely.Geometry:
    """The largest part always stays."""
    parts = shapely.get_parts(shape)
    areas = shapely.area(parts)
    return shapely.MultiPolygon(list(parts[areas >= min(least_area, areas.max(initial=0))]))


def _occupancy(xy: np.ndarray, cell: float) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """A grid of the cells that hold a point, and each point's index into it."""
    axes = np.ascontiguousarray(xy.T)
    steps = axes - axes.min(axis=1, keepdims=True)
    cells = (steps / max(cell, steps.max() / _MOST_CELLS)).astype(int)
    grid = np.zeros(cells.max(axis=1) + 1, bool)
    grid[*cells] = True
    return grid, tuple(cells)


def _eroded(grid: np.ndarray) -> np.ndarray:
    """The cells whose eight neighbours are set too. SciPy's ndimage is slow to import."""
    eroded, rows = np.zeros_like(grid), grid[:-2] & grid[1:-1] & grid[2:]
    eroded[1:-1, 1:-1] = rows[:, :-2] & rows[:, 1:-1] & rows[:, 2:]
    return eroded


def _covered(
    hull: shapely.Geometry, xy: np.ndarray, cell: float, longest: float
) -> shapely.Geometry:
    """The union of the Delaunay triangles with no side over `longest`."""
    # Triangulating is the slow part, so a lining of inner points stands for the whole inside.
    grid, index = _occupancy(xy, cell)
    inner = _eroded(grid)
    lining = np.full(grid.shape, -1)
    lining[index] = np.arange(len(xy))
    lining = lining[inner & ~_eroded(inner)]
    xy = np.concatenate([xy[lining], xy[~inner[index]], shapely.get_coordinates(hull)[:-1]])
    try:
        mesh = Delaunay(xy - xy[0])
    except QhullError:
        return hull
    vertices = np.ascontiguousarray(mesh.simplices.T)
    places = (xy[:, 0] + 1j * xy[:, 1])[vertices]
    sides = np.abs(places - places[[1, 2, 0]])
    kept = (sides.max(axis=0) <= longest) | (vertices.min(axis=0) < len(lining))
    triangle, opposite = np.nonzero(kept[:, None] & ~np.append(kept, False)[mesh.neighbors])
    if not len(triangle):
        return shapely.Polygon()
    edges = xy[vertices[(opposite[:, None] + np.arange(1, 3)) % 3, triangle[:, None]]]
    area = shapely.build_area(shapely.multilinestrings(shapely.linestrings(edges)))
    return shapely.make_valid(area, method="structure", keep_collapsed=False)
