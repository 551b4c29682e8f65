"""The directions that a cloud's planes agree on."""

import numpy as np

from ease.geometry.patches import Patches

_MOST_PLANES = 3
_SAME_PLANE = np.cos(np.radians(8))
_OTHER_PLANE = np.cos(np.radians(20))
_TOLERANCES = np.radians([8] * 4 + [4] * 20)  # of a plane that is level or upright, by round


def plane_directions(patches: Patches) -> list[np.ndarray]:
    """The commonest normals, and the line in which the first meets each of the others."""
    flat = patches.flatness > 0
    normals, weights = patches.normals[flat], patches.flatness[flat]
    cosines = np.abs(normals @ normals.T)
    alike, found = cosines > _SAME_PLANE, list[np.ndarray]()
    while len(found) < _MOST_PLANES and weights.any():
        best = (alike @ weights * (weights > 0)).argmax()
        found.append(main_direction(normals, weights * alike[best]))
        weights = weights * (cosines[best] < _OTHER_PLANE)
    lines = [np.cross(found[0], other) for other in found[1:]]
    return found + [line / np.linalg.norm(line) for line in lines]


def main_direction(directions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of unit vectors whose signs mean nothing."""
    return np.linalg.eigh(directions.T * weights @ directions)[1][:, 2]


def support(patches: Patches, up: np.ndarray) -> float:
    """How many patches are level or upright with this direction up."""
    return float(patches.flatness @ np.add(*_level_and_upright(patches, up, _TOLERANCES[0])))


def _level_and_upright(patches: Patches, up: np.ndarray, tolerance: float) -> np.ndarray:
    """[2, patches], from 0 to 1."""
    cosines = np.square(patches.normals @ up)
    return np.exp(-np.array([1 - cosines, cosines]) / tolerance**2)


def plumb(patches: Patches, up: np.ndarray) -> np.ndarray:
    """The direction near `up` in which floors are most nearly level, and walls upright."""
    normals = np.vstack([patches.normals, up])
    for tolerance in _TOLERANCES:
        level, upright = _level_and_upright(patches, up, tolerance)
        normals[-1] = up  # counts as one floor patch, and decides what the planes leave open
        better = main_direction(normals, np.append(patches.flatness * (level - upright), 1))
        up = better * np.sign(better @ up)
    return up
