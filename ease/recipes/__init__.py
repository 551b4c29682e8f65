"""Recipes: small TOML files of the settings that differ from the defaults."""

from ease.recipes.values import (
    Values,
    assignment_values,
    change_settings,
    load_recipe,
    recipe_values,
)

__all__ = ["Values", "assignment_values", "change_settings", "load_recipe", "recipe_values"]
