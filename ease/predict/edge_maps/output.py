"""The two forms that a map of edges can take."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
from msgspec.structs import replace as restamp

from ease.core.errors import EaseError
from ease.core.files import is_same_file, write_bytes
from ease.core.progress import Progress
from ease.io import SUFFIXES, CloudFile, write_copy
from ease.io.claims import claim_output, dropping_stale_table

_PANEL = (640, 480)
_MOST_DRAWN_POINTS = 1_000_000


def is_picture(out: Path) -> bool:
    if out.suffix.lower() not in (*SUFFIXES, ".png"):
        raise EaseError(f"Cannot write {out}: give it the extension .ply, .las, .laz or .png.")
    return out.suffix.lower() == ".png"


@contextmanager
def claim_edge_map(path: Path, out: Path, overwrite: bool, progress: Progress) -> Iterator[None]:
    """Edges that are added in place leave the objects, and so their table, as they are."""
    in_place = is_same_file(path, out)
    with (
        claim_output(out, overwrite, source=path),
        nullcontext() if in_place else dropping_stale_table(out, path, overwrite, progress),
    ):
        yield


def write_edge_field(
    source: CloudFile,
    out: Path,
    rows: np.ndarray,
    edge: np.ndarray,
    up: str,
    units: str | None,
    progress: Progress,
) -> None:
    """`edge` belongs to these `rows` of the file. The others get zero."""
    field = np.zeros(source.count, np.float32)
    field[rows] = edge
    earlier = source.stamp  # what the options leave open stays as a prediction recorded it
    units = units or earlier.units or source.stated_units
    stamp = restamp(earlier, up=earlier.up if up == "auto" else up, units=units)
    write_copy(source, out, {"edge": field}, progress, stamp)


def write_picture(out: Path, title: str, xyz: np.ndarray, panels: Mapping[str, np.ndarray]) -> None:
    """One panel for each captioned set of edge values, three to a row."""
    from ease.export.figure import compose, png_bytes
    from ease.export.palette import edge_colours
    from ease.export.render import render

    drawn = slice(None, None, len(xyz) // _MOST_DRAWN_POINTS + 1)
    pictures = [
        (caption, render(xyz[drawn], edge_colours(edge[drawn]), size=_PANEL))
        for caption, edge in panels.items()
    ]
    write_bytes(out, png_bytes(compose(pictures, min(len(pictures), 3), title=title)))
