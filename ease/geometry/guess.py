"""What a cloud's shape says about things its file does not state: its units and its setting."""

import numpy as np

from ease.geometry.cells import group_by_cell
from ease.geometry.frame import AXES
from ease.geometry.gravity import is_close_up, is_forest_from_the_ground
from ease.geometry.patches import Patches, patches_in_cells
from ease.geometry.stance import LANDSCAPE, LEAST_POINTS, NEITHER, ROOM, Shape, judge
from ease.geometry.summary import CloudSummary

# In metres.
LOWEST_CEILING = 2.1
ROOM_SPAN, ROOM_HEIGHT = 15, 6
_TALL_ROOM = 4.5
_SMALLEST_LANDSCAPE = 6
_COARSEST_STEP, _WIDEST_SPOILT = 0.04, 25  # of rounded coordinates, and of a cloud that they spoil

# In points per square metre.
AIRBORNE_DENSITY = 120  # at most
_LEAST_DENSITY = 0.05

_SWEEP_MEDIAN = 0.25  # of the longest range; an even strip gives 0.5
_OVERSIZED = 2  # times the usual size; feet give 3.3
_LEAST_WALLS = 0.015  # of the patches; foliage has a fifth of that
_LIKELY, _CLEARLY = 0.8, 0.9  # probabilities of a kind
_FEWEST_TO_REFUSE = 100  # fewer points simply hold no objects


def looks_like_degrees(summary: CloudSummary) -> bool:
    across = summary.size[:2].max()
    in_range = abs(summary.low[0]) <= 180 and abs(summary.low[1]) < 90
    return bool(in_range and 0 < across < 0.2 and summary.size[2] > max(1, 200 * across))


def lost_precision(summary: CloudSummary, matrix: np.ndarray) -> float:
    """The metres to which float32 has rounded a small cloud far from zero, or 0 if it does no harm.

    `summary` is in the file's own coordinates, which `matrix` turns into metres.
    """
    if len(summary.bulk) < LEAST_POINTS:
        return 0
    metres = np.linalg.norm(matrix, axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        step = (np.spacing(np.abs(summary.low).astype(np.float32)) * metres).max()
        spoilt = step > _COARSEST_STEP and (summary.size * metres).max() < _WIDEST_SPOILT
        return float(step) if spoilt and (summary.bulk.astype("f4") == summary.bulk).all() else 0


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
    """Whether an upright cloud would be absurd in metres, as one in mm, cm or feet may be."""
    if summary.count < LEAST_POINTS or summary.size.max() > 1e8:
        return False
    return _is_towering(summary) or _is_oversized_room(summary)


def _is_towering(summary: CloudSummary) -> bool:
    if summary.size[2] < 80:
        return False
    side, density, relief = _columns(summary)
    towering = np.mean(relief > max(80, 3 * side)) > 0.1
    bulky_but_thin = summary.size[2] > 0.25 * summary.size.max() and density < 0.2
    return bool(towering or bulky_but_thin or (density < 0.01 and summary.count > 10_000))


def _is_oversized_room(summary: CloudSummary) -> bool:
    if summary.size[2] < _TALL_ROOM or (shape := Shape.of(summary)) is None:
        return False
    stance = judge(shape, AXES["z"])
    oversized = stance.kinds[ROOM] > _LIKELY and shape.radius > _OVERSIZED * stance.usual_radius
    has_walls = _walled_share(shape.patches) > _LEAST_WALLS
    return bool(oversized and has_walls and not _has_storeys(summary))


def _has_storeys(summary: CloudSummary) -> bool:
    """Whether a slab about halfway up is nearly as wide as the widest."""
    cell = summary.size.max() / 40
    heights = _level_centres(patches_in_cells(summary.bulk, cell))[:, 2] - summary.low[2]
    alike = np.searchsorted(ordered := np.sort(heights), ordered + cell) - np.arange(len(heights))
    halfway = np.abs(ordered / summary.size[2] - 0.58) < 0.2
    return bool(alike[halfway].max(initial=0) > 0.6 * alike.max(initial=0))


def guess_setting(summary: CloudSummary) -> tuple[str | None, str]:
    """Whether an upright cloud in metres is `indoor`, `aerial` or neither, and why."""
    width, depth, height = summary.size
    size = f"it measures {width:,.1f} x {depth:,.1f} x {height:,.1f} m"
    shape = Shape.of(summary)
    kinds = np.zeros(3) if shape is None else judge(shape, AXES["z"]).kinds
    if shape is not None and is_forest_from_the_ground(summary, shape):
        return None, f"{size} and is a forest scanned from the ground, whose stems would merge"
    if summary.count >= _FEWEST_TO_REFUSE and (oddity := _oddity(summary, kinds[NEITHER])):
        return None, f"{size} and {oddity}"
    if kinds[LANDSCAPE] > _CLEARLY and summary.size.max() > _SMALLEST_LANDSCAPE:
        outdoors = height > ROOM_HEIGHT or max(width, depth) > ROOM_SPAN or kinds[ROOM] < 0.01
    else:
        outdoors = False
    if max(width, depth) <= ROOM_SPAN and height <= ROOM_HEIGHT and not outdoors:
        return "indoor", f"{size}, no more than a room"
    if _is_one_sweep(summary):
        return None, f"{size} and is one sweep of a scanner at zero, which shows only fragments"
    _, density, _ = _columns(summary)
    if density < AIRBORNE_DENSITY:
        return "aerial", f"{size} with {density:.3g} points per square metre"
    cell = max(0.4, 3 * np.sqrt(summary.count / len(summary.points) / density))
    if not outdoors and _walled_share(patches := patches_in_cells(summary.bulk, cell)) > 0.2:
        if height <= ROOM_HEIGHT:
            return "indoor", f"{size} and is dense, low and walled, like a floor of rooms"
        if _covered_share(patches) > 0.5:
            return "indoor", f"{size} and has floors and ceilings above each other"
    return "aerial", f"{size} and is not made of rooms"


def _oddity(summary: CloudSummary, neither: float) -> str | None:
    """What sets a cloud apart from all that the embedded models were trained on."""
    if is_close_up(summary):
        return "is smaller than a room, like one object or a table top"
    _, width, length = np.linalg.eigvalsh(np.cov(summary.bulk.T))
    if width < 1e-6 * length or width < 0.03**2:
        return "is a line"
    if (density := _columns(summary)[1]) < _LEAST_DENSITY:
        return f"has only {density:.2g} points per square metre"
    return "has no floor or ground, like one object or noise" if neither > _CLEARLY else None


def _is_one_sweep(summary: CloudSummary) -> bool:
    """Whether the points crowd round the origin and thin out far from it."""
    if len(summary.points) < LEAST_POINTS:
        return False
    median, far = np.quantile(np.hypot(*summary.points[:, :2].T), [0.5, 0.99])
    return bool(median < _SWEEP_MEDIAN * far)


def _walled_share(patches: Patches) -> float:
    upright = (patches.flatness > 0) & (np.abs(patches.normals[:, 2]) < 0.15)
    return upright.sum() / max(len(patches), 1)


def _level_centres(patches: Patches) -> np.ndarray:
    return patches.centres[(patches.flatness > 0) & (np.abs(patches.normals[:, 2]) > 0.95)]


def _covered_share(patches: Patches) -> float:
    """The share of level patches with another a storey above or below. Outdoors, few have one."""
    level = _level_centres(patches)
    if not len(level):
        return 0
    relief, counts = _relief(level, 1.0)
    return float(np.average(relief > LOWEST_CEILING, weights=counts))
