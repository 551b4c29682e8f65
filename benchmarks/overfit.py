"""Can each of the paper's networks learn two small rooms by heart?

From the repository root: python -m benchmarks.overfit scannet|s3dis [--reduced] [--set KEY=VALUE]
It runs the training step of `ease train` on one fixed batch, without augmentation.
"""

import argparse
import time
from collections.abc import Sequence
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from ease.data.sample import scene_sample
from ease.datasets.benchmarks.catalogue import BENCHMARKS, prepare_benchmark
from ease.datasets.jobs import Workers
from ease.devices import ALONE
from ease.evaluate import score_scenes
from ease.metrics.summary import Summary
from ease.progress import SILENT
from ease.training.checkpoint import Checkpoint, RunState
from ease.training.loop import Trainer
from ease.training.start import starting_model
from ease_cli.process import keep_freed_memory
from tests import raw_downloads

FULL = {
    "scannet": ["train.steps=200", "train.learning_rate=3e-4", "train.clip=10"],
    "s3dis": ["train.steps=250", "train.learning_rate=1e-3", "train.clip=10", "loss.no_object=0.5"],
}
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
    model = starting_model(dataset, fold, None, assignments, None, SILENT)
    rng = np.random.default_rng(0)
    batch = [scene_sample(dataset.load(scene), model.settings, rng) for scene in scenes]
    state = RunState(model.settings.train.steps, None)
    trainer = Trainer(Checkpoint(model, {}, state), torch.device("cpu"), ALONE)
    while state.fraction() < 1:
        trainer.step(repeat(batch))
    model.network.eval()
    return score_scenes(model, dataset, scenes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=NARROW)
    parser.add_argument("--reduced", action="store_true", help="the narrow network that CI trains")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    assignments = [*NARROW[options.network], *QUICK] if options.reduced else FULL[options.network]
    keep_freed_memory()
    started = time.process_time()
    with TemporaryDirectory() as folder:
        mean = overfit(options.network, [*assignments, *options.set], Path(folder)).mean
    seconds = time.process_time() - started
    print(
        f"{options.network}: AP50 {mean.ap50:.1f}, AP {mean.ap:.1f} after {seconds:.0f} CPU seconds"
    )


if __name__ == "__main__":
    main()
