"""Convex hulls and smallest rectangles of many groups of points at once."""

import numpy as np

from ease.geometry.runs import run_starts


def convex_hulls(group: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Rows of each group's corners, anticlockwise, group after group. `group` is sorted."""
    if not len(group):
        return np.empty(0, np.intp)
    rows = np.flatnonzero(~_surely_inside(group, x, y))
    rows = rows[np.lexsort((y[rows], x[rows], group[rows]))]
    repeated = (np.diff(group[rows]) == 0) & (np.diff(x[rows]) == 0) & (np.diff(y[rows]) == 0)
    rows = rows[np.append(True, ~repeated)]
    lower, upper = (_left_turns(order, group, x, y) for order in (rows, rows[::-1]))
    corners = np.concatenate([lower, upper[1:-1][group[upper[:-2]] == group[upper[2:]]]])
    return corners[np.argsort(group[corners], kind="stable")]


def _surely_inside(group: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Points with one of their group's four diagonal extremes in each quadrant around them."""
    starts = run_starts(group)
    sizes = np.diff(starts, append=len(group))
    inside = np.ones(len(group), bool)
    for u, v in ((x, y), (-x, y), (x, -y), (-x, -y)):
        reach = u + v
        best = np.flatnonzero(reach == np.maximum.reduceat(reach, starts).repeat(sizes))
        best = best[np.searchsorted(best, starts)]
        inside &= (u < u[best].repeat(sizes)) & (v < v[best].repeat(sizes))
    return inside


def _left_turns(rows: np.ndarray, group: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Drop points from each group's chain until it turns left at every one."""
    while True:
        ids, dx, dy = group[rows], np.diff(x[rows]), np.diff(y[rows])
        dents = (ids[:-2] == ids[2:]) & (dx[:-1] * dy[1:] <= dy[:-1] * dx[1:])
        if not dents.any():
            return rows
        rows = rows[np.concatenate([[True], ~dents, [True]])]


def smallest_rectangles(
    corners: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centre, (length, width) and the length's angle in [-pi/2, pi/2) around each convex hull."""
    sizes = np.diff(starts, append=len(corners))
    points = corners[:, 0] + 1j * corners[:, 1]
    centre, extent = np.zeros((2, len(starts)), complex)
    angle = np.zeros(len(starts))
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        for batch in np.array_split(alike, min(len(alike), 1 + len(alike) * size**2 // 1_000_000)):
            hulls = points[starts[batch, None] + np.arange(size)]
            # The smallest rectangle has a side along one of the hull's edges.
            edges = np.angle(np.roll(hulls, -1, axis=1) - hulls)
            turned = hulls[:, None, :] * np.exp(-1j * edges)[:, :, None]
            low = turned.real.min(axis=2) + 1j * turned.imag.min(axis=2)
            span = turned.real.max(axis=2) + 1j * turned.imag.max(axis=2) - low
            best = np.arange(len(batch)), (span.real * span.imag).argmin(axis=1)
            angle[batch], extent[batch] = edges[best], span[best]
            centre[batch] = (low[best] + span[best] / 2) * np.exp(1j * edges[best])
    angle += np.where(extent.imag > extent.real, np.pi / 2, 0)
    size = np.sort(np.column_stack([extent.real, extent.imag]))[:, ::-1]
    return (
        np.column_stack([centre.real, centre.imag]),
        size,
        (angle + np.pi / 2) % np.pi - np.pi / 2,
    )
