"""Embed a trained model in the package: `python -m ease.weights.ship indoor MODEL`."""

import sys
from dataclasses import replace

import msgspec

from ease.model.file import embedded_path, load_model, save_model
from ease.recipes import load_recipe


def ship(name: str, trained: str) -> None:
    """Store the matrices as float16, with the inference settings that the recipe now has."""
    model = load_model(trained, "cpu")
    recipe = load_recipe(name)
    settings = msgspec.structs.replace(
        model.settings, network=recipe.network, inference=recipe.inference
    )
    save_model(replace(model, settings=settings), embedded_path(name), half=True)
    load_model(name, "cpu")  # fails if the recipe's network is no longer the trained one


if __name__ == "__main__":
    ship(*sys.argv[1:])
