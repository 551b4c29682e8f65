"""Scenes whose colours dictate what a stand-in network says, so that every figure is known."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ease.core.progress import SILENT
from ease.core.types import PointCloud, Scene
from ease.datasets.build import Source, build_dataset
from ease.datasets.info import DatasetInfo
from ease.datasets.jobs import Workers
from ease.model.file import Model, save_model
from ease.model.outputs import NetworkOutput, Prediction
from ease.recipes import load_recipe
from standins.raw_downloads import patch

NARROW = ["network.backbone.down=[[16,1],[16,1]]", "network.backbone.up=[[16,1],[16,1]]"]
MISSED = 255


class Thing(NamedTuple):
    label: int
    taken_for: int  # an index into the model's classes, or MISSED


def slabs(things, colour=True, notes=None):
    """A row of slabs over a floor. Red numbers the slab, and green is what to take it for."""
    x, y, z = np.eye(3)
    parts = [patch(0 * x, (len(things) + 1) * x, y, 0.1)]
    parts += [patch((i + 0.7) * x + 0.2 * z, 0.6 * x, 0.6 * y, 0.05) for i in range(len(things))]
    xyz = np.concatenate([part.reshape(-1, 3) for part in parts], dtype=np.float32)
    sizes = [part.size // 3 for part in parts]
    instance = np.repeat(np.arange(-1, len(things), dtype=np.int32), sizes)
    label, taken_for = np.array([*things, (-1, MISSED)], np.int32)[instance].T
    rgb = np.column_stack([instance + 1, taken_for, 0 * instance]).astype(np.uint8)
    return Scene(PointCloud(xyz, rgb if colour else None), instance, label.copy())


def write_dataset(classes, scenes, folds=None, colour=True, name="slabs", **info):
    """`scenes` maps each name to its things. The dataset goes to data/ in the current folder."""
    sources = [
        Source(scene, "train" if fold else "val", partial(slabs, things, colour), fold=fold)
        for (scene, things), fold in zip(scenes.items(), folds or [None] * len(scenes), strict=True)
    ]
    described = DatasetInfo(name=name, classes=classes, voxel_size=0.05, recipe="fast", **info)
    return build_dataset(Path("data", name), described, sources, Workers(1, SILENT))


def write_model(path, classes, *assignments, recipe="fast"):
    torch.manual_seed(0)
    settings = load_recipe(recipe, [*(NARROW if recipe != "scannet" else ()), *assignments])
    save_model(Model.create(settings, classes, torch.randn(len(classes) + 1, 8)), Path(path))


def obedient_forward(network, batch, mixed=False):
    """Two queries for each slab that is not missed, and one that finds nothing."""
    number, taken_for = (batch[0].features[:, :2] * 63.75 + 127.5).round().long().T
    found = number[taken_for != MISSED].unique().repeat_interleave(2)
    masks = torch.cat([number == found[:, None], torch.zeros(1, len(number), dtype=torch.bool)])
    said = torch.tensor([*(taken_for[number == each][0] for each in found), -1])
    logits = 500 * torch.eye(len(network.decoder.prior.text))[said]
    logits[1:-1:2, -1] = 1000  # the second of each pair claims no object
    edges = None if network.edge_head is None else torch.where(number <= 1, 9.0, -9.0)
    features = logits.clamp(max=30) + torch.randn(logits.shape)
    return [NetworkOutput([Prediction(logits, 60.0 * masks - 30)], features, edges)]
