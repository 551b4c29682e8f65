"""The options that say where a file keeps its labels."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ease.datasets.own.fields import LabelFields

_option = partial(typer.Option, rich_help_panel="Labels in your own files")

InstanceField = Annotated[str | None, _option(help="The field that numbers the objects.")]
ClassField = Annotated[str | None, _option(help="The field that holds their classes.")]
Background = Annotated[
    list[float] | None, _option(help="An instance value for no object, besides -1 and NaN.")
]
Unscored = Annotated[
    list[float] | None, _option(help="An instance value for not known, besides -2.")
]
IdsPerClass = Annotated[
    bool, _option("--ids-per-class", help="Numbering starts again in each class.")
]
ClassesOf = Annotated[
    str | None,
    _option(
        metavar="MODEL", help="The model whose classes the files hold, if they lost the names."
    ),
]


def model_classes(model: str | None) -> tuple[str, ...]:
    if model is None:
        return ()
    from ease.model.file import read_header

    header = read_header(model)
    return header.class_names + header.surface_names


def label_fields(
    instance: str | None,
    classes: str | None,
    background: list[float] | None,
    unscored: list[float] | None,
    ids_per_class: bool,
) -> "LabelFields":
    from ease.datasets.own.fields import LabelFields

    markers = tuple(background or ()), tuple(unscored or ())
    return LabelFields(instance or "", classes, *markers, ids_per_class)
