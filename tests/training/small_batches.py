"""A narrow network of each recipe, and unlike scenes for it. No draw depends on another."""

import zlib
from dataclasses import replace

import numpy as np
import torch

from ease.core.types import BACKGROUND, UNSCORED, PointCloud, Scene
from ease.datasets.label_sets import LabelSets
from ease.model.file import Model
from ease.model.network import Network
from ease.model.sample import scene_sample
from ease.recipes import load_recipe

_DECODER = [f"network.decoder.{each}" for each in ("width=32", "heads=2", "hidden=32", "layers=2")]
_UNET = [f"network.backbone.{way}=[[16,1],[16,1]]" for way in ("down", "up")]
_UNET += ["network.backbone.stem_width=16"]
_SEEDED = [*_UNET, 'input.features=["colour","surface"]', "loss.mask_samples=500"]
_SEEDED += ["network.decoder.voxels_per_query=4", "network.decoder.mask_width=16"]
_SUPERPOINT = ["network.backbone.widths=[16,16,16]", "network.decoder.queries=12"]
_VOXEL = [*_UNET, "network.decoder.queries=4", "network.decoder.training_keys=[9999,9999]"]
CASES = {
    "fast": _SEEDED,
    "fast hungarian": [*_SEEDED, "loss.matching=hungarian", "network.prior=released"],
    "indoor": _SEEDED,
    "aerial": [*_SEEDED, 'input.features=["colour","surface","echo","zoom"]'],
    "scannet": [*_SUPERPOINT, "loss.quality_above=0.1"],
    "scannet200": [*_SUPERPOINT, "loss.unscored_is_background=false", "network.prior=released"],
    "s3dis": _VOXEL,
    "stpls3d": [*_VOXEL, "loss.unscored_is_background=false", "network.prior=sigmoid"],
}
PARTLY_LABELLED = "indoor", "aerial"
# Outputs: three classes, a surface, none. Labels: the classes, the surface, a vague one, unscored
# and background. The second dataset does not know the third class, and has the others swapped.
_LABEL_SETS = (
    ["10000", "01000", "00100", "00010", "01101", "11111", "00001"],
    ["01000", "10000", "10000", "00010", "00011", "11111", "00101"],
)
_SURFACE, _VAGUE = 3, 4


def small_model(case, *assignments):
    changes = [*_DECODER, "input.voxel_size=0.1", *CASES[case], *assignments]
    settings, text = load_recipe(case.split()[0], changes), _noise("text", (4, 8))
    network = Network(settings, text, surfaces=int(case in PARTLY_LABELLED))
    for name, value in network.state_dict().items():
        if value.dim() > 1:
            value.copy_(_noise(name, value.shape) / max(value.shape) ** 0.5)
        elif name.endswith("bias"):
            value.copy_(0.1 * _noise(name, value.shape))
    return replace(Model.create(settings, ("a", "b", "c"), text), network=network)


def small_batch(case, settings, size=4):
    """The third scene has no object, and the fourth more than the voxel decoder has queries."""
    batch = []
    for number in range(size):
        scene, labels = small_scene(number, (2, 3, 0, 5)[number % 4]), None
        if case in PARTLY_LABELLED:
            allowed = np.array([list(row) for row in _LABEL_SETS[number % 2]]) == "1"
            labels, (x, y, _) = LabelSets(allowed, 3), scene.cloud.xyz.T
            kinds = np.select([x < 0.4, y < 0.4], [_SURFACE, _VAGUE], BACKGROUND)
            scene = replace(scene, label=np.where(scene.label == BACKGROUND, kinds, scene.label))
        batch.append(scene_sample(scene, settings, np.random.default_rng(number), labels=labels))
    return batch


def small_scene(seed, objects):
    """Balls over a floor, one strip of which is unscored."""
    rng = np.random.default_rng(seed)
    side = 1.2 + 0.25 * objects
    floor = rng.random((int(250 * side**2), 3)) * [side, side, 0.02]
    ways = rng.normal(size=(objects, 200, 3))
    balls = 0.25 * ways / np.linalg.norm(ways, axis=2, keepdims=True)
    balls += rng.uniform(0.3, [side, side, 0.8], (objects, 1, 3))
    xyz = np.concatenate([floor, *balls]).astype(np.float32)
    on_floor = np.where(floor[:, 0] > side - 0.3, UNSCORED, BACKGROUND)
    instance = np.concatenate([on_floor, np.arange(objects).repeat(200)]).astype(np.int32)
    cloud = PointCloud(xyz, rng.integers(256, size=xyz.shape, dtype=np.uint8))
    superpoint = (xyz // 0.4).astype(np.int32) @ np.int32([1, 20, 400])
    label = np.where(instance < 0, instance, instance % 3)
    return Scene(cloud, instance, label, rng.random(len(xyz)) < 0.2, superpoint)


def _noise(name, shape):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    return torch.from_numpy(rng.standard_normal(tuple(shape), np.float32))
