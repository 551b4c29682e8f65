"""Opening a file of any format, and reading it as metres with Z up."""

from codecs import BOM_UTF8
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.core.types import PointCloud
from ease.geometry.frame import Frame, Up, parse_up, turn_to, up_text
from ease.geometry.summary import SAMPLE_POINTS, summarise_cloud
from ease.io.foreign.formats import open_foreign
from ease.io.placement import Placement, UnknownUnitsError, UnknownUpError, place, with_faces
from ease.io.ply import PlyFile
from ease.io.source import MAX_POINTS, Chunk, CloudFile, naming

if TYPE_CHECKING:
    from pyproj import CRS

_ANCHOR_REACH = 10_000  # metres; points further away may have been moved since they were segmented


def open_cloud(path: str | Path) -> CloudFile:
    """Check a PLY, LAS or LAZ file's header, or parse another format. Content beats the name."""
    path = Path(path)
    with naming(path):
        if not path.is_file():
            raise EaseError(
                "is not a file." if path.exists() else "does not exist; check the path."
            )
        with path.open("rb") as stream:
            start = stream.read(8)
        source: CloudFile
        if start.removeprefix(BOM_UTF8)[:3].lower() == b"ply":
            source = PlyFile(path)
        elif start.startswith(b"LASF"):
            from ease.io.las import LasFile

            source = LasFile(path)
        elif start:
            source = open_foreign(path, start)
        else:
            raise EaseError("is empty; copy or export it again.")
        if source.count > MAX_POINTS:
            raise EaseError(
                f"has {source.count:,} points, over the {MAX_POINTS:,} limit; split it."
            )
    return source


@cache
def system_key(crs: "CRS | None") -> str | None:
    """Equal for the same plan and unit of height, however a file spells the system."""
    if crs is None:
        return None
    plan, units = crs.to_2d(), [axis.unit_conversion_factor for axis in crs.axis_info] or [1]
    height = 1 if crs.is_geographic and len(units) < 3 else units[-1]
    return f"{plan.to_authority() or plan.to_wkt()} {height:.4f}"


def place_file(
    source: CloudFile,
    up: str = "auto",
    units: str | None = None,
    progress: Progress = SILENT,
    checked: bool = True,
) -> Placement:
    summary = source.statistics.summary
    if source.count < SAMPLE_POINTS and (faces := source.faces()) is not None and len(faces):
        xyz = np.concatenate([chunk.xyz for chunk in source.chunks(geometry_only=True)])
        summary = with_faces(summary, xyz, faces)
    name, crs, units = str(source.path), source.stated_crs, units or source.stated_units
    return place(name, summary, up, units, crs, progress, checked, source.usual_up)


def find_frame(
    source: CloudFile, up: str = "auto", units: str | None = None, progress: Progress = SILENT
) -> Frame:
    """How the file's coordinates map to metres with Z up. The options override the file."""
    return place_file(source, up, units, progress).frame


def recorded_frame(source: CloudFile, first: Chunk | None = None) -> Frame:
    """The frame in which `predict` or `edges` saw a file. Its `first` chunk may be at hand."""
    up, units, anchor = source.stamp.up, source.stamp.units, source.stamp.anchor
    if anchor and source.count and (units or source.stated_crs):
        # Only the anchor would need every point.
        summary = summarise_cloud((first or next(source.chunks(geometry_only=True))).measured_xyz)
        frame = place(str(source.path), summary, up, units, source.stated_crs, checked=False).frame
        if summary.count and np.abs(frame.to_metres(np.array([anchor]))).max() < _ANCHOR_REACH:
            return replace(frame, anchor=np.array(anchor))
    try:  # only edges that came from labels leave anything open
        return place_file(source, up, units, checked=up == "auto").frame
    except (UnknownUnitsError, UnknownUpError) as error:
        raise EaseError(f"{error} That option goes to `ease predict` or `ease edges`.") from None


def positions_in_frame(chunk: Chunk, frame: Frame) -> np.ndarray:
    with np.errstate(over="ignore"):
        return frame.to_metres(chunk.measured_xyz).astype(np.float32)


def chunk_in_frame(chunk: Chunk, frame: Frame, with_normals: bool) -> PointCloud:
    normals = chunk.normals if with_normals else None
    turned = None if normals is None else frame.turn(normals)
    statistics = chunk.source.statistics
    return PointCloud(
        positions_in_frame(chunk, frame),
        chunk.rgb,
        turned,
        origin=frame.origin,
        early_echo=chunk.early_echo if statistics.has_echoes else None,
        ground=chunk.is_ground if statistics.has_ground else None,
    )


def cloud_in_frame(source: CloudFile, frame: Frame, with_normals: bool = True) -> PointCloud:
    parts = [chunk_in_frame(c, frame, with_normals) for c in source.chunks(geometry_only=True)]
    xyz = np.concatenate([p.xyz for p in parts] or [np.empty((0, 3), np.float32)])

    def joined(field: str) -> np.ndarray | None:
        values = [getattr(part, field) for part in parts]
        return np.concatenate(values) if values and values[0] is not None else None

    normals = joined("normals")
    return PointCloud(
        np.ascontiguousarray(xyz),
        joined("rgb"),
        normals if normals is not None and normals.any() else None,  # splats store zeros
        source.faces(),
        frame.origin,
        joined("early_echo"),
        joined("ground"),
    )


def read_cloud(
    path: str | Path | CloudFile, up: Up = "auto", units: str | None = None
) -> PointCloud:
    """Every point of a file, in order, as metres with Z up. NaN rows stay NaN."""
    source = path if isinstance(path, CloudFile) else open_cloud(path)
    frame = find_frame(source, up := up_text(up), units)
    guessed_turn = turn_to(parse_up(frame.up)) if up == "auto" and frame.up != "z" else None
    return cloud_in_frame(source, frame).marked_upright(guessed_turn)
