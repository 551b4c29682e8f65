"""The entry point. Commands import the library when they run, so that --help stays instant."""

import sys
from typing import Annotated

import typer

from ease.core.errors import EaseError
from ease_cli import (
    edges,
    embed_texts,
    evaluate,
    export,
    import_checkpoint,
    predict,
    prepare,
    train,
)
from ease_cli.console import show_error
from ease_cli.process import keep_freed_memory, wait_briefly_for_threads
from ease_cli.version import __version__

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.command(epilog=predict.EXAMPLE)(predict.predict)
app.command(epilog=prepare.EXAMPLE)(prepare.prepare)
app.command(epilog=edges.EXAMPLE)(edges.edges)
app.command(epilog=embed_texts.EXAMPLE)(embed_texts.embed_texts)
app.command(epilog=export.EXAMPLE)(export.export)
app.command(epilog=train.EXAMPLE)(train.train)
app.command("eval", epilog=evaluate.EXAMPLE)(evaluate.evaluate)
app.command("import", epilog=import_checkpoint.EXAMPLE)(import_checkpoint.import_checkpoint)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"ease {__version__}")
        raise typer.Exit


@app.callback(epilog="Example: ease predict scan.ply -o out.ply")
def ease(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find objects in point clouds."""


def main() -> None:
    keep_freed_memory()
    wait_briefly_for_threads()
    try:
        app()
    except (EaseError, OSError) as error:
        show_error(error)
        sys.exit(1)
