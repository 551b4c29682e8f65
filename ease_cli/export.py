"""ease export"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ease.core.errors import EaseError
from ease_cli.console import TerminalProgress, results
from ease_cli.options import DEFAULT_DATA, Data, Device, Overwrite
from ease_cli.startup import quick_imports

EXAMPLE = "Example: ease export out.laz -o trees.gpkg --class tree --min-score 0.5"


class Colour(StrEnum):
    INSTANCE = "instance"
    CLASS = "class"
    PHOTO = "photo"
    EDGE = "edge"


def export(
    out: Annotated[
        Path,
        typer.Option(
            "--out",
            "-o",
            help=".html (3D page), .png (picture), .gpkg or .geojson (map layer), .csv or .json "
            "(table), .ply, .las or .laz (painted copy), .glb (a mesh's objects), "
            "or a folder (one cloud per object).",
        ),
    ],
    segmented: Annotated[
        list[Path] | None,
        typer.Argument(help="Files from `ease predict` or `ease edges`, or folders of them."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME", help="Keep only this class. May be repeated."),
    ] = None,
    min_score: Annotated[
        float, typer.Option(min=0, max=1, help="Keep only objects with at least this score.")
    ] = 0,
    instances: Annotated[
        list[int] | None,
        typer.Option(
            "--instance",
            metavar="N",
            help="Keep only this object; a cloud is cut down to it. May be repeated.",
        ),
    ] = None,
    treetops: Annotated[
        bool, typer.Option("--treetops", help="For map layers: a point at the top of each tree.")
    ] = False,
    colour: Annotated[
        Colour | None,
        typer.Option("--colour", "--color", help="What colours a page, picture or painted copy."),
    ] = None,
    crs: Annotated[
        str | None,
        typer.Option(help="For map layers: the CRS that the points are in, such as EPSG:2154."),
    ] = None,
    max_points: Annotated[
        int | None,
        typer.Option(
            min=1000, max=10_000_000, help="Thin a page or picture to this. Default: a million."
        ),
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="Instead, write this benchmark's submission to OUT.zip.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="With --dataset: a model file. Default: the dataset's run.")
    ] = None,
    overwrite: Overwrite = False,
    data: Data = DEFAULT_DATA,
    device: Device = "auto",
) -> None:
    """Turn segmented clouds into a 3D page, picture, map layer, table or more clouds."""
    if dataset and not segmented:
        if classes or min_score or instances or treetops or colour or crs or max_points:
            raise EaseError("A submission holds every prediction; give only --model and -o.")
        with quick_imports():
            from ease.datasets.store import Dataset
            from ease.evaluation.submission import submit
            from ease.io.claims import claim_output

        with claim_output(out, overwrite):
            scenes = submit(Dataset.open(data, dataset), out, model, device, TerminalProgress())
        results.print(f"Wrote {out} ({scenes} test scene{'s' * (scenes != 1)}).")
        return
    if dataset or model or not segmented:
        raise EaseError("Give either a segmented file, or --dataset NAME and --model MODEL.")
    with quick_imports():
        from ease.export import formats
        from ease.export.segmented import objects_in_words
        from ease.io.claims import claim_output, dropping_stale_table

    progress = TerminalProgress()
    with (
        claim_output(out, overwrite, source=segmented[0]),
        dropping_stale_table(out, segmented[0], overwrite, progress),
    ):
        count = formats.export(
            segmented,
            out,
            classes=classes or (),
            min_score=min_score,
            instances=instances or (),
            treetops=treetops,
            colouring=colour.value if colour else None,
            crs=crs,
            max_points=max_points,
            reuse_folder=overwrite,
            progress=progress,
        )
    results.print(f"Wrote {out} ({objects_in_words(count)}).")
