"""Check that neither tiling nor the way a file was saved changes which objects are found.

    python -m benchmarks.invariance tiling aerial --model aerial
    python -m benchmarks.invariance saving room1.ply room2.ply --model indoor
    python -m benchmarks.invariance up room1.ply tile.laz

`tiling` scores simulated scenes, each seen whole and then in tiles. `saving` compares the objects
in each Z-up file with those in altered copies of it, by size-weighted IoU. `up` prints the up
axis that each file's shape gives, and counts how often it is found again once the file is turned.
"""

import argparse
from collections import Counter
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.spatial.transform import Rotation

from ease.core.types import PointCloud, Segmentation
from ease.geometry.frame import TURNS, parse_up
from ease.geometry.gravity import guess_up
from ease.geometry.summary import summarise_cloud
from ease.geometry.voxels import voxelise
from ease.io import open_cloud, read_cloud, write_cloud
from ease.metrics.overlaps import find_overlaps
from ease.metrics.scoring import Scoring
from ease.metrics.summary import summarise
from ease.predict.files.batch import FileResult, predict_files
from ease.predict.files.options import Options
from ease.predict.segmenter import Segmenter
from ease.predict.tiling.in_memory import segment_cloud

UNSEEN_SEEDS = 888_000_000
RIGHT_DEGREES = 4
LEAST_POINTS = {"indoor": 100, "aerial": 10}


def tiling(kind: str, model: str, count: int, share: float) -> None:
    simulator = import_module(f"ease.simulate.{kind}")
    segmenter = Segmenter.load(model, assignments=["inference.views=1"])  # as for a large cloud
    scoring = Scoring(min_points=LEAST_POINTS[kind])
    overlaps, calls = {"whole": [], "tiled": []}, []

    def counted(window: PointCloud) -> Segmentation:
        calls.append(len(window))
        return whole.segment(window)

    for seed in range(UNSEEN_SEEDS, UNSEEN_SEEDS + count):
        scene = simulator.simulate(seed)
        # From the lowest corner, so that both see the same voxels.
        cloud = replace(scene.cloud, xyz=scene.cloud.xyz - scene.cloud.xyz.min(axis=0))
        whole = segmenter.windows(summarise_cloud(cloud.xyz))
        budget = int(share * len(voxelise(cloud.xyz, whole.voxel_size)))
        tiled = segment_cloud(cloud, replace(whole, segment=counted, tile_voxels=budget))
        for name, found in ("whole", whole.segment(cloud)), ("tiled", tiled):
            overlaps[name].append(find_overlaps(scene, found.as_instances(), scoring))
    print(f"{count} scenes, {len(calls) / count:.1f} tiles each")
    for name, scenes in overlaps.items():
        summary = summarise(scenes, simulator.CLASSES, scoring)
        print(f"{name}: AP50 {summary.mean.ap50:.1f}, any class {summary.any_class.ap50:.1f}")


def weighted_iou(reference: np.ndarray, other: np.ndarray) -> float:
    """Each reference object's best IoU with one of the other's, weighted by its points."""
    shared = np.zeros((reference.max() + 2, other.max() + 2))
    np.add.at(shared, (reference + 1, other + 1), 1)
    sizes = shared.sum(axis=1)
    iou = (shared / (sizes[:, None] + shared.sum(axis=0) - shared).clip(1))[1:, 1:]
    return np.average(iou.max(axis=1, initial=0), weights=sizes[1:]) if len(iou) else np.nan


def altered(cloud: PointCloud, rng: np.random.Generator) -> dict[str, PointCloud]:
    cloud = PointCloud((cloud.xyz + cloud.origin).astype(np.float32), cloud.rgb)
    stray = cloud.take(np.append(np.arange(len(cloud)), 0))
    stray.xyz[-1] -= [800, 600, 50]
    on_map = replace(cloud, origin=np.array([512_345.678, 5_432_109.876, 321.5]))
    return {
        "plain.ply": cloud,
        "y-up.ply": replace(cloud, xyz=cloud.xyz @ TURNS["y"].astype(np.float32)),
        "yawed.ply": cloud.transformed(Rotation.from_euler("z", rng.uniform(0, 7)).as_matrix()),
        "tumbled.ply": cloud.transformed(Rotation.random(None, rng).as_matrix()),
        "map.ply": on_map,
        "map.laz": on_map,
        "stray.ply": stray,
    }


def saving(paths: list[Path], model: str) -> None:
    results: dict[str, list[float]] = {}
    for seed, path in enumerate(paths):
        cloud = read_cloud(path, up="z")
        copies = altered(cloud, np.random.default_rng(seed))
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            for name, copy in copies.items():
                write_cloud(folder / name, copy)
            for outcome in predict_files([folder], folder, Options(model)):
                if not isinstance(outcome, FileResult):
                    raise outcome
            found = {n: open_cloud(folder / n).read_fields("instance")["instance"] for n in copies}
        reference = found.pop("plain.ply")
        for name, instance in found.items():
            results.setdefault(name, []).append(weighted_iou(reference, instance[: len(cloud)]))
    for name, values in results.items():
        print(f"{name}: mean IoU {np.mean(values):.3f}, lowest {np.min(values):.3f}")


def up_axes(paths: list[Path], tumbles: int) -> None:
    rng, tallies = np.random.default_rng(0), dict[str, Counter[str]]()
    for path in paths:
        summary = summarise_cloud(read_cloud(path, up="z").xyz.astype(np.float64))
        as_saved = guess_up(summary)
        print(f"{path.name}: {as_saved}")
        tumbled = [("tumbled", Rotation.random(None, rng).as_matrix()) for _ in range(tumbles)]
        for name, turn in *TURNS.items(), *tumbled:
            found = guess_up(summary.transformed(turn.T))
            right = found and _within(found, parse_up(as_saved or "z") @ turn)
            outcome = "right" if right else "refused" if found is None else "wrong"
            tallies.setdefault(name, Counter())[outcome] += 1
    for name, tally in tallies.items():
        print(f"{name}: {dict(tally)}")


def _within(up: str, truth: np.ndarray) -> bool:
    return bool(parse_up(up) @ truth > np.cos(np.radians(RIGHT_DEGREES)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    checks = parser.add_subparsers(dest="check", required=True)
    tiles, saves = checks.add_parser("tiling"), checks.add_parser("saving")
    tiles.add_argument("kind", choices=LEAST_POINTS)
    tiles.add_argument("--scenes", type=int, default=40)
    tiles.add_argument("--share", type=float, default=0.6, help="of a scene's voxels in a window")
    saves.add_argument("files", type=Path, nargs="+")
    ups = checks.add_parser("up")
    ups.add_argument("files", type=Path, nargs="+")
    ups.add_argument("--tumbles", type=int, default=6, help="random turns of each file")
    for check in tiles, saves:
        check.add_argument("--model", required=True)
    arguments = parser.parse_args()
    if arguments.check == "tiling":
        tiling(arguments.kind, arguments.model, arguments.scenes, arguments.share)
    elif arguments.check == "up":
        up_axes(arguments.files, arguments.tumbles)
    else:
        saving(arguments.files, arguments.model)


if __name__ == "__main__":
    main()
