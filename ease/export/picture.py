"""A PNG of top and oblique views."""

from pathlib import Path

import numpy as np

from ease.core.files import write_bytes
from ease.export.figure import Colour, compose, png_bytes
from ease.export.palette import EDGE, NOTHING, class_colours
from ease.export.render import OBLIQUE, TOP, render
from ease.export.segmented import Colouring, Segmented, objects_in_words
from ease.export.thinning import thin

_PANEL = (900, 680)
_MOST_NAMED_INSTANCES = 30


def write_picture(
    segmented: Segmented, out: Path, colouring: Colouring | None, max_points: int
) -> None:
    """Without a colouring, the picture has a row by instance and a row by class."""
    sample = thin(segmented, max_points)
    usual: list[Colouring] = ["instance", "class"] if segmented.has_instances else ["edge"]
    colourings = [colouring] if colouring else usual
    shown = ~sample.ceiling.lifted
    xyz, framed = sample.xyz[shown], sample.framed[shown]
    panels = [
        (
            f"{name.capitalize()} colours, {caption}",
            render(xyz, sample.colours[name][shown], view, _PANEL, framed),
        )
        for name in colourings
        for caption, view in (("from above", TOP), ("oblique", OBLIQUE))
    ]
    note = sample.summary
    if segmented.has_instances:
        note += f"; {objects_in_words(len(segmented.table))}"
    if not shown.all():
        note += "; ceiling and upper walls hidden"
    legend = _legend(segmented, sample.surfaces[shown], colourings[-1])
    write_bytes(out, png_bytes(compose(panels, 2, legend, segmented.sources.name, note)))


def _legend(
    segmented: Segmented, surfaces: np.ndarray, colouring: Colouring
) -> list[tuple[str, Colour]]:
    table = segmented.table
    entries: list[tuple[str, Colour]]
    match colouring:
        case "photo":
            return []
        case "edge":
            return [("edge", EDGE), ("no edge", NOTHING)]
        case "class":
            entries = [
                (f"{name} ({count:,})", class_colours(np.array(index)))
                for index, name, count in segmented.class_counts()
            ]
        case "instance":
            colours = segmented.object_colours("instance")
            largest = np.sort(np.argsort(-table.points, kind="stable")[:_MOST_NAMED_INSTANCES])
            entries = [
                (f"{table.class_names[table.classes[row]]} #{table.instance[row]}", colours[row])
                for row in largest
            ]
    colours = segmented.surface_colours(colouring)
    entries += [(name, colours[index]) for index, name in segmented.surface_names(surfaces).items()]
    return [*entries, ("background", NOTHING)]
