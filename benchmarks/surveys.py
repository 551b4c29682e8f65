"""Compare `ease predict` on a folder of adjacent tiles with the same points in one file.

    python -m benchmarks.surveys TILES          LAS or LAZ files with one format, scale and offset
    python -m benchmarks.surveys --simulate 400 --millions 2

Times are CPU seconds with one thread, so that they hold on a busy machine. Linux and macOS.
"""

import argparse
import math
import resource
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import laspy
import numpy as np

from benchmarks.invariance import weighted_iou
from benchmarks.large_laz import write_survey
from benchmarks.timing import run_process
from ease.io.folders import clouds_in


def simulate_tiles(folder: Path, files: int, points: int) -> None:
    """A square grid of tiles, whose borders cross the simulated plots."""
    folder.mkdir()
    write_survey(whole := folder / "whole.las", points, colour=False)
    data, side = laspy.read(whole), math.isqrt(files)
    whole.unlink()
    x, y = ((v - v.min()).astype(int) * side // (np.ptp(v) + 1) for v in (data.X, data.Y))
    for tile in np.unique(tiles := x * side + y):
        data[tiles == tile].write(folder / f"{tile:05}.laz")


def merge(paths: list[Path], out: Path) -> None:
    with laspy.open(paths[0]) as first, laspy.open(out, "w", header=first.header) as merged:
        for path in paths:
            merged.write_points(laspy.read(path).points)


def predict(source: Path, out: Path, *options: str) -> tuple[float, float]:
    """CPU seconds and peak gigabytes."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = sys.executable, "-m", "ease_cli", "predict", source, "-o", out, *options
    _, peak = run_process(*command, OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peak


def compare(tiles: Path, folder: Path, model: str) -> None:
    paths = clouds_in(tiles)
    merge(paths, folder / "merged.laz")
    predict(paths[0], folder / "warm.laz", "--model", model)  # compiles the kernels
    one = predict(folder / "merged.laz", folder / "one.laz", "--model", model)
    many = predict(tiles, folder / "many", "--model", model)
    merged = np.array(laspy.read(folder / "one.laz")["instance"])
    joined = np.concatenate([laspy.read(folder / "many" / path.name)["instance"] for path in paths])
    print(f"{len(merged):,} points | objects | CPU, s | peak memory, GB")
    for name, ids, (seconds, peak) in (
        ("one file", merged, one),
        (f"{len(paths)} files", joined, many),
    ):
        print(f"{name} | {len(np.unique(ids[ids >= 0]))} | {seconds:.1f} | {peak:.2f}")
    print(f"{many[0] / one[0]:.2f}x the time; size-weighted IoU {weighted_iou(merged, joined):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("tiles", type=Path, nargs="?")
    source.add_argument("--simulate", type=int, metavar="FILES")
    parser.add_argument("--millions", type=float, default=2, help="of simulated points")
    parser.add_argument("--model", default="aerial")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        tiles = arguments.tiles or Path(folder, "tiles")
        if arguments.simulate:
            simulate_tiles(tiles, arguments.simulate, round(arguments.millions * 1e6))
        compare(tiles, Path(folder), arguments.model)


if __name__ == "__main__":
    main()
