"""What a cloud's shape says about things its file does not state: up axis, units and setting."""

from dataclasses import dataclass

import numpy as np

from ease.geometry.cells import group_by_cell
from ease.geometry.patches import Patches, find_patches
from ease.geometry.summary import CloudSummary

LEAST_POINTS = 500  # fewer say nothing
SHAPE_POINTS = 25_000
FLOOR_SHARE = 0.035  # of all patches, level and at the very bottom
LOWEST_CEILING = 2.1  # metres
ROOM_SPAN, ROOM_HEIGHT = 15, 6  # metres
AIRBORNE_DENSITY = 120  # points per square metre, at most


@dataclass(frozen=True)
class _Stance:
    """How a cloud looks with one axis up. Shares are of all patches."""

    floor: float
    ceiling: float
    level: float
    upright: float
    score: float

    @classmethod
    def of(cls, patches: Patches, summary: CloudSummary, axis: int) -> "_Stance":
        size = summary.size.clip(1e-3 * summary.size.max())
        height = (patches.centres[:, axis] - summary.low[axis]) / size[axis]
        tilt = np.abs(patches.normals[:, axis])
        level = tilt > 0.95
        bands = np.searchsorted([0.1, 0.45, 0.9], height[level])
        floor, low, high, ceiling = np.bincount(bands, minlength=4) / len(patches)
        upright = np.mean(patches.normals.any(axis=1) & (tilt < 0.15))
        between = height[(height > 0.1) & (height < 0.9)]
        settled = 0.5 - between.mean() if len(between) else 0
        tallness = np.log(size[axis] / size.prod() ** (1 / 3))
        # The weights are a logistic fit to simulated rooms, upright against lying on a wall.
        score = 3.7 * floor - 1.2 * low - 6.9 * high - 4.4 * ceiling
        score += 15.4 * upright + 6.7 * settled - 12.3 * tallness
        return cls(floor, ceiling, level.mean(), float(upright), score)

    @property
    def has_floor(self) -> bool:
        return self.floor > FLOOR_SHARE


def guess_up(summary: CloudSummary) -> str:
    """Y if there is clearly a floor or a landscape across it, and otherwise Z."""
    if len(summary.points) < LEAST_POINTS or not 0 < np.median(summary.size) < 1e12:
        return "z"
    points = summary.bulk[:: max(1, len(summary.bulk) // SHAPE_POINTS)]
    coarsening = max(1, (SHAPE_POINTS / 3 / len(points)) ** 0.5)
    patches = find_patches(
        points, coarsening * max(np.median(summary.size) / 20, summary.size.max() / 100)
    )
    if not len(patches):
        return "z"
    y, z = (_Stance.of(patches, summary, axis) for axis in (1, 2))
    width, height, depth = summary.size
    if height < 0.4 * min(width, depth) and y.level > max(0.1, 3 * z.level) and not z.has_floor:
        return "y"
    # Both ends of Y are closed in a room with a ceiling, but also in a narrow corridor along X.
    closed = y.ceiling > y.floor / 2 and z.has_floor
    if not y.has_floor or (closed and height < LOWEST_CEILING):
        return "z"
    needed = 3 if closed else 0.5 if z.has_floor else -1
    return "y" if y.score - z.score > needed else "z"


def looks_like_degrees(summary: CloudSummary) -> bool:
    across = summary.size[:2].max()
    in_range = abs(summary.low[0]) <= 180 and abs(summary.low[1]) < 90
    return bool(in_range and 0 < across < 0.2 and summary.size[2] > max(1, 200 * across))


def _columns(summary: CloudSummary) -> tuple[float, float, np.ndarray]:
    """Seen from above in squares: their side, points per area, and the relief at each point."""
    points = summary.bulk
    side = max(np.sqrt(summary.size[0] * summary.size[1] * 12 / len(points)), 1e-3)
    relief, counts = _relief(points, side)
    density = summary.count * len(points) / len(summary.points) / (len(counts) * side**2)
    return side, density, relief.repeat(counts)


def _relief(points: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """The range of heights in each occupied square, and the number of points in it."""
    squares, z = group_by_cell(points[:, :2], side), points[:, 2]
    return squares.reduce(np.maximum, z) - squares.reduce(np.minimum, z), squares.sizes


def looks_smaller_than_metres(summary: CloudSummary) -> bool:
    """Whether an upright cloud would be absurd in metres, as one in mm or cm is."""
    if summary.count < LEAST_POINTS or summary.size[2] < 80 or summary.size.max() > 1e8:
        return False
    side, density, relief = _columns(summary)
    towering = np.mean(relief > max(80, 3 * side)) > 0.1
    bulky_but_thin = summary.size[2] > 0.25 * summary.size.max() and density < 0.2
    return bool(towering or bulky_but_thin or (density < 0.01 and summary.count > 10_000))


def guess_setting(summary: CloudSummary) -> tuple[str, str]:
    """Whether an upright cloud in metres is `indoor` or `aerial`, and why."""
    width, depth, height = summary.size
    size = f"it measures {width:,.1f} x {depth:,.1f} x {height:,.1f} m"
    if max(width, depth) <= ROOM_SPAN and height <= ROOM_HEIGHT:
        return "indoor", f"{size}, the size of a room"
    _, density, _ = _columns(summary)
    if density < AIRBORNE_DENSITY:
        return "aerial", f"{size} with {density:.3g} points per square metre"
    patches = find_patches(
        summary.bulk, max(0.4, 3 * np.sqrt(summary.count / len(summary.points) / density))
    )
    if len(patches) and _Stance.of(patches, summary, 2).upright > 0.2:
        if height <= ROOM_HEIGHT:
            return "indoor", f"{size} and is dense, low and walled, like a floor of rooms"
        if _covered_share(patches) > 0.5:
            return "indoor", f"{size} and has floors and ceilings above each other"
    return "aerial", f"{size} and is not made of rooms"


def _covered_share(patches: Patches) -> float:
    """The share of level patches with another a storey above or below. Outdoors, few have one."""
    level = patches.centres[np.abs(patches.normals[:, 2]) > 0.95]
    if not len(level):
        return 0
    relief, counts = _relief(level, 1.0)
    return float(np.average(relief > LOWEST_CEILING, weights=counts))
