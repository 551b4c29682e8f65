"""ease import"""

from pathlib import Path
from typing import Annotated

import typer

from ease_cli.console import TerminalProgress, results
from ease_cli.options import DEFAULT_DATA, Data, Overwrite

EXAMPLE = "Example: ease import area5_from_scratch.ckpt -o offices.safetensors"


def import_checkpoint(
    checkpoint: Annotated[
        Path,
        typer.Argument(help="EASE's or SSTNet's for ScanNet, or Mask3D's for S3DIS or STPLS3D."),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", help="The model file to write.")],
    fold: Annotated[
        int | None, typer.Option(help="Mask3D: the S3DIS area held out, if the file does not say.")
    ] = None,
    colour_mean: Annotated[
        tuple[float, float, float] | None,
        typer.Option(
            "--colour-mean",
            "--color-mean",
            metavar="R G B",
            help="Mask3D: of the training colours, from 0 to 1. Default: from the prepared data.",
        ),
    ] = None,
    colour_deviation: Annotated[
        tuple[float, float, float] | None,
        typer.Option(
            "--colour-deviation", "--color-deviation", metavar="R G B", help="Mask3D: likewise."
        ),
    ] = None,
    voxel_size: Annotated[
        float | None, typer.Option(help="Mask3D: in metres. Default: what it was trained with.")
    ] = None,
    overwrite: Overwrite = False,
    data: Data = DEFAULT_DATA,
) -> None:
    """Convert a published checkpoint into a model for predict, eval and train --init."""
    from ease.importers import convert as importers
    from ease.io.claims import claim_output
    from ease.io.marks import is_model

    given = importers.Preprocessing(data, fold, colour_mean, colour_deviation, voxel_size)
    with claim_output(out, overwrite, source=checkpoint, recogniser=is_model):
        model = importers.import_checkpoint(checkpoint, out, given, TerminalProgress())
    reads = model.settings.input
    what = "a backbone for --init" if model.backbone_only else f"{len(model.class_names)} classes"
    results.print(
        f"Wrote {out}: {what}, voxels of {reads.voxel_size:g} m, "
        f"reading {', '.join(reads.features)}."
    )
