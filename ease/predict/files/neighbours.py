"""Which files are one survey: those that lie side by side without covering each other."""

from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np
from scipy.spatial import KDTree

from ease.geometry.density import point_spacing
from ease.geometry.frame import UNITS, parse_up
from ease.geometry.guess import AIRBORNE_DENSITY, ROOM_HEIGHT
from ease.geometry.summary import CloudSummary
from ease.predict.files.previews import FilePreview

_WIDEST_GAP = 1.1  # times the smaller file's side, which spans one missing tile
_SEAM = 0.05  # times the larger file's side; a summary's box leaves out the outermost points
_COVERED = 0.5  # the share of a file that lies within another
_COPIED = 0.9  # the same, both ways, for files that hold some of the very same points
_LEAST_SAME_POINTS = 3
_SAME_PLACE = 4e-5  # times the larger side; each file may round coordinates in its own way
_PROBES = 500  # points of a file that are looked for in another
_PROBE_REACH = 2  # spacings of the other's sample
_NEAR_ORIGIN = 0.5  # times a room's size
_UPRIGHT = 3  # a cloud this many times higher than wide has another up axis than Z

Pair = tuple[int, int]


def find_surveys(
    previews: Sequence[FilePreview], up: str, units: str | None
) -> list[list[FilePreview]]:
    """Each file is in one list, in the given order."""
    by_system = defaultdict(list)
    for preview in previews:
        by_system[preview.system].append(preview)
    surveys = []
    for files in by_system.values():
        filled = [file for file in files if file.summary.count]
        groups = _side_by_side(filled, up, UNITS[units or "m"]) if filled else []
        if empty := [file for file in files if not file.summary.count]:
            if groups and (files[0].system or len(max(groups, key=len)) > 1):
                max(groups, key=len).extend(empty)  # nothing else says which model suits them
            else:
                groups += [[file] for file in empty]
        surveys += groups
    return surveys


def _side_by_side(files: list[FilePreview], up: str, unit: float) -> list[list[FilePreview]]:
    summaries, mapped = [file.summary for file in files], files[0].system is not None
    is_room = np.array([not mapped and _is_room(summary, unit) for summary in summaries])
    # Rooms that start at the same origin were each scanned in a frame of their own.
    shared_origin = sum(_is_near_origin(summaries[row]) for row in np.flatnonzero(is_room)) > 1
    alone = is_room & shared_origin
    plan = np.delete(np.arange(3), _vertical_axis(summaries, "z" if mapped else up))
    low, high = (np.array([getattr(s, end)[plan] for s in summaries]) for end in ("low", "high"))
    side = (high - low).max(axis=1)
    links: list[Pair] = []
    clashes: list[Pair] = []
    for a in np.flatnonzero(~alone).tolist():
        gap = np.maximum(low[:a] - high[a], low[a] - high[:a]).max(axis=1)
        widest = np.where(is_room[:a] | is_room[a], 0, _WIDEST_GAP * np.minimum(side[:a], side[a]))
        near = ~alone[:a] & (gap <= widest + _SEAM * np.maximum(side[:a], side[a]))
        for b in np.flatnonzero(near).tolist():
            covers = gap[b] <= 0 and _cover_each_other(summaries[a], summaries[b], plan)
            (clashes if covers else links).append((a, b))
    if clashes:  # of two scans of the next tile, the one with the closer name is of this survey
        names = [str(file.path) for file in files]
        links.sort(key=lambda ab: -SequenceMatcher(None, names[ab[0]], names[ab[1]]).ratio())
    return [[files[row] for row in group] for group in _linked(len(files), links, clashes)]


def _linked(count: int, links: list[Pair], clashes: list[Pair]) -> list[list[int]]:
    """Follow the links in order, except those that would bring two clashing files together."""
    group = np.arange(count)
    pairs = np.array(clashes, int).reshape(-1, 2)
    for a, b in links:
        if (first := min(group[a], group[b])) != (second := max(group[a], group[b])):
            joined = np.where(group == second, first, group)
            if not (joined[pairs[:, 0]] == joined[pairs[:, 1]]).any():
                group = joined
    return [np.flatnonzero(group == first).tolist() for first in np.unique(group)]


def _vertical_axis(summaries: list[CloudSummary], up: str) -> int:
    if up != "auto":
        return int(np.abs(parse_up(up)).argmax())
    each = np.median([summary.size for summary in summaries], axis=0)
    whole = np.ptp([end for summary in summaries for end in (summary.low, summary.high)], axis=0)
    towers = all(size[2] > _UPRIGHT * size.min() for size in (each, whole))
    return int(whole.argmin()) if towers else 2


def _is_room(summary: CloudSummary, unit: float) -> bool:
    height, width, length = np.sort(summary.size) * unit
    return bool(height <= ROOM_HEIGHT and summary.count >= AIRBORNE_DENSITY * width * length)


def _is_near_origin(summary: CloudSummary) -> bool:
    return bool(np.maximum(summary.low, -summary.high).max() <= _NEAR_ORIGIN * summary.size.max())


def _cover_each_other(a: CloudSummary, b: CloudSummary, plan: np.ndarray) -> bool:
    shares = _share_within(a, b, plan), _share_within(b, a, plan)
    if max(shares) <= _COVERED:
        return False
    # A narrow tile may lie wholly in its neighbour's buffer, which holds the same points.
    distances, _ = KDTree(a.extremes).query(b.extremes)
    same_points = np.count_nonzero(
        distances <= _SAME_PLACE * max(a.size[plan].max(), b.size[plan].max())
    )
    return int(same_points) < _LEAST_SAME_POINTS or min(shares) > _COPIED


def _share_within(part: CloudSummary, other: CloudSummary, plan: np.ndarray) -> float:
    """Boxes are not enough, since a flight strip or a coast fills little of its box."""
    probes = part.bulk[:: len(part.bulk) // _PROBES + 1, plan]
    inside = ((probes >= other.low[plan]) & (probes <= other.high[plan])).all(axis=1)
    if inside.mean() <= _COVERED:
        return float(inside.mean())
    sample = other.bulk[:: len(other.bulk) // (4 * _PROBES) + 1, plan]
    reach = _PROBE_REACH * max(
        point_spacing(sample, len(sample)), np.sqrt(other.size[plan].prod() / len(sample)) / 2
    )
    return float(np.mean(inside & (KDTree(sample).query(probes)[0] <= reach)))
