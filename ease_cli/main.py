"""The entry point. Commands import the library when they run, so that --help stays instant."""

import sys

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

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)
app.command(epilog=predict.EXAMPLE)(predict.predict)
app.command(epilog=prepare.EXAMPLE)(prepare.prepare)
app.command(epilog=edges.EXAMPLE)(edges.edges)
app.command(epilog=embed_texts.EXAMPLE)(embed_texts.embed_texts)
app.command(epilog=export.EXAMPLE)(export.export)
app.command(epilog=train.EXAMPLE)(train.train)
app.command("eval", epilog=evaluate.EXAMPLE)(evaluate.evaluate)
app.command("import", epilog=import_checkpoint.EXAMPLE)(import_checkpoint.import_checkpoint)


@app.callback(epilog="Example: ease predict scan.ply -o out.ply")
def ease() -> None:
    """Find objects in point clouds."""


def main() -> None:
    keep_freed_memory()
    wait_briefly_for_threads()
    try:
        app()
    except (EaseError, OSError) as error:
        show_error(error)
        sys.exit(1)
