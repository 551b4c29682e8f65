"""Score `ease predict --classify` against a survey's own ASPRS classes.

    python -m benchmarks.lidar_classes FOLDER [--model MODEL] [--smrf]

Each LAZ file in the folder is classified again with its classes wiped. With --smrf, PDAL's ground
filter takes our place. docs/models.md says which points each figure counts.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import laspy
import numpy as np
from scipy.spatial import KDTree

from ease.core import asprs

ARTEFACTS = range(64, 68)  # IGN's own codes
AHN_STRUCTURE = 26
IGNORED = (asprs.NEVER_CLASSIFIED, asprs.OVERLAP, *asprs.NOISE, *ARTEFACTS)
NEITHER_GROUND_NOR_NOT = (asprs.WATER, asprs.BRIDGE, AHN_STRUCTURE)
CLEAR_OF_GROUND, TALL = 0.5, 2.0  # metres


def classified_again(path: Path, model: str, smrf: bool) -> np.ndarray:
    with TemporaryDirectory() as folder:
        bare, out = Path(folder, "bare.laz"), Path(folder, "out.laz")
        las = laspy.read(path)
        las.classification[:] = asprs.UNCLASSIFIED
        if smrf:  # it refuses a file in which only some points have echo counts
            for name in "return_number", "number_of_returns":
                las[name] = np.maximum(las[name], 1)
        las.write(bare)
        ours = sys.executable, "-m", "ease_cli", "predict", bare, "-o", out, "--classify"
        command = ["pdal", "translate", bare, out, "smrf"] if smrf else [*ours, "--model", model]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return np.array(laspy.read(out).classification)


def fractions(las: laspy.LasData, found: np.ndarray) -> dict[str, tuple[int, int]]:
    """Each figure of one file, as its part and its whole."""
    truth, xyz = np.array(las.classification), las.xyz
    is_ground = truth == asprs.GROUND
    under = xyz[is_ground][KDTree(xyz[is_ground, :2]).query(xyz[:, :2])[1]]
    height, counted = xyz[:, 2] - under[:, 2], ~np.isin(truth, IGNORED)

    def iou(codes: tuple[int, ...], among: np.ndarray) -> tuple[int, int]:
        true, ours = np.isin(truth, codes) & among, np.isin(found, codes) & among
        return np.count_nonzero(true & ours), np.count_nonzero(true | ours)

    plain = ~np.isin(truth, NEITHER_GROUND_NOR_NOT) & (is_ground | (height > CLEAR_OF_GROUND))
    tall = (height > TALL) & (truth != asprs.UNCLASSIFIED) & (asprs.HIGH_VEGETATION in truth)
    return {
        "ground": iou((asprs.GROUND,), counted & plain),
        "building": iou((asprs.BUILDING,), counted),
        "vegetation": iou(asprs.VEGETATION, counted & tall),
        "ground as building": (np.sum(found[is_ground] == asprs.BUILDING), is_ground.sum()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="aerial")
    parser.add_argument("--smrf", action="store_true")
    options = parser.parse_args()
    percent, buildings = defaultdict(list), np.zeros(2)
    for path in sorted(options.folder.glob("*.laz")):
        counts = fractions(laspy.read(path), classified_again(path, options.model, options.smrf))
        buildings += counts["building"]
        own = {name: 100 * part / whole for name, (part, whole) in counts.items() if whole}
        print(path.stem, *(f"| {name} {value:.1f}" for name, value in own.items()))
        for name, value in own.items():
            percent[name].append(value)
    print(f"Ground IoU, mean of files: {np.mean(percent['ground']):.1f}")
    print(f"Building IoU, pooled: {100 * buildings[0] / max(buildings[1], 1):.1f}")
    print(f"Vegetation IoU, mean of files: {np.mean(percent['vegetation']):.1f}")
    print(f"Ground called building, worst file: {max(percent['ground as building']):.1f}%")


if __name__ == "__main__":
    main()
