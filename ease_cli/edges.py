"""ease edges"""

from pathlib import Path
from typing import Annotated

import typer

from ease.core.errors import EaseError
from ease_cli import label_options as labels
from ease_cli import options
from ease_cli.console import TerminalProgress, results
from ease_cli.startup import quick_imports

EXAMPLE = "Example: ease edges room.ply -o edges.ply --instance-field object"


def edges(
    cloud: Annotated[Path | None, typer.Argument(help="A point cloud or mesh.")] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="A copy with an edge field, or a .png of several rules."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Predict edges with a model file, indoor or aerial.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="Recompute the edge labels of this prepared dataset.")
    ] = None,
    k: Annotated[int, typer.Option("--k", min=1, max=1000, help="Neighbours to look at.")] = 20,
    tau: Annotated[int, typer.Option(min=0, help="More than this many must differ.")] = 5,
    instance_field: labels.InstanceField = None,
    class_field: labels.ClassField = None,
    background: labels.Background = None,
    unscored: labels.Unscored = None,
    ids_per_class: labels.IdsPerClass = False,
    overwrite: options.Overwrite = False,
    up: options.Up = "auto",
    units: options.Units = None,
    device: options.Device = "auto",
    data: options.Data = options.DEFAULT_DATA,
    workers: options.WorkerCount = None,
) -> None:
    """Mark the points where objects meet, from labels or as a model predicts them."""
    with quick_imports():
        from ease.geometry.edges import EdgeRule

    rule, progress = EdgeRule(k, tau), TerminalProgress()
    if dataset and not (cloud or out or model or instance_field):
        from ease.datasets.build import set_edge_rule
        from ease.datasets.jobs import Workers
        from ease.datasets.store import Dataset

        info = set_edge_rule(Dataset.open(data, dataset), rule, Workers(workers, progress)).info
        results.print(f"The {len(info.scenes)} scenes of {dataset} have k = {k} and tau = {tau}.")
        return
    if dataset or not cloud or not out or bool(model) == bool(instance_field):
        raise EaseError(
            "Give CLOUD -o OUT with either --instance-field or --model, or only --dataset NAME."
        )
    from ease.predict.edge_maps.output import claim_edge_map

    with claim_edge_map(cloud, out, overwrite, progress):
        if model:
            with quick_imports():
                from ease.model.file import load_model
                from ease.predict.edge_maps.predicted import write_predicted_edges

            edge = write_predicted_edges(cloud, out, load_model(model, device), up, units, progress)
        else:
            from ease.predict.edge_maps.pseudo import write_pseudo_edges

            fields = labels.label_fields(
                instance_field, class_field, background, unscored, ids_per_class
            )
            edge = write_pseudo_edges(cloud, out, fields, rule, up, units, progress)
    results.print(f"{out}: {(edge > 0.5).sum():,} of {len(edge):,} points are edges.")
