"""Point clouds made from a segmented one: a painted copy, or objects cut out of it."""

import shutil
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.files import LOCK_PREFIX, PARTIAL_PREFIX, is_same_file, is_writable, partial_path
from ease.core.types import BACKGROUND
from ease.export.meshes import ObjectFaces, object_faces
from ease.export.segmented import Colouring, Part, Segmented
from ease.export.sources import instance_ids
from ease.export.thinning import point_colours
from ease.io import copy_writer
from ease.io.marks import is_object_cloud, is_ours
from ease.io.ply_faces import copy_with_faces
from ease.io.table import SEGMENT_FIELDS

_POINTS_IN_MEMORY = 20_000_000


def write_painted(segmented: Segmented, out: Path, colouring: Colouring | None) -> None:
    """Every point, in new colours. Objects that failed the filters become background."""
    colouring = colouring or segmented.colourings[0]
    fields = SEGMENT_FIELDS if segmented.has_instances else {}
    repaint = colouring != "photo"
    source, progress = segmented.sources.first, segmented.progress
    with copy_writer(
        source, out, fields, recolour=repaint, derived=True, progress=progress
    ) as writer:
        for part in segmented.parts("Painting"):
            _, chunk, rows = part
            values = {name: chunk.field(name) for name in fields}
            if values:
                values["instance"] = instance_ids(chunk)
                values["class"] = part.survey.classes(chunk)
                dropped = (rows < 0) & (values["instance"] >= 0)  # a surface keeps its class
                for name, column in values.items():
                    values[name] = np.where(dropped, 0 if name == "score" else BACKGROUND, column)
            rgb = point_colours(segmented, part, colouring) if repaint else None
            writer.write(chunk, values, rgb=rgb)


def write_selection(segmented: Segmented, out: Path, colouring: Colouring | None) -> None:
    """Only the objects that passed the filters, in their own colours unless others are named."""
    parts = (part.take(np.flatnonzero(part.rows >= 0)) for part in segmented.parts("Cutting out"))
    faces = object_faces(segmented) if out.suffix.lower() == ".ply" else None
    _write_parts(segmented, parts, out, faces, np.arange(len(segmented.table)), colouring)


def write_object_clouds(segmented: Segmented, folder: Path, reuse_folder: bool = False) -> None:
    """One cloud for each object, in the source's format and with all its attributes.

    They replace an earlier export of the same objects. With `reuse_folder`, they replace any
    earlier export's objects, and files of the same name.
    """
    present = list(folder.iterdir()) if folder.is_dir() else []
    present = [path for path in present if not path.name.startswith((PARTIAL_PREFIX, LOCK_PREFIX))]
    source = segmented.sources.first.path
    earlier = partial(is_object_cloud, source)
    stale = {path for path in present if not is_same_file(path, source) and is_ours(path, earlier)}
    names = {_file_name(segmented, row) for row in range(len(segmented.table))}
    is_repeat = all(path in stale and path.name in names and is_writable(path) for path in present)
    if not (is_repeat or reuse_folder) or (folder.exists() and not folder.is_dir()):
        advice = ", or add --overwrite" if present else ""
        raise EaseError(f"{folder} is in the way; name a new or empty folder{advice}.")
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


def _file_name(segmented: Segmented, row: int) -> str:
    return segmented.object_name(row) + segmented.sources.first.path.suffix.lower()


def _write_objects(segmented: Segmented, folder: Path) -> None:
    suffix = segmented.sources.first.path.suffix.lower()
    faces = object_faces(segmented) if suffix == ".ply" else None
    batch = np.cumsum(segmented.table.points) // _POINTS_IN_MEMORY
    for number in np.unique(batch):
        for row, parts in _gather(segmented, batch == number).items():
            _write_parts(segmented, parts, folder / _file_name(segmented, row), faces, row)


def _write_parts(
    segmented: Segmented,
    parts: Iterable[Part],
    out: Path,
    faces: ObjectFaces | None,
    rows: np.ndarray | int,
    colouring: Colouring | None = None,
) -> None:
    """`parts` hold the points of the objects in these `rows` of the table."""
    paint = None if colouring == "photo" else colouring
    points = out if faces is None else partial_path(out)
    source = segmented.sources.first
    with copy_writer(source, points, recolour=bool(paint), subset=True) as writer:
        for part in parts:
            writer.write(part.chunk, rgb=point_colours(segmented, part, paint) if paint else None)
    if faces is not None:
        try:
            copy_with_faces(points, faces.of(rows)[1], out)
        finally:
            points.unlink()


def _gather(segmented: Segmented, wanted: np.ndarray) -> dict[int, list[Part]]:
    pieces = defaultdict(list)
    for part in segmented.parts("Splitting"):
        members = np.flatnonzero(np.append(wanted, False)[part.rows])
        members = members[np.argsort(part.rows[members], kind="stable")]
        present, starts = np.unique(part.rows[members], return_index=True)
        for row, points in zip(present.tolist(), np.split(members, starts)[1:], strict=True):
            pieces[row].append(part.take(points))
    return pieces
