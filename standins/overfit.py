"""Narrow versions of the paper's networks, trained on two made-up rooms."""

from collections.abc import Sequence
from itertools import repeat
from pathlib import Path

import numpy as np
import torch

from ease.core.devices import ALONE
from ease.core.progress import SILENT
from ease.datasets.benchmarks.catalogue import BENCHMARKS, prepare_benchmark
from ease.datasets.jobs import Workers
from ease.evaluation.scoring import score_scenes
from ease.metrics.summary import Summary
from ease.model.sample import scene_sample
from ease.training.checkpoint import Checkpoint, RunState
from ease.training.mixture import Mixture
from ease.training.start import starting_model
from ease.training.trainer import Trainer
from standins import raw_downloads

_NARROW = ["network.decoder.width=32", "network.decoder.heads=2", "network.decoder.hidden=64"]
NARROW = {
    "scannet": [
        *_NARROW,
        "network.backbone.widths=[16, 16, 32]",
        "network.backbone.blocks=1",
        "network.decoder.layers=2",
        "network.decoder.queries=32",
    ],
    "s3dis": [
        *_NARROW,
        "network.backbone.stem_width=16",
        "network.backbone.down=[[16, 1], [32, 1]]",
        "network.backbone.up=[[16, 1], [16, 1]]",
        "network.decoder.layers=2",
        "network.decoder.queries=24",
        "network.decoder.training_keys=[100, 200]",
    ],
}
QUICK = [
    *["train.steps=250", "train.learning_rate=2e-3", "train.clip=10", "input.voxel_size=0.07"],
    "loss.no_object=0.5",  # there are far fewer idle queries than the recipes' 0.1 was meant for
]


def overfit(name: str, assignments: Sequence[str], folder: Path) -> Summary:
    """Train on two rooms, and score the same two."""
    raw, fold = folder / "raw" / name, 5 if name == "s3dis" else None
    if name == "s3dis":
        raw_downloads.write_s3dis(raw, areas=(1, 2, 5))
    else:
        raw_downloads.write_scannet(raw, scans=("scene0000_00", "scene0001_00"))
    dataset = prepare_benchmark(folder / name, BENCHMARKS[name], raw, Workers(1, SILENT))
    scenes = dataset.scenes("train", fold)
    model = starting_model(Mixture.of(dataset), fold, None, assignments, None, SILENT)
    rng = np.random.default_rng(0)
    batch = [scene_sample(dataset.load(scene), model.settings, rng) for scene in scenes]
    state = RunState(model.settings.train.steps, None)
    trainer = Trainer(Checkpoint(model, {}, state), torch.device("cpu"), ALONE)
    while state.fraction() < 1:
        trainer.step(repeat(batch))
    model.network.eval()
    return score_scenes(model, dataset, scenes)
