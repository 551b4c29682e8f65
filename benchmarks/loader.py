"""CPU time that the loader spends on one training scene of each recipe, as a Markdown table.

python -m benchmarks.loader [RECIPE...]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.rooms import dense_room
from ease.core.progress import SILENT
from ease.core.types import Scene
from ease.datasets.build import Source, build_dataset
from ease.datasets.info import DatasetInfo
from ease.datasets.jobs import Workers
from ease.geometry.superpoints import with_superpoints
from ease.model.file import ModelHeader
from ease.recipes import load_recipe
from ease.training.loader import MOST_WORKERS, Batches, use_one_thread
from ease.training.mixture import Mixture

DRAWS = 12
TOWN_SCALE = 0.333 / 0.02  # STPLS3D's voxels over a room's


def scannet_room() -> Scene:
    scene = dense_room(150_000)
    cloud, superpoint = with_superpoints(scene.cloud)
    return replace(scene, cloud=cloud, superpoint=superpoint)


def town() -> Scene:
    """A room at the scale of a town: only the numbers of points and voxels matter here."""
    scene = dense_room(400_000)
    return replace(scene, cloud=scene.cloud.transformed(TOWN_SCALE * np.eye(3)))


def sparse_town() -> Scene:
    scene = town()
    return scene.take(np.arange(0, len(scene.cloud), 8))


SCENES = {
    "fast": partial(dense_room, 150_000),
    "indoor": partial(dense_room, 150_000),
    "aerial": sparse_town,
    "scannet": scannet_room,
    "s3dis": partial(dense_room, 250_000, points_per_voxel=4),
    "stpls3d": town,
}


def measure(recipe: str, folder: Path) -> str:
    scene, settings = SCENES[recipe](), load_recipe(recipe, ["train.batch=1"])
    classes = tuple(map(str, range(scene.label.max() + 1)))
    info = DatasetInfo(name=recipe, classes=classes, voxel_size=0.02, recipe=recipe)
    sources = [Source("scene", "train", lambda note: scene)]
    dataset = build_dataset(folder / recipe, info, sources, Workers(1, SILENT))
    batches = Batches(
        Mixture.of(dataset), None, ModelHeader(class_names=classes, settings=settings)
    )
    voxels = np.mean([len(batches[number][0].coords) for number in range(DRAWS)])  # and compiles
    started = time.process_time()
    for number in range(DRAWS):
        batches[number]
    seconds = (time.process_time() - started) / DRAWS
    figures = len(scene.cloud), voxels, 1000 * seconds, MOST_WORKERS / seconds
    return f"| `{recipe}` |" + "".join(f" {figure:,.0f} |" for figure in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("recipes", nargs="*", help=", ".join(SCENES))
    recipes = parser.parse_args().recipes or SCENES
    use_one_thread(0)
    print(
        f"| Recipe | Points stored | Voxels drawn | ms | Scenes a second, {MOST_WORKERS} workers |"
    )
    print("| --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for recipe in recipes:
            print(measure(recipe, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
