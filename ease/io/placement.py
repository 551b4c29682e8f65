"""The one rule that gives a cloud its units and its up axis, for files and arrays alike."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.geometry.frame import UNITS, Frame, parse_up, turn_to
from ease.geometry.gravity import guess_up, is_close_up
from ease.geometry.guess import looks_like_degrees, looks_smaller_than_metres, lost_precision
from ease.geometry.meshes import LEAST_FACES, face_areas, sample_faces
from ease.geometry.summary import SAMPLE_POINTS, CloudSummary

if TYPE_CHECKING:
    from pyproj import CRS

MAX_SPAN_METRES = 1e12  # beyond this, the numbers cannot be coordinates
_WIDEST_ROOM = 15  # metres


class UnknownUnitsError(EaseError):
    pass


class UnknownUpError(EaseError):
    pass


@dataclass(frozen=True)
class Placement:
    frame: Frame
    summary: CloudSummary  # in metres with Z up, not anchored; of a mesh, it covers the faces
    has_up: bool  # False for a close-up that shows none, and is taken as it lies


def check_frame_options(up: str, units: str | None) -> None:
    if up != "auto":
        parse_up(up)
    if units is not None and units not in UNITS:
        raise EaseError(f"--units must be one of {', '.join(UNITS)}, not {units!r}.")


def up_for_model(up: str, upright: bool) -> str:
    """A model that knows no up axis reads the file as it lies, with nothing guessed."""
    return "z" if up == "auto" and not upright else up


def with_faces(summary: CloudSummary, xyz: np.ndarray, faces: np.ndarray | None) -> CloudSummary:
    """The summary of a mesh's vertices `xyz`, filled up with points on its faces."""
    missing = SAMPLE_POINTS - len(summary.points)
    if faces is None or len(faces) < LEAST_FACES or missing <= 0:
        return summary
    if not (areas := face_areas(xyz, faces)).any():
        return summary
    added = sample_faces(faces, areas, missing).blend(xyz - summary.low) + summary.low
    return CloudSummary(np.vstack([summary.points, added]), summary.extremes, SAMPLE_POINTS)


def _stated_scale(
    name: str, summary: CloudSummary, crs: "CRS | None", progress: Progress
) -> np.ndarray | None:
    """The matrix to metres according to the cloud itself, if it has a believable CRS."""
    if crs is None and not looks_like_degrees(summary):
        return None
    from ease.io.crs import CRS, metres_matrix

    if crs is None:
        progress.note(f"{name}: read as longitude and latitude; --units overrides that.")
    matrix = metres_matrix(crs or CRS.from_epsg(4326), summary.low, summary.high)
    if matrix is None:
        progress.note(f"{name}: the coordinates do not fit the CRS, so it is ignored.")
    return matrix


def _guessed_up(summary: CloudSummary, usual_up: str | None) -> str | None:
    """The guess favours Z, so a cloud is first judged as its format means it to stand."""
    if usual_up and usual_up != "z":
        standing = summary.transformed(turn_to(parse_up(usual_up)))
        if guess_up(standing) == "z":
            return usual_up
    return guess_up(summary) or usual_up


def place(
    name: str,
    summary: CloudSummary,
    up: str = "auto",
    units: str | None = None,
    crs: "CRS | None" = None,
    progress: Progress = SILENT,
    checked: bool = True,
    usual_up: str | None = None,
) -> Placement:
    """`summary` is in the cloud's own coordinates. `up` and `units` override the CRS and guesses.

    Unless `checked`, doubtful units and lost precision are accepted.
    `usual_up` holds if the cloud shows no up of its own.
    """
    check_frame_options(up, units)
    stated = None if units else _stated_scale(name, summary, crs, progress)
    scale = UNITS[units or "m"] * np.eye(3) if stated is None else stated
    if checked and not units and (step := lost_precision(summary, scale)):
        raise EaseError(
            f"{name} has lost its precision: float32 rounds such coordinates to {step:.2g} m. "
            "Export it again as doubles or LAS, or give --units to use it as it is."
        )
    scaled = summary.transformed(scale)
    if not scaled.size.max() <= MAX_SPAN_METRES:
        raise EaseError(
            f"{name} spans {scaled.size.max():.3g} m, so its coordinates or its "
            "scale are damaged; export it again."
        )
    is_mapped = stated is not None or (crs is not None and crs.geodetic_crs is not None)
    found = up if up != "auto" else "z" if is_mapped else _guessed_up(scaled, usual_up)
    turn = turn_to(parse_up(found or "z"))
    upright = scaled.transformed(turn)
    units_unknown = units is None and stated is None and crs is None
    if checked and units_unknown and looks_smaller_than_metres(upright):
        size = " x ".join(f"{length:,.0f}" for length in upright.size)
        raise UnknownUnitsError(
            f"{name} has no CRS and measures {size}, which suggests it is not in metres; "
            "give --units mm, --units cm or --units ft (or --units m if it is)."
        )
    if found is None and not is_close_up(upright):
        may_be_scaled = units_unknown and upright.size.max() > _WIDEST_ROOM
        raise UnknownUpError(
            f"{name} does not show which way is up; give --up with an axis or a vector, such as "
            f"z, -y or 0,0.7,0.7{', and --units if it is not in metres' * bool(may_be_scaled)}."
        )
    if up == "auto" and found not in (None, "z"):
        progress.note(f"{name}: {found} seems to point up; --up overrides that.")
    matrix, used = turn @ scale, (units or "m") if stated is None else None
    frame = Frame(matrix, np.linalg.solve(matrix, upright.anchor), found or "z", used)
    return Placement(frame, upright, found is not None)
