"""A small network that judges a cloud's shape with a given direction taken as up.

It describes each patch, averages over the patches, and reads its answers from that average. It
sees neither the cloud's size nor its axes. `python -m ease.weights.stance` trains it.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from ease.geometry.cells import group_by_cell
from ease.geometry.frame import turn_to
from ease.geometry.patches import Patches, patches_around
from ease.geometry.planes import main_direction, plane_directions
from ease.geometry.summary import CloudSummary

WEIGHTS = Path(__file__).with_name("stance.safetensors")
PATCH_LAYERS, CLOUD_LAYERS = ("patch1", "patch2"), ("cloud1", "cloud2")
ROOM, LANDSCAPE, NEITHER = KINDS = range(3)
# The columns of the network's output.
SCORE, KIND, LOG_RADIUS = 0, slice(1, 4), 4

LEAST_POINTS = 500  # fewer say nothing
_DRAWN_POINTS, _PATCH_POINTS, _COLUMN_POINTS, _PATCHES = 40_000, 12_000, 4000, 768
# As shares of the cloud's radius.
_THINNING, _PATCH_RADIUS, _COLUMN_SIDE, _LAYER = 1 / 50, 1 / 9, 1 / 5, 1 / 25
_REACH = 4
_SAME_DIRECTION = np.cos(np.radians(5))


@dataclass(frozen=True)
class Shape:
    """A cloud of even density, centred, and scaled to a radius of 1."""

    points: np.ndarray  # [n, 3], the first of which are the seeds of the patches
    patches: Patches
    patch_radius: float
    radius: float  # the root mean square distance from the centre, before scaling

    @classmethod
    def of(cls, summary: CloudSummary) -> Self | None:
        """None if there are too few distinct points to judge."""
        if len(summary.bulk) < LEAST_POINTS or not 0 < summary.size.max() < 1e12:
            return None
        rng = np.random.default_rng(0)
        points = summary.bulk.take(rng.permutation(len(summary.bulk))[:_DRAWN_POINTS], axis=0)
        cells = group_by_cell(points, _THINNING * _radius(points))
        points = points[rng.permutation(cells.first_row)[:_PATCH_POINTS]]
        if len(points) < LEAST_POINTS // 5:
            return None
        radius = _radius(points)
        points = (points - points.mean(axis=0)) / radius
        reach = _PATCH_RADIUS * max(1, (_PATCH_POINTS / 3 / len(points)) ** 0.5)
        patches = patches_around(points, points[:_PATCHES], reach)
        return cls(points[:_COLUMN_POINTS], patches, reach, radius)

    def directions(self) -> np.ndarray:
        """[candidates, 3]: what might be up, going by planes, stems and the cloud's thin side."""
        thin_side = np.linalg.eigh(self.points.T @ self.points)[1][:, 0]
        stems = main_direction(self.patches.axes[:, :, 2], self._slenderness() ** 4)
        found: list[np.ndarray] = []
        for direction in *plane_directions(self.patches), thin_side, stems:
            if all(direction @ other < _SAME_DIRECTION for other in found):
                found += [direction, -direction]
        return np.array(found)

    def _slenderness(self) -> np.ndarray:
        return 1 - (self.patches.spreads[:, 1] + 1e-9) / (self.patches.spreads[:, 2] + 1e-9)

    def features(self, up: np.ndarray) -> np.ndarray:
        """float32 [patches, features]."""
        patches, turn, seeds = self.patches, turn_to(up), slice(len(self.patches))
        x, y, z = (turn @ self.points.T).clip(-_REACH, _REACH)
        low, high = np.sort(z)[[len(z) // 100, ~(len(z) // 100)]]
        span = high - low + _LAYER
        east, north = ((np.array([x, y]) + _REACH) / _COLUMN_SIDE).astype(int)
        column = east * (north.max() + 1) + north
        bottom, top = np.full((2, column.max() + 1), [[np.inf], [-np.inf]])
        np.minimum.at(bottom, column, z)
        np.maximum.at(top, column, z)
        layer = ((z + _REACH) / _LAYER).astype(int)
        own, height = column[seeds], z[seeds]
        in_column = np.bincount(column)[own]
        normals, slender = patches.normals @ turn.T, self._slenderness()
        tilt, flat = np.abs(normals[:, 2]), patches.flatness
        columns = [
            tilt,
            flat,
            flat * tilt**64,  # level
            flat * np.exp(-np.square(tilt / 0.12)),  # upright
            slender,
            slender * np.square(patches.axes[:, :, 2] @ up),
            3 * np.sqrt(patches.spreads[:, 0]) / self.patch_radius,
            4 * (patches.centres @ up - height) / self.patch_radius,
            np.log(patches.sizes.clip(1) / np.median(patches.sizes)) / 2,
            (height - low) / span,
            np.tanh(8 * (height - low)),
            np.tanh(8 * (high - height)),
            np.full(len(height), span / 2),
            np.sqrt(height - bottom[own]),
            np.sqrt(top[own] - height),
            (bottom[own] - low) / span,
            (high - top[own]) / span,
            3 * (height - np.bincount(column, z)[own] / in_column),
            np.log(in_column / in_column.mean()) / 2,
            2 * np.sqrt(np.bincount(layer)[layer[seeds]] / len(z)),
            np.hypot(x, y)[seeds],
            2 * normals[:, 2] * (normals[:, 0] * x[seeds] + normals[:, 1] * y[seeds]),  # a bowl
        ]
        return np.array(columns, np.float32).T.clip(-_REACH, _REACH)


def _radius(points: np.ndarray) -> float:
    return float(np.sqrt(np.ascontiguousarray(points.T).var(axis=1).sum())) or 1.0


@dataclass(frozen=True)
class Stance:
    """How a cloud looks with one direction up."""

    score: float  # a logit among the directions: that this one is up
    kinds: np.ndarray  # [KINDS]: probabilities
    usual_radius: float  # metres, of rooms that have this shape


@cache
def _weights() -> dict[str, np.ndarray]:
    from safetensors.numpy import load_file

    return load_file(WEIGHTS)


def judge(shape: Shape, up: np.ndarray) -> Stance:
    def linear(name: str, values: np.ndarray) -> np.ndarray:
        return values @ _weights()[f"{name}.weight"].T + _weights()[f"{name}.bias"]

    hidden = shape.features(up)
    for name in PATCH_LAYERS:
        hidden = np.maximum(linear(name, hidden), 0)
    hidden = np.maximum(linear(CLOUD_LAYERS[0], hidden.mean(axis=0)), 0)
    output = linear(CLOUD_LAYERS[1], hidden)
    return Stance(float(output[SCORE]), softmax(output[KIND]), float(np.exp(output[LOG_RADIUS])))


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max())
    return powers / powers.sum()
