"""Point clouds made from a segmented one: a painted copy, or one file for each object."""

import re
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.files import LOCK_PREFIX, PARTIAL_PREFIX, is_same_file, partial_path
from ease.core.types import BACKGROUND
from ease.export.segmented import Colouring, Segmented
from ease.export.thinning import point_colours
from ease.io import Chunk, copy_writer
from ease.io.marks import is_object_cloud, is_ours
from ease.io.table import SEGMENT_FIELDS

_POINTS_IN_MEMORY = 20_000_000


def write_painted(segmented: Segmented, out: Path, colouring: Colouring | None) -> None:
    """Every point, in new colours. Objects that failed the filters become background."""
    colouring = colouring or segmented.colourings[0]
    fields = SEGMENT_FIELDS if segmented.has_instances else {}
    repaint = colouring != "photo"
    source, progress = segmented.source, segmented.progress
    with copy_writer(
        source, out, fields, recolour=repaint, derived=True, progress=progress
    ) as writer:
        for chunk, rows in segmented.parts("Painting"):
            values = {name: chunk.field(name) for name in fields}
            if values:
                dropped = (rows < 0) & (values["instance"] >= 0)  # a surface keeps its class
                for name, column in values.items():
                    values[name] = np.where(dropped, 0 if name == "score" else BACKGROUND, column)
            rgb = point_colours(segmented, chunk, rows, colouring) if repaint else None
            writer.write(chunk, values, rgb=rgb)


def write_object_clouds(segmented: Segmented, folder: Path, reuse_folder: bool = False) -> None:
    """One cloud for each object, in the source's format and with all its attributes.

    With `reuse_folder`, they replace the objects of an earlier export and files of the same name.
    """
    present = list(folder.iterdir()) if folder.is_dir() else []
    present = [path for path in present if not path.name.startswith((PARTIAL_PREFIX, LOCK_PREFIX))]
    if (present and not reuse_folder) or (folder.exists() and not folder.is_dir()):
        advice = ", or add --overwrite" if present else ""
        raise EaseError(f"{folder} is in the way; name a new or empty folder{advice}.")
    present = [path for path in present if not is_same_file(path, segmented.source.path)]
    stale = {path for path in present if is_ours(path, is_object_cloud)}
    staging = partial_path(folder)
    try:
        staging.mkdir(parents=True)
        _write_objects(segmented, staging)
        if not folder.exists():
            staging.rename(folder)
            return
        new = {path.replace(folder / path.name) for path in list(staging.iterdir())}
        for path in stale - new:
            path.unlink()
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write_objects(segmented: Segmented, folder: Path) -> None:
    batch = np.cumsum(segmented.table.points) // _POINTS_IN_MEMORY
    for number in np.unique(batch):
        for row, pieces in _gather(segmented, batch == number).items():
            path = folder / _file_name(segmented, row)
            with copy_writer(segmented.source, path, subset=True) as writer:
                for piece in pieces:
                    writer.write(piece)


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
