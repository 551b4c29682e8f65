"""Opening a file of any format, and reading it as metres with Z up."""

from codecs import BOM_UTF8
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.core.types import PointCloud
from ease.geometry.frame import TURNS, UNITS, Frame
from ease.geometry.guess import guess_up, looks_like_degrees, looks_smaller_than_metres
from ease.geometry.summary import CloudSummary
from ease.io.ply import PlyFile
from ease.io.source import MAX_POINTS, Chunk, CloudFile, naming

MAX_SPAN_METRES = 1e12  # beyond this, the numbers cannot be coordinates


class _UnknownUnitsError(EaseError):
    pass


def open_cloud(path: str | Path) -> CloudFile:
    """Check a PLY, LAS or LAZ file's header. The content decides the format, not the name."""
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
            raise EaseError("is not a PLY, LAS or LAZ file; convert it with CloudCompare or PDAL.")
        else:
            raise EaseError("is empty; copy or export it again.")
        if source.count > MAX_POINTS:
            raise EaseError(
                f"has {source.count:,} points, over the {MAX_POINTS:,} limit; split it."
            )
    return source


def _stated_scale(
    source: CloudFile, summary: CloudSummary, progress: Progress
) -> np.ndarray | None:
    """The matrix to metres according to the file itself, if it has a believable CRS."""
    crs = source.stated_crs
    if crs is None and not looks_like_degrees(summary):
        return None
    from ease.io.crs import CRS, metres_matrix

    if crs is None:
        progress.note(
            f"{source.path.name}: read as longitude and latitude; --units overrides that."
        )
    matrix = metres_matrix(crs or CRS.from_epsg(4326), summary.low, summary.high)
    if matrix is None:
        progress.note(f"{source.path.name}: the coordinates do not fit the CRS, so it is ignored.")
    return matrix


def check_frame_options(up: str, units: str | None) -> None:
    if up != "auto" and up not in TURNS:
        raise EaseError(f"--up must be auto or one of {', '.join(TURNS)}, not {up!r}.")
    if units is not None and units not in UNITS:
        raise EaseError(f"--units must be one of {', '.join(UNITS)}, not {units!r}.")


def up_for_model(up: str, upright: bool) -> str:
    """A model that knows no up axis reads the file as it lies, with nothing guessed."""
    return "z" if up == "auto" and not upright else up


def find_frame(
    source: CloudFile, up: str = "auto", units: str | None = None, progress: Progress = SILENT
) -> Frame:
    """How the file's coordinates map to metres with Z up. The options override the file."""
    check_frame_options(up, units)
    summary = source.statistics.summary
    stated = None if units else _stated_scale(source, summary, progress)
    if up == "auto":
        up = guess_up(summary) if stated is None and source.crs is None else "z"
        if up != "z":
            progress.note(f"{source.path.name}: {up} seems to point up; --up overrides that.")
    matrix = TURNS[up] @ (UNITS[units or "m"] * np.eye(3) if stated is None else stated)
    in_metres = summary.transformed(matrix)
    if not in_metres.size.max() <= MAX_SPAN_METRES:
        raise EaseError(
            f"{source.path} spans {in_metres.size.max():.3g} m, so its coordinates or its "
            "scale are damaged; export it again."
        )
    unknown = units is None and stated is None and source.stated_crs is None
    if unknown and looks_smaller_than_metres(in_metres):
        size = " x ".join(f"{length:,.0f}" for length in in_metres.size)
        raise _UnknownUnitsError(
            f"{source.path} has no CRS and measures {size}, which suggests it is not in metres; "
            "give --units mm or --units cm (or --units m if it is)."
        )
    return Frame(matrix, np.linalg.solve(matrix, in_metres.anchor), up)


def recorded_frame(source: CloudFile) -> Frame:
    """The frame in which `predict` or `edges` saw a file that it wrote."""
    try:
        return find_frame(source, source.stamp.up, source.stamp.units)
    except _UnknownUnitsError as error:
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


def cloud_in_frame(source: CloudFile, frame: Frame, with_mesh: bool = True) -> PointCloud:
    """`with_mesh` also reads normals and faces, where the file has them."""
    parts = [chunk_in_frame(c, frame, with_mesh) for c in source.chunks(geometry_only=True)]
    xyz = np.concatenate([p.xyz for p in parts] or [np.empty((0, 3), np.float32)])

    def joined(field: str) -> np.ndarray | None:
        values = [getattr(part, field) for part in parts]
        return np.concatenate(values) if values and values[0] is not None else None

    normals = joined("normals")
    return PointCloud(
        np.ascontiguousarray(xyz),
        joined("rgb"),
        normals if normals is not None and normals.any() else None,  # splats store zeros
        source.faces() if with_mesh else None,
        frame.origin,
        joined("early_echo"),
        joined("ground"),
    )


def read_cloud(
    path: str | Path | CloudFile, up: str = "auto", units: str | None = None
) -> PointCloud:
    """Every row of a PLY, LAS or LAZ file, in order, as metres with Z up. NaN rows stay NaN."""
    source = path if isinstance(path, CloudFile) else open_cloud(path)
    return cloud_in_frame(source, find_frame(source, up, units))
