"""One pose for a room, however it was turned when saved, so that its voxels are always the same."""

from dataclasses import dataclass, replace

import numpy as np

from ease.core.types import PointCloud
from ease.geometry.frame import AXES, turn_to
from ease.geometry.patches import Patches, patches_around
from ease.geometry.planes import plumb
from ease.geometry.reflections import reflection_level
from ease.geometry.stance import LEAST_POINTS
from ease.geometry.summary import CloudSummary

_POINTS, _SEEDS = 16_000, 1200
_LEAST_RADIUS, _RADIUS_IN_SPREADS = 0.2, 1 / 12  # metres; of the cloud
_LEAST_FLAT_SHARE = 0.1
_MOST_TILT = np.cos(np.radians(4))  # more is a slope, or the user's choice
_WALL_TOLERANCE = np.radians(10)
_ROUNDS = 8


@dataclass(frozen=True)
class Alignment:
    """From upright metres to what a model sees. Results keep the former."""

    turn: np.ndarray  # [3, 3]
    anchor: np.ndarray  # [3]: the lowest corner, once turned
    lowest: float = -np.inf  # the height, once turned, under which points are reflections

    def positions(self, xyz: np.ndarray) -> np.ndarray:
        """float32 [points, 3], with NaN for reflections."""
        with np.errstate(over="ignore", invalid="ignore"):
            turned = np.einsum("ij,nj->ni", self.turn, xyz)  # BLAS threads would spin
            turned[turned[:, 2] < self.lowest] = np.nan
            return (turned - self.anchor).astype(np.float32, order="C")

    def apply(self, cloud: PointCloud) -> PointCloud:
        normals = None if cloud.normals is None else cloud.normals @ self.turn.T.astype(np.float32)
        return replace(cloud, xyz=self.positions(cloud.xyz), normals=normals, grid_origin=None)


def align_room(summary: CloudSummary) -> Alignment | None:
    """Floors exactly level, walls along the axes, and the thinner end towards +X.

    None for a cloud with too few planes. Every step depends on rows and distances, never on axes.
    """
    if len(summary.bulk) < LEAST_POINTS:
        return None
    points = summary.points[:: -(-len(summary.points) // _POINTS)]
    seeds = points[:: -(-len(points) // _SEEDS)]
    points, seeds = (each[summary.is_near(each)] for each in (points, seeds))
    if not len(seeds):
        return None
    spread = np.median(np.linalg.norm(seeds - seeds.mean(axis=0), axis=1))
    patches = patches_around(points, seeds, max(_LEAST_RADIUS, _RADIUS_IN_SPREADS * spread))
    if patches.flatness.mean() < _LEAST_FLAT_SHARE:
        return None
    up = plumb(patches, AXES["z"])
    level = turn_to(up if up[2] > _MOST_TILT else AXES["z"])
    yaw = _yaw(patches, level)
    turn = np.array([[yaw.real, yaw.imag, 0], [-yaw.imag, yaw.real, 0], [0, 0, 1]]) @ level
    turned = summary.transformed(turn)
    return Alignment(turn, turned.anchor, reflection_level(turned.bulk))


def _yaw(patches: Patches, level: np.ndarray) -> complex:
    """The level direction that becomes X, as a complex number of length 1."""
    east_north = level[0] + 1j * level[1]
    normals, places = patches.normals @ east_north, patches.centres @ east_north
    # The fourth power makes walls at right angles agree, and level patches vanish.
    votes = patches.flatness * normals**4
    angle = np.angle(votes.sum())
    for _ in range(_ROUNDS):
        agreement = (np.cos(np.angle(votes) - angle) - 1) / (4 * _WALL_TOLERANCE) ** 2
        angle = np.angle(votes @ np.exp(agreement))
    places -= np.average(places, weights=patches.flatness)
    skew = patches.flatness @ (places * np.abs(places) ** 2)
    choices = np.exp(1j * (angle + 2 * np.pi * np.arange(4)) / 4)
    return complex(choices[(skew * choices.conj()).real.argmax()])
