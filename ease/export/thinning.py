"""As much of a cloud as a picture or a page can show, gathered in one pass over the file."""

from dataclasses import dataclass, replace

import numpy as np

from ease.core.errors import EaseError
from ease.export.ceiling import Ceiling, find_ceiling, has_class
from ease.export.palette import edge_colours
from ease.export.segmented import Colouring, Part, Segmented

_POINTS_PER_SMALL_OBJECT = 200


@dataclass(frozen=True)
class Thinned:
    """Finite points in random order, so that any leading part is an even sample too."""

    xyz: np.ndarray  # float64 [points, 3], in the frame's metres
    rows: np.ndarray  # int32 [points]: the table row, or BACKGROUND
    surfaces: np.ndarray  # int32 [points]: the class of a point in no object, or BACKGROUND
    framed: np.ndarray  # bool [points]: those that a view is fitted to, which is all but noise
    ceiling: Ceiling
    colours: dict[Colouring, np.ndarray]  # uint8 [points, 3]
    summary: str  # says how much was left out


def point_colours(segmented: Segmented, part: Part, colouring: Colouring) -> np.ndarray:
    _, chunk, rows = part
    if colouring == "photo":
        assert chunk.rgb is not None
        return chunk.rgb
    if colouring == "edge":
        return edge_colours(chunk.field("edge"))
    of_surface = segmented.surface_colours(colouring)[segmented.surfaces(part)]
    return np.where(rows[:, None] >= 0, segmented.object_colours(colouring)[rows], of_surface)


def thin(segmented: Segmented, max_points: int) -> Thinned:
    random = np.random.default_rng(0)
    total = segmented.sources.count
    chance = _chances(segmented.table.points, total, max_points)
    colourings = segmented.colourings
    pieces = []
    for part in segmented.parts("Reading points"):
        lucky = random.random(len(part.chunk)) < chance[part.rows]
        kept = part.take(np.flatnonzero(lucky & np.isfinite(part.chunk.xyz).all(axis=1)))
        colours = [point_colours(segmented, kept, name) for name in colourings]
        labels = kept.rows, segmented.surfaces(kept), *segmented.labels(kept)
        pieces.append([segmented.to_metres(kept.survey, kept.chunk.xyz), *labels, *colours])
    count = sum(len(piece[0]) for piece in pieces)
    if not count:
        raise EaseError(f"{segmented.sources.name} has no points to show.")
    order = random.permutation(count)[:max_points]
    columns = (np.concatenate(parts)[order] for parts in zip(*pieces, strict=True))
    xyz, rows, surfaces, is_object, classes, *colours = columns

    names = segmented.table.class_names
    noise = has_class(classes, names, "noise")
    framed = ~noise | noise.all()
    ceiling = find_ceiling(xyz, is_object, classes, names, framed)
    if "ceiling" in (names[index] for index in segmented.surface_classes or ()):
        ceiling = replace(ceiling, hides_objects=False)

    summary = f"{total:,} points"
    if total > max_points:
        summary += f", thinned to {len(order):,}"
    return Thinned(
        xyz,
        rows,
        surfaces,
        framed,
        ceiling,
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
