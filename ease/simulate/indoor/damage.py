"""What happens to a scan afterwards: it is cropped, or gains ghosts from a shiny floor."""

import numpy as np

from ease.core.types import PointCloud, Scene
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.kernels import noise
from ease.simulate.indoor.labels import LABEL_OF


def damage(d: Dice, scene: Scene) -> Scene:
    height = scene.cloud.xyz[:, 2]
    if d.chance(0.07):
        return _reflected(d, scene)
    kept = np.ones(len(height), bool)
    if d.chance(0.04):  # no floor
        kept &= height > d(0.04, 0.4)
    if d.chance(0.15):  # no ceiling
        kept &= height < max(d(1.8, 2.4), height.max() - 1.2)
    elif d.chance(0.25):  # the camera stayed on the furniture, so walls end low and raggedly
        ragged = d(1, 3) * _field(d, scene, d(0.3, 0.8)) + 0.4 * _field(d, scene, 3)
        kept &= height < np.maximum(d(1.1, 2) + ragged, 0.8)
    if d.chance(0.15):  # whole stretches were never faced, which leaves scraps of wall
        is_wall = scene.label == LABEL_OF["wall"]
        patches = _field(d, scene, d(0.4, 0.9)) + 0.2 * _field(d, scene, 3)
        kept &= patches < np.where(is_wall, d(-0.05, 0.15), 0.3)
    return scene.take(np.flatnonzero(kept))


def _field(d: Dice, scene: Scene, frequency: float) -> np.ndarray:
    return noise(scene.cloud.xyz, float(frequency), d(0, 500))


def _reflected(d: Dice, scene: Scene) -> Scene:
    """Add a mirror image of a few percent of the points below z = 0, as clutter."""
    xyz = scene.cloud.xyz
    above = np.flatnonzero(xyz[:, 2] > 0.15)
    if not len(above):
        return scene
    if d.chance(0.7):  # one shiny patch, and not stray points everywhere
        above = above[np.argsort(np.linalg.norm(xyz[above] - xyz[d.arrays.choice(above)], axis=1))]
        above = above[: int(len(xyz) * d(0.06, 0.15))]
    ghosts = d.arrays.permutation(above)[: int(len(xyz) * d(0.01, 0.06))]
    both = scene.take(np.concatenate([np.arange(len(xyz)), ghosts]))
    mirrored = xyz[ghosts] * (1, 1, -1) + d.arrays.normal(0, d(0, 0.02), (len(ghosts), 3))
    both.label[len(xyz) :] = LABEL_OF["clutter"]
    cloud = PointCloud(np.concatenate([xyz, mirrored], dtype=np.float32), both.cloud.rgb)
    return Scene(cloud, both.instance, both.label)
