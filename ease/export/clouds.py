"""Point clouds made from a segmented one: a painted copy, or one file for each object."""

import re
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.types import BACKGROUND
from ease.export.segmented import Colouring, Segmented
from ease.export.thinning import point_colours
from ease.io import Chunk, copy_writer
from ease.io.table import SEGMENT_FIELDS

_POINTS_IN_MEMORY = 20_000_000


def write_painted(segmented: Segmented, out: Path, colouring: Colouring | None) -> None:
    """Every point, in new colours. Objects that failed the filters become background."""
    colouring = colouring or segmented.colourings[0]
    fields = SEGMENT_FIELDS if segmented.has_instances else {}
    repaint = colouring != "photo"
    with copy_writer(
        segmented.source, out, fields, recolour=repaint, progress=segmented.progress
    ) as writer:
        for chunk, rows in segmented.parts("Painting"):
            values = {
                name: np.where(rows >= 0, chunk.field(name), 0 if name == "score" else BACKGROUND)
                for name in fields
            }
            rgb = point_colours(segmented, chunk, rows, colouring) if repaint else None
            writer.write(chunk, values, rgb=rgb)


def write_object_clouds(segmented: Segmented, folder: Path) -> None:
    """One cloud for each object, in the source's format and with all its attributes."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EaseError(f"{folder} is in the way; name a new or empty folder.")
    parent = folder if folder.exists() else folder.parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=parent) as temporary:
        batch = np.cumsum(segmented.table.points) // _POINTS_IN_MEMORY
        for number in np.unique(batch):
            for row, pieces in _gather(segmented, batch == number).items():
                path = Path(temporary, _file_name(segmented, row))
                with copy_writer(segmented.source, path, subset=True) as writer:
                    for piece in pieces:
                        writer.write(piece)
        folder.mkdir(exist_ok=True)
        for path in Path(temporary).iterdir():
            path.replace(folder / path.name)


def _gather(segmented: Segmented, wanted: np.ndarray) -> dict[int, list[Chunk]]:
    pieces = defaultdict(list)
    for chunk, rows in segmented.parts("Splitting"):
        members = np.flatnonzero(np.append(wanted, False)[rows])
        members = members[np.argsort(rows[members], kind="stable")]
        present, starts = np.unique(rows[members], return_index=True)
        for row, points in zip(present.tolist(), np.split(members, starts)[1:], strict=True):
            pieces[row].append(chunk.take(points))
    return pieces


def _file_name(segmented: Segmented, row: int) -> str:
    """The id keeps names unique, and a class name gives only its letters and digits."""
    table = segmented.table
    name = re.sub(r"\W+", "-", table.class_names[table.classes[row]])[:40].strip("-") or "object"
    digits = len(str(table.instance[-1]))
    return f"{name}_{table.instance[row]:0{digits}}{segmented.source.path.suffix.lower()}"
