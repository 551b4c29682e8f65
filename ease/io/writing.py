"""Whole-or-nothing outputs: copies of users' files with our fields, and new clouds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BufferedWriter
from pathlib import Path

import numpy as np
from msgspec.structs import replace as restamp
from numpy.typing import DTypeLike

from ease.core.errors import EaseError
from ease.core.files import atomic_path, is_same_file
from ease.core.progress import SILENT, Progress
from ease.core.types import PointCloud
from ease.io.changes import Changes, Writer
from ease.io.edits import Checksum, edited_fields
from ease.io.ply import PlyFile
from ease.io.ply_writer import PlyCopy, PlyFromAny
from ease.io.source import NORMAL_NAMES, RGB, CloudFile
from ease.io.stamp import FORMAT_VERSION, Stamp

SUFFIXES = (".ply", ".las", ".laz")
COPC_ENDING = ".copc.laz"


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise EaseError(f"Cannot write {path}: give it the extension .ply, .las or .laz.")


def _portable(dtype: DTypeLike) -> np.dtype:
    """Other tools read neither booleans nor 64-bit integers."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.dtype("u1")
    return np.dtype("i4") if dtype.kind in "iu" and dtype.itemsize == 8 else dtype


def _start_writer(changes: Changes, stream: BufferedWriter, suffix: str) -> Writer:
    source = changes.source
    if suffix == ".ply" and isinstance(source, PlyFile):
        return PlyCopy(changes, stream, source)
    if suffix == ".ply":
        return PlyFromAny(changes, stream)
    from ease.io.las import LasFile
    from ease.io.las_writer import LasCopy, LasFromAny

    if isinstance(source, LasFile):
        return LasCopy(changes, stream, source)
    return LasFromAny(changes, stream)


@contextmanager
def copy_writer(
    source: CloudFile,
    out: Path,
    fields: Mapping[str, DTypeLike] | None = None,
    *,
    recolour: bool = False,
    classify: bool = False,
    subset: bool = False,
    derived: bool = False,
    stamp: Stamp | None = None,
    progress: Progress = SILENT,
) -> Iterator[Writer]:
    """Copy `source` to `out`, which may be the same file, adding or replacing our `fields`.

    Write every chunk in order, or with `subset` any selection, which leaves out the faces.
    With `classify`, each chunk comes with ASPRS codes that replace the file's Classification.
    Fields that the user edited are kept as theirs, unless the new values are `derived` from them.
    """
    check_suffix(out)
    types = {name: _portable(dtype) for name, dtype in (fields or {}).items()}
    own, edited = source.own_columns, edited_fields(source)
    in_place = is_same_file(source.path, out)
    if in_place and source.stamp.version == 1:  # it cannot tell, and no other copy will be left
        edited = frozenset(own)
    if not derived and not edited.isdisjoint(types):
        # Corrected ids make sense only with their classes, so all that is replaced is kept.
        own = {field: column for field, column in own.items() if field not in types}
        edited = edited.difference(types)
    ours = tuple({**source.own_columns, **types})
    stamp = restamp(
        stamp or source.stamp,
        version=FORMAT_VERSION,
        fields=ours,
        points=str(Checksum()) if ours else None,
        in_place=in_place,
        subset=subset,
    )
    changes = Changes(source, types, own, edited, stamp, recolour, classify, subset, progress)
    if source.left_out:
        changes.note(f"the copy leaves out {', '.join(source.left_out)}.")
    if out.name.lower().endswith(COPC_ENDING):
        progress.note(f"{out} will be plain LAZ; `pdal translate` can make COPC of it.")
    with atomic_path(out) as temporary, temporary.open("wb") as stream:
        writer = _start_writer(changes, stream, out.suffix.lower())
        yield writer
        if not subset and writer.written != source.count:
            raise ValueError(f"{writer.written} of {source.count} points were written")
        writer.finish()


def write_copy(
    source: CloudFile,
    out: str | Path,
    fields: Mapping[str, np.ndarray],
    progress: Progress = SILENT,
    stamp: Stamp | None = None,
) -> None:
    """The user's file with more fields, each holding a value for every point."""
    types = {name: values.dtype for name, values in fields.items()}
    with copy_writer(source, Path(out), types, stamp=stamp, progress=progress) as writer:
        for chunk in source.chunks():
            rows = slice(chunk.start, chunk.start + len(chunk))
            writer.write(chunk, {name: values[rows] for name, values in fields.items()})


def write_cloud(
    path: str | Path, cloud: PointCloud, fields: Mapping[str, np.ndarray] | None = None
) -> None:
    """A new file, with `fields` under exactly these names."""
    check_suffix(path := Path(path))
    xyz = cloud.xyz + cloud.origin if cloud.origin.any() else cloud.xyz
    columns: dict[str, np.ndarray] = {}
    for names, values in ((NORMAL_NAMES[0], cloud.normals), (RGB, cloud.rgb)):
        if values is not None:
            columns.update(zip(names, values.T, strict=True))
    columns |= {name: v.astype(_portable(v.dtype)) for name, v in (fields or {}).items()}
    with atomic_path(path) as temporary:
        if path.suffix.lower() == ".ply":
            from ease.io.ply_mesh import write_new_ply

            write_new_ply(temporary, dict(zip("xyz", xyz.T, strict=True)) | columns, cloud.faces)
        else:
            from ease.io.las_writer import write_new_las

            write_new_las(temporary, xyz.astype(np.float64), columns)
