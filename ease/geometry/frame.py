"""The way between a file's own coordinates and metres with Z up."""

from dataclasses import dataclass

import numpy as np

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us-ft": 1200 / 3937}

# The rotation that brings each axis up. None of them mirrors.
TURNS = {
    "x": np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]]),
    "y": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "z": np.eye(3),
    "-x": np.array([[0.0, 1, 0], [0, 0, -1], [-1, 0, 0]]),
    "-y": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "-z": np.array([[1.0, 0, 0], [0, -1, 0], [0, 0, -1]]),
}


@dataclass(frozen=True)
class Frame:
    matrix: np.ndarray  # [3, 3]: from a step in the file to a step in metres
    anchor: np.ndarray  # the place in the file that becomes zero
    up: str  # the file's axis that points up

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
