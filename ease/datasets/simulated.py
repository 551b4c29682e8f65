"""Datasets of simulated scans, which the embedded models are trained on."""

import hashlib
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from msgspec.structs import replace

from ease.core.errors import EaseError
from ease.core.types import Scene
from ease.datasets.build import Note, Source, build_dataset
from ease.datasets.info import DatasetInfo
from ease.datasets.jobs import Workers
from ease.datasets.own.fields import NO_FIELDS, LabelFields
from ease.datasets.own.folder import clouds_in
from ease.datasets.single_trees import read_trees
from ease.datasets.store import Dataset
from ease.metrics.scoring import Scoring

DEFAULT_SCENES = 1000
SEED_STRIDE = 1_000_000  # scene i of seed s is simulated from s * SEED_STRIDE + i
_VAL_EVERY, _MOST_VAL = 20, 40

SIMULATED = {
    "sim-indoor": DatasetInfo(name="sim-indoor", classes=(), voxel_size=0.05, recipe="indoor"),
    "sim-aerial": DatasetInfo(
        name="sim-aerial", classes=(), voxel_size=0.5, recipe="aerial", scoring=Scoring(10)
    ),
}


class Shapes(NamedTuple):
    """Files of furniture for rooms, or of labelled trees for landscapes."""

    paths: tuple[Path, ...]
    fields: LabelFields


def prepare_simulated(
    folder: Path,
    scenes: int,
    seed: int,
    workers: Workers,
    source: Path | None = None,
    fields: LabelFields = NO_FIELDS,
) -> Dataset:
    """Simulate the dataset that `folder` is named after. More `scenes` extend an earlier run."""
    if scenes > SEED_STRIDE:
        raise EaseError(f"One seed gives at most {SEED_STRIDE:,} scenes; ask for fewer.")
    blank = SIMULATED[folder.name]
    with workers.progress.task("Loading the simulator"):
        simulator = _simulator(blank.recipe)
    info = replace(blank, classes=simulator.CLASSES, background_kinds=simulator.BACKGROUND_KINDS)
    find = simulator.model_files if blank.recipe == "indoor" else clouds_in
    shapes = Shapes(tuple(find(source)), fields) if source else None
    # Scenes are made again when the simulator changes.
    code = sorted(Path(simulator.__path__[0]).glob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in code)).hexdigest()
    sources = [
        Source(
            name=f"{index:06d}",
            split="val" if index % _VAL_EVERY == 1 and index < _VAL_EVERY * _MOST_VAL else "train",
            read=partial(_simulate, info.recipe, seed * SEED_STRIDE + index, shapes),
            files=shapes.paths if shapes else (),
            options=(seed, digest, shapes and shapes.fields),
        )
        for index in range(scenes)
    ]
    return build_dataset(folder, info, sources, workers)


def _simulator(kind: str) -> ModuleType:
    try:
        simulator = import_module(f"ease.simulate.{kind}")
        if kind == "indoor":
            simulator.load_catalogue()  # so that it is converted once, before the workers start
    except ModuleNotFoundError as error:
        raise EaseError(
            f"Simulating scans needs {error.name}; in the project's folder, "
            'run `pip install ".[sim]"`.'
        ) from None
    return simulator


def _simulate(kind: str, seed: int, shapes: Shapes | None, note: Note) -> Scene:
    simulator = _simulator(kind)
    if shapes is None:
        return simulator.simulate(seed)
    models = simulator.catalogue_with(shapes.paths) if kind == "indoor" else read_trees(*shapes)
    return simulator.simulate(seed, models)
