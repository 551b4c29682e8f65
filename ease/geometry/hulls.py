"""shapely's convex hulls and smallest rectangles, for many groups of points at once."""

import numpy as np
import shapely

from ease.geometry.runs import run_starts

_SLIVER_WIDTH = 1e-6  # metres; GEOS loses the rectangle of points that are all but on one line


def convex_hulls(xy: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A geometry for each run of `xy` [n, 2]: a polygon, or a line or point if it has no area."""
    # A line is far cheaper to make than its points, but needs two: each first point is doubled.
    doubled = np.insert(xy, starts, xy[starts], axis=0)
    group = np.arange(len(starts)).repeat(np.diff(starts, append=len(xy)) + 1)
    return shapely.convex_hull(shapely.linestrings(doubled, indices=group))


def merge_hulls(hulls: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The hull of each run of hulls."""
    xy, owner = shapely.get_coordinates(hulls, return_index=True)
    return convex_hulls(xy, np.searchsorted(owner, starts))


def hull_corners(hulls: np.ndarray) -> list[np.ndarray]:
    """[corners, 2] for each hull, anticlockwise."""
    xy, owner = shapely.get_coordinates(shapely.orient_polygons(hulls), return_index=True)
    outlines = np.split(xy, run_starts(owner))[1:]
    return [outline[:-1] if len(outline) > 2 else outline for outline in outlines]


def smallest_rectangles(hulls: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centre [n, 2], length and width [n, 2], and the length's angle in [-90, 90) degrees."""
    rectangles = shapely.oriented_envelope(hulls)
    slivers = shapely.area(hulls) < _SLIVER_WIDTH * shapely.length(hulls)
    rectangles[slivers] = [_end_to_end(hull) for hull in hulls[slivers]]
    xy, owner = shapely.get_coordinates(rectangles, return_index=True)
    starts, sizes = run_starts(owner), np.bincount(owner)
    # Three corners in a row, as complex numbers. A line or a point repeats its last.
    corners = (xy @ [1, 1j])[starts[:, None] + np.minimum(np.arange(3), sizes[:, None] - 1)]
    sides = np.diff(corners)
    sides = np.take_along_axis(sides, np.argsort(-np.abs(sides), kind="stable"), axis=1)
    centre = (corners[:, 0] + corners[:, 2]) / 2
    angle = np.angle(sides[:, 0], deg=True).round(6)  # so that noise cannot turn -90 into 89.99
    return np.column_stack([centre.real, centre.imag]), np.abs(sides), (angle + 90) % 180 - 90


def _end_to_end(sliver: shapely.Geometry) -> shapely.Geometry:
    xy = shapely.get_coordinates(sliver)
    along = xy[:, np.ptp(xy, axis=0).argmax()]
    return shapely.linestrings(xy[[along.argmin(), along.argmax()]])
