"""The way between a file's own coordinates and metres with Z up."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ease.core.errors import EaseError

Up = str | Sequence[float] | np.ndarray  # as `--up` takes it, or three numbers

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us-ft": 1200 / 3937}

AXES = {
    sign + name: np.eye(3)[axis] * (-1 if sign else 1) + 0.0
    for sign in ("", "-")
    for axis, name in enumerate("xyz")
}


def turn_to(up: np.ndarray) -> np.ndarray:
    """The rotation that makes this unit vector Z. X stays over the old X, or Y if up is near X."""
    x = AXES["y" if np.abs(up).argmax() == 0 else "x"]
    x = x - (x @ up) * up
    x /= np.linalg.norm(x)
    y = up[[1, 2, 0]] * x[[2, 0, 1]] - up[[2, 0, 1]] * x[[1, 2, 0]]  # np.cross is slow
    return np.array([x, y, up]) + 0.0


TURNS = {name: turn_to(axis) for name, axis in AXES.items()}


def up_text(up: Up) -> str:
    return up if isinstance(up, str) else ",".join(map(str, up))


def parse_up(up: str) -> np.ndarray:
    """The unit vector for an axis such as `-y`, or for three numbers such as `0,0.7,0.7`."""
    if up in AXES:
        return AXES[up]
    with suppress(ValueError):
        vector = np.array(up.split(","), float)
        if len(vector) == 3 and 0 < (length := math.hypot(*vector)) < math.inf:
            return vector / length
    raise EaseError(
        f"--up must be auto, one of {', '.join(AXES)} or a vector such as 0,0.7,0.7, not {up!r}."
    )


def spell_up(vector: np.ndarray) -> str:
    """What `parse_up` reads as this unit vector, to within 0.01 degrees."""
    rounded = vector.round(4) + 0.0
    names = (name for name, axis in AXES.items() if np.array_equal(axis, rounded))
    return next(names, ",".join(f"{value:g}" for value in rounded))


@dataclass(frozen=True)
class Frame:
    matrix: np.ndarray  # [3, 3]: from a step in the file to a step in metres
    anchor: np.ndarray  # the place in the file that becomes zero
    up: str  # in the file: an axis, or a vector as `parse_up` reads it
    units: str | None = None  # of all three axes; None if a CRS or degrees gave the scale

    @property
    def origin(self) -> np.ndarray:
        """The anchor in metres with Z up."""
        return self.matrix @ self.anchor

    @property
    def length_units(self) -> np.ndarray:
        """Metres in the file's unit along each axis. Degrees are no length, so they give 1."""
        units = np.linalg.norm(self.matrix, axis=1)
        return np.array([1, 1, units[2]]) if units[1] > 1000 else units

    def to_metres(self, xyz: np.ndarray) -> np.ndarray:
        """Float64 from the anchor, with each axis contiguous. A row is finite or all NaN."""
        metres = np.zeros((3, len(xyz)))
        # Not a matrix product: it is mostly zeros, and BLAS threads would spin against lazrs's.
        with np.errstate(invalid="ignore", over="ignore"):
            for row, axis in np.argwhere(self.matrix):
                steps = np.subtract(xyz[:, axis], self.anchor[axis], dtype=np.float64)
                steps *= self.matrix[row, axis]
                metres[row] += steps
        metres[:, ~np.isfinite(metres).all(axis=0)] = np.nan
        return metres.T

    def to_file(self, metres: np.ndarray) -> np.ndarray:
        return metres @ np.linalg.inv(self.matrix).T + self.anchor

    def turn(self, directions: np.ndarray) -> np.ndarray:
        rotation = self.matrix / np.linalg.norm(self.matrix, axis=1, keepdims=True)
        return directions @ rotation.T.astype(directions.dtype)
