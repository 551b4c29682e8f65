"""As much of a cloud as a picture or a page can show, gathered in one pass over the file."""

from dataclasses import dataclass

import numpy as np

from ease.core.errors import EaseError
from ease.export.palette import edge_colours
from ease.export.render import without_ceiling
from ease.export.segmented import Colouring, Segmented
from ease.io import Chunk

_POINTS_PER_SMALL_OBJECT = 200


@dataclass(frozen=True)
class Thinned:
    """Finite points in random order, so that any leading part is an even sample too."""

    xyz: np.ndarray  # float64 [points, 3], in the frame's metres
    rows: np.ndarray  # int32 [points]: the table row, or BACKGROUND
    below_ceiling: np.ndarray  # bool [points]: all but a ceiling that hides the objects
    colours: dict[Colouring, np.ndarray]  # uint8 [points, 3]
    summary: str  # says how much was left out


def point_colours(
    segmented: Segmented, chunk: Chunk, rows: np.ndarray, colouring: Colouring
) -> np.ndarray:
    if colouring == "photo":
        assert chunk.rgb is not None
        return chunk.rgb
    if colouring == "edge":
        return edge_colours(chunk.field("edge"))
    return segmented.object_colours(colouring)[rows]


def thin(segmented: Segmented, max_points: int) -> Thinned:
    random = np.random.default_rng(0)
    total = segmented.source.count
    chance = _chances(segmented.table.points, total, max_points)
    colourings = segmented.colourings
    pieces = []
    for chunk, rows in segmented.parts("Reading points"):
        lucky = random.random(len(chunk)) < chance[rows]
        keep = np.flatnonzero(lucky & np.isfinite(chunk.xyz).all(axis=1))
        kept = chunk.take(keep)
        colours = [point_colours(segmented, kept, rows[keep], name) for name in colourings]
        pieces.append([segmented.frame.to_metres(kept.xyz), rows[keep], *colours])
    count = sum(len(piece[0]) for piece in pieces)
    if not count:
        raise EaseError(f"{segmented.source.path} has no points to show.")
    order = random.permutation(count)[:max_points]
    xyz, rows, *colours = (np.concatenate(parts)[order] for parts in zip(*pieces, strict=True))

    summary = f"{total:,} points"
    if total > max_points:
        summary += f", thinned to {len(order):,}"
    return Thinned(
        xyz,
        rows,
        without_ceiling(xyz, rows >= 0),
        dict(zip(colourings, colours, strict=True)),
        summary,
    )


def _chances(sizes: np.ndarray, total: int, max_points: int) -> np.ndarray:
    """How likely a point of each object, and last of the background, is to be kept.

    Up to half of the budget goes to small objects, which even thinning would wipe out.
    """
    if total <= max_points:
        return np.ones(len(sizes) + 1)
    reserved = np.minimum(sizes, min(_POINTS_PER_SMALL_OBJECT, max_points / 2 / max(len(sizes), 1)))
    even = (max_points - reserved.sum()) / (total - reserved.sum())
    return np.append(even + (1 - even) * reserved / sizes, even)
