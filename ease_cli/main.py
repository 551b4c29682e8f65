"""The entry point. Commands import the library when they run, so that --help stays instant."""

import sys

import typer

from ease.errors import EaseError
from ease_cli.console import show_error

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)


@app.callback(epilog="Example: ease predict scan.ply -o out.ply")
def ease() -> None:
    """Find objects in point clouds."""


def main() -> None:
    try:
        app()
    except (EaseError, OSError) as error:
        show_error(error)
        sys.exit(1)
