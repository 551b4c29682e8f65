"""Prepare a dataset of whichever kind its name says."""

from collections.abc import Sequence
from pathlib import Path

from ease.core.errors import EaseError
from ease.datasets.benchmarks.catalogue import BENCHMARKS, prepare_benchmark
from ease.datasets.jobs import Workers
from ease.datasets.own.classified import prepare_classified
from ease.datasets.own.fields import NO_FIELDS, LabelFields
from ease.datasets.own.prepare import prepare_own
from ease.datasets.simulated import DEFAULT_SCENES, SIMULATED, prepare_simulated
from ease.datasets.store import Dataset, dataset_folder


def prepare_dataset(
    data: Path,
    name: str,
    workers: Workers,
    source: Path | None = None,
    fields: LabelFields = NO_FIELDS,
    up: str = "auto",
    units: str | None = None,
    scenes: int | None = None,
    seed: int | None = None,
    class_names: Sequence[str] = (),
) -> Dataset:
    folder = dataset_folder(data, name)
    known = [*BENCHMARKS, *SIMULATED]
    if class_names and (name in known or not (fields.instance and fields.classes)):
        raise EaseError("--classes-of needs your own files, --instance-field and --class-field.")
    plants_trees = name == "sim-aerial" and source and fields.instance
    if name in known and ((fields != NO_FIELDS and not plants_trees) or up != "auto" or units):
        raise EaseError(f"{name} has its own labels and frame; give your own files another name.")
    if name in SIMULATED:
        if source and name == "sim-aerial" and not plants_trees:
            raise EaseError("To plant the trees in --source, name their --instance-field.")
        scenes = scenes or DEFAULT_SCENES
        return prepare_simulated(folder, scenes, seed or 0, workers, source, fields)
    if scenes is not None or seed is not None:
        raise EaseError(f"--scenes and --seed are for {' and '.join(SIMULATED)}; leave them out.")
    if name in BENCHMARKS:
        return prepare_benchmark(folder, BENCHMARKS[name], source, workers)
    source = source or data / "raw" / name
    if fields.classes and not fields.instance:
        if fields != LabelFields("", fields.classes):
            raise EaseError("--background, --unscored and --ids-per-class need --instance-field.")
        return prepare_classified(folder, source, fields.classes, up, units, workers)
    if not fields.instance:
        raise EaseError(
            f"{name} is not one of {', '.join(known)}; for your own files, "
            "give --source DIR and --instance-field FIELD, or --class-field classification."
        )
    return prepare_own(folder, source, fields, up, units, workers, class_names)
