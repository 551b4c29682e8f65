"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_DATA = Path("data")

Data = Annotated[Path, typer.Option(envvar="EASE_DATA", help="Folder of prepared datasets.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:1 or another torch device.")]
Up = Annotated[
    str,
    typer.Option(help="Which way is up: auto, x, y, z, -x, -y, -z, or a vector such as 0,0.7,0.7."),
]
Units = Annotated[
    str | None,
    typer.Option(help="m, cm, mm, ft or us-ft. By default the file says, or else it is metres."),
]
WorkerCount = Annotated[int | None, typer.Option(min=1, help="Processes; by default one per core.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file even if it is yours, or you changed it.")
]
