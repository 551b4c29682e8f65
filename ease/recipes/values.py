"""Values from recipes and from `--set`, laid over one another to make settings."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from ease.core.errors import EaseError
from ease.core.files import read_text
from ease.settings import Settings

Values = dict[str, Any]

_FOLDER = Path(__file__).parent


def recipe_values(recipe: str) -> Values:
    """The values of a named recipe or a file, laid over those of the recipe it names as `base`."""
    names = sorted(path.stem for path in _FOLDER.glob("*.toml"))
    path = _FOLDER / f"{recipe}.toml" if recipe in names else Path(recipe)
    if not path.is_file():
        raise EaseError(f"No recipe {recipe!r}; use a TOML file or one of {', '.join(names)}.")
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise EaseError(f"{path} is not valid TOML: {error}.") from None
    base = values.pop("base", "fast" if recipe != "fast" else None)
    if base is None:
        return values
    if base not in names:
        raise EaseError(f"`base` in {path} must be one of {', '.join(names)}.")
    return _merge(recipe_values(base), values)


def assignment_values(assignments: Iterable[str]) -> Values:
    """Values from lines such as `train.batch=4`. Anything that is not TOML is taken as a word."""
    values: Values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise EaseError(f"{assignment!r} has no value; write it as KEY=VALUE.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        for name in reversed(key.split(".")):
            value = {name: value}
        values = _merge(values, value)
    return values


def change_settings(settings: Settings, *changes: Values) -> Settings:
    values = msgspec.to_builtins(settings)
    for change in changes:
        values = _merge(values, change)
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        cause = str(error).replace("$.", "")
        raise EaseError(f"Bad setting: {cause}. docs/training.md lists the settings.") from None


def load_recipe(recipe: str, assignments: Iterable[str] = ()) -> Settings:
    return change_settings(Settings(), recipe_values(recipe), assignment_values(assignments))


def _merge(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    if "kind" in new and new["kind"] != old.get("kind", new["kind"]):
        return new  # another kind of part shares no values with the old one
    return old | {key: _merge(old.get(key), value) for key, value in new.items()}
