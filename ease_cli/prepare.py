"""ease prepare"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from ease_cli import label_options as labels
from ease_cli.console import TerminalProgress, results
from ease_cli.options import DEFAULT_DATA, Data, Units, Up, WorkerCount
from ease_cli.startup import quick_imports

if TYPE_CHECKING:
    from ease.datasets.store import Dataset

EXAMPLE = "Example: ease prepare plots --source scans --instance-field treeID --background 0"

_SIMULATED = "Simulated scans"


def prepare(
    name: Annotated[
        str,
        typer.Argument(
            help="scannet, scannet200, s3dis, stpls3d, sim-indoor, sim-aerial, "
            "or any other name for your own files."
        ),
    ],
    source: Annotated[
        Path | None, typer.Option(help="The download, or your files. By default DATA/raw/NAME.")
    ] = None,
    data: Data = DEFAULT_DATA,
    workers: WorkerCount = None,
    up: Up = "auto",
    units: Units = None,
    instance_field: labels.InstanceField = None,
    class_field: labels.ClassField = None,
    background: labels.Background = None,
    unscored: labels.Unscored = None,
    ids_per_class: labels.IdsPerClass = False,
    classes_of: labels.ClassesOf = None,
    scenes: Annotated[
        int | None,
        typer.Option(min=1, help="How many; 1000 by default.", rich_help_panel=_SIMULATED),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, help="Which ones; 0 by default.", rich_help_panel=_SIMULATED),
    ] = None,
) -> None:
    """Turn a benchmark, simulated scans or your own labelled files into training data."""
    with quick_imports():
        from ease.datasets.jobs import Workers
        from ease.datasets.prepare import prepare_dataset

    fields = labels.label_fields(instance_field, class_field, background, unscored, ids_per_class)
    pool = Workers(workers, TerminalProgress())
    names = labels.model_classes(classes_of)
    _show(prepare_dataset(data, name, pool, source, fields, up, units, scenes, seed, names))


def _show(dataset: "Dataset") -> None:
    from ease.datasets.own.classified import count_points

    info = dataset.info
    by_split = {
        split: scenes
        for split in ("train", "val", "test")
        if (scenes := [scene for scene in info.scenes if scene.split == split])
    }
    table = Table("", box=None, pad_edge=False)
    for split in by_split:
        table.add_column("all areas" if info.folds else split, justify="right")

    def add_row(label: str, counts: list[int]) -> None:
        table.add_row(label, *(f"{count:,}" for count in counts))

    splits = by_split.values()
    add_row("scenes", [len(split) for split in splits])
    add_row("points", [sum(scene.points for scene in split) for split in splits])
    if info.vague_labels:
        points = [count_points(dataset, split) for split in splits]
        for name in points[0]:
            add_row(f"  {name}", [counts[name] for counts in points])
    add_row("objects", [sum(scene.instances for scene in split) for split in splits])
    for index, name in enumerate(info.classes):
        counts = [sum(scene.class_instances[index] for scene in split) for split in splits]
        if any(counts) or not info.vague_labels:
            add_row(f"  {name}", counts)
    results.print(table)
    if info.background_kinds:
        results.print(f"Background: {', '.join(info.background_kinds)}")
    coloured = sum(scene.has_colour for scene in info.scenes)
    results.print(f"Colour: in {coloured} of {len(info.scenes)} scenes")
    results.print(
        "Up axis: " + ("Z" if info.upright else "none found (if there is one, pass --up)")
    )
    results.print(f"Voxel size: {info.voxel_size:.3g} m")
    fold = f" --fold {5 if 5 in info.folds else info.folds[0]}" if info.folds else ""
    start = " --init aerial" if info.vague_labels else ""  # such labels outline no trees
    results.print(
        f"Prepared in {dataset.folder}. Next: ease train --dataset {info.name}{fold}{start}"
    )
