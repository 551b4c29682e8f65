"""Time `ease predict --classify` on a large simulated LAZ file, beside only reading and writing it.

    python -m benchmarks.large_laz 10 100 --folder /var/tmp/large

Sizes are in millions of points. Allow about 40 bytes of disk for each point. Linux and macOS.
With --smrf, PDAL's ground filter is timed too; it holds the whole cloud in memory.
"""

import argparse
import itertools
import math
import sys
from pathlib import Path

import laspy
import numpy as np
from pyproj import CRS

from benchmarks.timing import run_process
from ease.core.files import atomic_path
from ease.core.types import PointCloud
from ease.simulate.aerial import simulate

PLOT_METRES = 48
DISTINCT_PLOTS = 200
CORNER = np.array([650_000.0, 6_860_000.0, 100.0])

READ_AND_WRITE = """
import laspy, sys
with laspy.open(sys.argv[1]) as source, laspy.open(sys.argv[2], "w", header=source.header) as copy:
    for points in source.chunk_iterator(1_000_000):
        copy.write_points(points)
"""


def is_whole_plot(cloud: PointCloud) -> bool:
    """Tiles of other sizes are sparser or denser than a usual survey."""
    sides = np.ptp(cloud.xyz[:, :2], axis=0)
    return cloud.early_echo is not None and np.allclose(sides, PLOT_METRES, atol=1)


def write_survey(path: Path, count: int, colour: bool) -> None:
    """Simulated plots side by side in a square, each in the order of a scanner's lines."""
    clouds = (simulate(777_000_000 + seed).cloud for seed in itertools.count())
    plots = list(itertools.islice(filter(is_whole_plot, clouds), DISTINCT_PLOTS))
    plots = [plot.take(np.lexsort((plot.xyz[:, 0], plot.xyz[:, 1] // 0.5))) for plot in plots]
    columns = math.ceil(math.sqrt(count / np.mean([len(plot) for plot in plots])))
    header = laspy.LasHeader(version="1.4", point_format=7 if colour else 6)
    header.offsets, header.scales = CORNER, np.full(3, 0.01)
    header.add_crs(CRS.from_epsg(2154))
    random, written, place = np.random.default_rng(0), 0, 0
    with atomic_path(path) as temporary, laspy.open(temporary, "w", header=header) as out:
        while written < count:
            plot = plots[random.integers(len(plots))]
            size = min(len(plot), count - written)
            shift = CORNER + PLOT_METRES * np.array([*divmod(place, columns), 0])
            points = laspy.ScaleAwarePointRecord.zeros(size, header=header)
            points.x, points.y, points.z = (plot.xyz[:size] + shift).T
            points.return_number[:] = 1
            points.number_of_returns[:] = 1 + plot.early_echo[:size].astype(np.uint8)
            points.intensity = random.integers(200, 1200, size)
            points.gps_time = 3e8 + 2e-6 * np.arange(written, written + size)
            if colour:
                points.red, points.green, points.blue = plot.rgb[:size].T * np.uint16(256)
            out.write_points(points)
            written, place = written + size, place + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", type=float, nargs="+")
    parser.add_argument("--folder", type=Path, required=True, help="keeps the inputs for next time")
    parser.add_argument("--model", default="aerial")
    parser.add_argument("--colour", action="store_true", help="point format 7 instead of 6")
    parser.add_argument("--smrf", action="store_true")
    arguments = parser.parse_args()
    out = arguments.folder / "out.laz"
    print("million points | read and write, s | predict, s | ratio | peak memory, GB")
    for millions in arguments.millions:
        path = arguments.folder / f"{millions:g}-million{'-colour' * arguments.colour}.laz"
        if not path.exists():
            write_survey(path, round(millions * 1e6), arguments.colour)
        floor, _ = run_process(sys.executable, "-c", READ_AND_WRITE, path, out)
        seconds, peak = run_process(
            sys.executable,
            "-m",
            "ease_cli",
            "predict",
            path,
            "-o",
            out,
            "--model",
            arguments.model,
            "--classify",
            "--overwrite",
        )
        print(f"{millions:g} | {floor:.1f} | {seconds:.1f} | {seconds / floor:.1f} | {peak:.2f}")
        if arguments.smrf:
            seconds, peak = run_process("pdal", "translate", path, out, "smrf")
            print(f"  PDAL's SMRF | | {seconds:.1f} | {seconds / floor:.1f} | {peak:.2f}")


if __name__ == "__main__":
    main()
