"""Opening a file of any format, and reading it as metres with Z up."""

from codecs import BOM_UTF8
from pathlib import Path

import numpy as np

from ease.errors import EaseError
from ease.geometry.frame import TURNS, UNITS, Frame
from ease.geometry.guess import guess_up, looks_like_degrees, suspected_unit
from ease.geometry.sample import Sample
from ease.io.ply import PlyFile
from ease.io.source import MAX_POINTS, Chunk, CloudFile, naming
from ease.progress import SILENT, Progress
from ease.types import PointCloud

MAX_SPAN_METRES = 1e12  # beyond this, the numbers cannot be coordinates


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


def _stated_scale(source: CloudFile, sample: Sample, progress: Progress) -> np.ndarray | None:
    """The matrix to metres according to the file itself, if it has a believable CRS."""
    crs = source.stated_crs
    if crs is None and not looks_like_degrees(sample):
        return None
    from ease.io.crs import CRS, metres_matrix

    if crs is None:
        progress.note(
            f"{source.path.name}: read as longitude and latitude; --units overrides that."
        )
    matrix = metres_matrix(crs or CRS.from_epsg(4326), sample.low, sample.high)
    if matrix is None:
        progress.note(f"{source.path.name}: the coordinates do not fit the CRS, so it is ignored.")
    return matrix


def find_frame(
    source: CloudFile, up: str = "auto", units: str | None = None, progress: Progress = SILENT
) -> Frame:
    """How the file's coordinates map to metres with Z up. The options override the file."""
    if up != "auto" and up not in TURNS:
        raise EaseError(f"--up must be auto or one of {', '.join(TURNS)}, not {up!r}.")
    if units is not None and units not in UNITS:
        raise EaseError(f"--units must be one of {', '.join(UNITS)}, not {units!r}.")
    sample = source.survey.sample
    stated = None if units else _stated_scale(source, sample, progress)
    if up == "auto":
        up = guess_up(sample) if stated is None and source.crs is None else "z"
        if up != "z":
            progress.note(f"{source.path.name}: {up} seems to point up; --up overrides that.")
    matrix = TURNS[up] @ (UNITS[units or "m"] * np.eye(3) if stated is None else stated)
    in_metres = sample.transformed(matrix)
    if not in_metres.size.max() <= MAX_SPAN_METRES:
        raise EaseError(
            f"{source.path} spans {in_metres.size.max():.3g} m, so its coordinates or its "
            "scale are damaged; export it again."
        )
    if units is None and stated is None and (unit := suspected_unit(in_metres)):
        size = " x ".join(f"{length:,.0f}" for length in in_metres.size)
        raise EaseError(
            f"{source.path} has no CRS and measures {size}, which suggests it is not in metres; "
            f"give --units {unit} (or --units m if it is)."
        )
    return Frame(matrix, np.linalg.solve(matrix, in_metres.anchor), up)


def recorded_frame(source: CloudFile) -> Frame:
    """The frame in which `predict` saw a file that it segmented."""
    return find_frame(source, source.stamp.up, source.stamp.units)


def cloud_in_frame(source: CloudFile, frame: Frame, with_faces: bool = True) -> PointCloud:
    def gather(parts: list[np.ndarray | None]) -> np.ndarray | None:
        present = [part for part in parts if part is not None]
        return np.concatenate(present) if present else None

    xyz = np.empty((source.count, 3), np.float32)
    colours, directions = [], []
    for chunk in source.chunks(geometry_only=True):
        with np.errstate(over="ignore"):
            xyz[chunk.start : chunk.start + len(chunk)] = frame.to_metres(chunk.xyz)
        colours.append(chunk.rgb)
        directions.append(normals_in_frame(chunk, frame))
    normals = gather(directions)
    return PointCloud(
        xyz,
        gather(colours),
        normals if normals is not None and normals.any() else None,  # splats store zeros
        source.faces() if with_faces else None,
        frame.origin,
    )


def normals_in_frame(chunk: Chunk, frame: Frame) -> np.ndarray | None:
    normals = chunk.normals
    return None if normals is None else frame.turn(normals)


def read_cloud(
    path: str | Path | CloudFile, up: str = "auto", units: str | None = None
) -> PointCloud:
    """Every row of a PLY, LAS or LAZ file, in order, as metres with Z up. NaN rows stay NaN."""
    source = path if isinstance(path, CloudFile) else open_cloud(path)
    return cloud_in_frame(source, find_frame(source, up, units))
