"""The names of a class field's values: from classes.txt, or from the model that wrote the field."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ease.core.errors import EaseError
from ease.core.files import read_text
from ease.io import CloudFile

Names = dict[int, str]  # by the value that stands for each

CLASSES_FILE = "classes.txt"

_NUMBER = r"\"?(?P<value>-?\d+)(\.0+)?\"?"
_NUMBERED_LINES = (
    re.compile(_NUMBER + r"(\s-\s|[\s,;:=)|]|\.(?!\d))+(?P<name>\S.*)"),
    re.compile(r"(?P<name>.*?\S)\s*[\t,;:=|]\s*" + _NUMBER),
)
_HEADING = re.compile(
    r"((id|no|nr|index|code|value|number|names?|class(es)?|labels?|species|categor(y|ies)|type)"
    r"[\W_]*)+([\t,;|].*)?",
    re.IGNORECASE,
)
_FIRST_SURFACES = {"ground", "wall", "floor"}
_SURFACES = {*_FIRST_SURFACES, "ceiling", "stairs", "bridge", "wire", "noise"}


def listed_names(paths: Sequence[Path]) -> Names | None:
    """From copies of classes.txt, which must agree."""
    tables = [_read_names(path) for path in paths]
    for path, table in zip(paths, tables, strict=True):
        if table != tables[0]:
            raise EaseError(f"{path} differs from {paths[0]}; make them the same, or keep one.")
    return tables[0] if tables else None


def recorded_names(sources: Sequence[CloudFile]) -> Names | None:
    """From the outputs that still have their record. A later model may have added classes."""
    fullest = max(sources, key=lambda source: len(source.class_names))
    for source in sources:
        if source.class_names != fullest.class_names[: len(source.class_names)]:
            raise EaseError(
                f"{source.path} and {fullest.path} come from models with different classes; "
                "give each model's files a folder of their own."
            )
    return dict(enumerate(fullest.class_names)) or None


def surface_values(sources: Sequence[CloudFile], names: Names) -> tuple[int, ...]:
    """Those of a model's classes that form no objects. They come last. If no record counts them,
    they are known by their names."""
    stamp = max((source.stamp for source in sources), key=lambda stamp: len(stamp.classes))
    if stamp.surfaces is not None:
        return tuple(range(len(stamp.classes) - stamp.surfaces, len(stamp.classes)))
    values = list(names)
    for start, value in enumerate(values):
        if names[value] in _FIRST_SURFACES and all(names[v] in _SURFACES for v in values[start:]):
            return tuple(values[start:])
    return ()


def _read_names(path: Path) -> Names:
    lines = {
        number: line.strip().strip(",;").strip()
        for number, line in enumerate(read_text(path).rstrip().splitlines(), 1)
        if not line.lstrip().startswith("#")
    }
    if not any(lines.values()):
        raise EaseError(f"{path} is empty; list one class on each line, or remove it.")
    entries = _numbered(path, lines) or _counted(path, lines)
    entries = [(value, name.removeprefix('"').removesuffix('"')) for value, name in entries]
    for column in zip(*entries, strict=True):
        value, count = Counter(column).most_common(1)[0]
        if count > 1:
            raise EaseError(f"{path} lists {value!r} twice; give each class one line.")
    if not all(name.replace("\xa0", " ").isprintable() for _, name in entries):
        raise EaseError(f"{path} holds control characters; save it as UTF-8, one name per line.")
    return {value: name for value, name in sorted(entries) if value >= 0}


def _numbered(path: Path, lines: dict[int, str]) -> list[tuple[int, str]]:
    """Empty unless at least half of the lines give their value."""
    filled = {number: line for number, line in lines.items() if line}
    heading = (
        filled.pop(min(filled)) if len(filled) > 1 and _is_heading(filled[min(filled)]) else ""
    )
    if len(re.findall(r"[^\t,;|]+", heading)) > 2:
        raise EaseError(f"{path} has more than two columns; keep only the value and the name.")
    for pattern in _NUMBERED_LINES:
        found = {n: match for n, line in filled.items() if (match := pattern.fullmatch(line))}
        if len(found) == len(filled):
            return [(int(match["value"]), match["name"]) for match in found.values()]
        if len(found) > 1 and 2 * len(found) >= len(filled):
            number = min(filled.keys() - found.keys())
            raise EaseError(
                f"{path}, line {number}: {filled[number]!r} has no number, unlike other lines; "
                "start every line with its value, as in `5 tree`, and a heading with #."
            )
    return []


def _counted(path: Path, lines: dict[int, str]) -> list[tuple[int, str]]:
    for number, line in lines.items():
        if not line:
            problem = "is empty, but a name's line gives its number"
        elif number == min(lines) < max(lines) and _is_heading(line):
            problem = f"looks like a heading, but would make {line!r} class 0"
        else:
            continue
        raise EaseError(
            f"{path}, line {number}, {problem}; remove it, "
            "or start every name with its value, as in `5 tree`."
        )
    return list(enumerate(lines.values()))


def _is_heading(line: str) -> bool:
    return _HEADING.fullmatch(line.lstrip('"')) is not None
