"""Time every command and the Python API beside a peer or a floor, and print a Markdown table.

    python -m benchmarks.speed               # everything
    python -m benchmarks.speed unet edges    # some groups

Needs the dev extra and an otherwise idle machine. Linux and macOS.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

from benchmarks.timing import Row
from ease_cli.process import keep_freed_memory

GROUPS = dict.fromkeys(("unet", "res16", "api", "training", "edges", "peak"), "library")
GROUPS |= dict.fromkeys(("small", "first", "large"), "commands")


def run_group(group: str) -> list[Row]:
    keep_freed_memory()  # as the commands do; it helps the peers as much
    return list(getattr(import_module(f"benchmarks.{GROUPS[group]}"), group)())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=", ".join(GROUPS))
    groups = parser.parse_args().groups or GROUPS
    print("| Work | Seconds | Peak GB | Beside | Seconds | Ratio |")
    print("| --- | ---: | ---: | --- | ---: | ---: |")
    for group in groups:
        # A process for each group, so that its peak memory is its own.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            for row in process.submit(run_group, group).result():
                print(row, flush=True)


if __name__ == "__main__":
    main()
