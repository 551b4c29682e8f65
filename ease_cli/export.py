"""ease export"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ease_cli.console import TerminalProgress, results

EXAMPLE = "Example: ease export out.laz -o trees.gpkg --class tree --min-score 0.5"


class Colour(StrEnum):
    INSTANCE = "instance"
    CLASS = "class"
    PHOTO = "photo"
    EDGE = "edge"


def export(
    segmented: Annotated[Path, typer.Argument(help="A file from `ease predict` or `ease edges`.")],
    out: Annotated[
        Path,
        typer.Option(
            "--out",
            "-o",
            help=".html (3D page), .png (picture), .gpkg or .geojson (map layer), .csv or .json "
            "(table), .ply, .las or .laz (painted copy), or a folder (one cloud per object).",
        ),
    ],
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME", help="Keep only this class. May be repeated."),
    ] = None,
    min_score: Annotated[
        float, typer.Option(min=0, max=1, help="Keep only objects with at least this score.")
    ] = 0,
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
) -> None:
    """Turn a segmented cloud into a 3D page, picture, map layer, table or more clouds."""
    from ease.export import formats
    from ease.export.segmented import objects_in_words

    count = formats.export(
        segmented,
        out,
        classes=classes or (),
        min_score=min_score,
        colouring=colour.value if colour else None,
        crs=crs,
        max_points=max_points,
        progress=TerminalProgress(),
    )
    results.print(f"Wrote {out} ({objects_in_words(count)}).")
