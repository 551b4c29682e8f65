"""What the columns of a table of points mean: from their names, or else from their values."""

import re
from collections.abc import Sequence

import numpy as np

from ease.core.errors import EaseError
from ease.geometry.frame import UNITS
from ease.io.foreign.file import AXES
from ease.io.source import NORMAL_NAMES, RGB, free_name

_AXIS_NAMES = (
    ("x", "points:0", "easting", "east", "longitude", "lon"),
    ("y", "points:1", "northing", "north", "latitude", "lat"),
    ("z", "points:2", "elevation", "elev", "altitude", "alt", "height", "h"),
)
_OTHER_SPELLINGS = {"rf": "red", "gf": "green", "bf": "blue"}  # CloudCompare's floats
UNIT = re.compile(r" ?[(\[][^)\],;\t]*[)\]]")  # as in "X (m)"
_UNIT_NAMES = {name: name for name in UNITS} | {"feet": "ft", "usft": "us-ft", "ftus": "us-ft"}


def named_columns(titles: Sequence[str]) -> list[str] | None:
    """Distinct names, among them x, y and z. None if the titles lack an axis."""
    keys = [UNIT.sub("", title).strip().casefold() for title in titles]
    axes = {}
    for axis, spellings in zip(AXES, _AXIS_NAMES, strict=True):
        if not (found := [keys.index(name) for name in spellings if name in keys]):
            return None
        axes[found[0]] = axis
    names: list[str] = []
    for index, (title, key) in enumerate(zip(titles, keys, strict=True)):
        wish = _OTHER_SPELLINGS.get(key) or title.strip() or _numbered(index)
        names.append(axes.get(index) or free_name(wish, [*AXES, *names]))
    return names


def stated_units(header: str, separator: str) -> str | None:
    """The unit of length in brackets after the axes' names, unless it is metres."""
    title = rf'(?:^|["/#{separator}]) *([\w:]+) ?[(\[]([^)\]]*)'  # whole, unlike "error x (mm)"
    units = dict(re.findall(title, header.casefold()))
    found = {
        axis: next((_UNIT_NAMES.get(units[name]) for name in spellings if name in units), None)
        for axis, spellings in zip(AXES, _AXIS_NAMES, strict=True)
    }
    if (first := found["x"]) and (others := set(found.values()) - {first, None}):
        raise EaseError(f"has axes in both {first} and {others.pop()}; convert them to one unit.")
    return None if first == "m" else first


def guessed_columns(values: np.ndarray, is_pts: bool = False) -> list[str]:
    """Names for the columns of `values` [n, 3 or more], which start with the coordinates."""
    count, width = values.shape
    if width > 3 and count > 2 and (np.diff(values[:, 0]) == 1).all():
        raise EaseError(
            "has a first column that counts the rows; remove it, or name the columns, "
            "as in id,x,y,z."
        )
    names = [*AXES, *map(_numbered, range(3, width))]
    rest = list(range(3, width))
    if is_pts and width in (4, 7, 10):
        names[rest.pop(0)] = "intensity"
    if normals := next((t for t in _triples(rest) if _are_normals(values[:, t])), None):
        names[normals[0] : normals[0] + 3] = NORMAL_NAMES[0]
        rest = [index for index in rest if index not in normals]
    # Colour comes first or after an intensity. A colour's channels resemble each other.
    triples = [t for t in _triples(rest[:4]) if _are_colours(values[:, t])]
    if triples:
        first = min(triples, key=lambda t: np.ptp(values[:, t], axis=1).mean())[0]
        names[first : first + 3] = RGB
    return names


def _numbered(index: int) -> str:
    return f"column_{index + 1}"


def _triples(indices: list[int]) -> list[list[int]]:
    return [[i, i + 1, i + 2] for i in indices if i + 1 in indices and i + 2 in indices]


def _are_normals(values: np.ndarray) -> bool:
    lengths = np.linalg.norm(values.astype(np.float64), axis=1)
    return bool((abs(lengths - 1) < 0.01).sum() > 0.9 * (lengths > 0).sum())


def _are_colours(values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    peak = 255 if (values == values.round()).all() else 1
    return bool(((values >= 0) & (values <= peak)).all())
