"""The paper's ablation at small scale: with and without the semantic prior and the edge head.

The row `sigmoid` has both, with the paper's fusion in place of the recipes' residual one.

    ease prepare sim-indoor --scenes 2500
    python -m benchmarks.ablation [--steps 400] [--seeds 2] [--data data]

Finished runs in runs/ablation are reused.
"""

import argparse
from pathlib import Path

from ease.datasets.store import Dataset
from ease.evaluation.scoring import evaluate
from ease.training.mixture import Mixture
from ease.training.request import Request
from ease.training.run import train
from ease_cli.process import keep_freed_memory

VARIANTS = {
    "neither": ["network.prior=off", "network.edge_head=false"],
    "prior": ["network.edge_head=false"],
    "edges": ["network.prior=off"],
    "both": [],
    "sigmoid": ["network.prior=sigmoid"],
}
SMALL = ["augment.max_voxels=10000", "train.validations=0"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--data", type=Path, default=Path("data"))
    options = parser.parse_args()
    keep_freed_memory()
    dataset = Dataset.open(options.data, "sim-indoor")
    for seed in range(options.seeds):
        for name, changes in VARIANTS.items():
            request = Request(
                assignments=[*SMALL, *changes, f"train.seed={seed}"],
                out=Path("runs", "ablation", f"{name}-{seed}"),
                max_steps=options.steps,
                resume=True,
            )
            scores = evaluate(dataset, model=str(train(Mixture.of(dataset), request)[0]))
            mean, any_class = scores.mean, scores.any_class
            print(
                f"{name}, seed {seed}: mean AP {mean.ap:.1f}, AP50 {mean.ap50:.1f}; "
                f"any-class AP {any_class.ap:.1f}, AP50 {any_class.ap50:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
