"""Embed a trained model in the package: `python -m ease.weights.ship indoor MODEL...`."""

import sys
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import torch

from ease.core.errors import EaseError
from ease.model.file import Model, embedded_path, load_model, save_model
from ease.recipes import load_recipe


def averaged(trained: Sequence[str]) -> Model:
    """The last model, with the mean weights of all. They must have been trained from one start."""
    models = [load_model(path, "cpu") for path in trained]
    if len({model.all_names for model in models}) != 1:
        raise EaseError("Name one model, or several with the same classes.")
    states = [model.weights() for model in models]
    for name, weights in states[-1].items():
        if weights.is_floating_point():
            weights.copy_(torch.stack([state[name] for state in states]).mean(0))
    trained_on = dict.fromkeys(each for model in models for each in model.trained_on)
    return replace(models[-1], trained_on=tuple(trained_on))


def ship(name: str, *trained: str) -> None:
    """Store the matrices as float16, with the inference settings that the recipe now has."""
    model, recipe = averaged(trained), load_recipe(name)
    settings = msgspec.structs.replace(
        model.settings, network=recipe.network, inference=recipe.inference
    )
    save_model(replace(model, settings=settings), embedded_path(name), half=True)
    load_model(name, "cpu")  # fails if the recipe's network is no longer the trained one


if __name__ == "__main__":
    ship(*sys.argv[1:])
