"""Can each of the paper's networks learn two small rooms by heart?

From the repository root: python -m benchmarks.overfit scannet|s3dis [--reduced] [--set KEY=VALUE]
It runs the training step of `ease train` on one fixed batch, without augmentation.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from ease_cli.process import keep_freed_memory
from standins.overfit import NARROW, QUICK, overfit

FULL = {
    "scannet": ["train.steps=200", "train.learning_rate=3e-4", "train.clip=10"],
    "s3dis": ["train.steps=250", "train.learning_rate=1e-3", "train.clip=10", "loss.no_object=0.5"],
}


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
