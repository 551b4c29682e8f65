"""Telling a model's predictions from a user's labels, even after another program saved them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.io import CloudFile
from ease.io.edits import is_unedited
from ease.io.las_layout import extra_name
from ease.io.source import SCALAR_PREFIX
from ease.io.table import SEGMENT_FIELDS

_CHANCE_TIES = 0.002  # of objects, which may have another's score without being split from it


def find_column(source: CloudFile, name: str) -> str | None:
    """Also as LAS spells it, and with the second prefix that CloudCompare may add."""
    for spelling in (name, extra_name(name)):
        for prefix in ("", SCALAR_PREFIX):
            with suppress(EaseError):
                return source.column_of(prefix + spelling)
    return None


def field_name(source: CloudFile, name: str) -> str:
    """The name by which `source` knows this field."""
    return source.field_of_column[find_column(source, name) or source.column_of(name)]


def predicted_fields(source: CloudFile) -> dict[str, str]:
    """What the file calls each field that `predict` writes, if it has them all."""
    if not all(find_column(source, field) for field in SEGMENT_FIELDS):
        return {}
    return {field: field_name(source, field) for field in SEGMENT_FIELDS}


def is_predicted(source: CloudFile, name: str | None) -> bool:
    return name is not None and field_name(source, name) in predicted_fields(source).values()


def holds_raw_predictions(source: CloudFile, names: Sequence[str]) -> bool:
    """Whether the labels in these fields are a model's. Stops if the user's own lie beside them."""
    ours = predicted_fields(source)
    chosen = [field_name(source, name) for name in names]
    used = [field for field in ours if ours[field] in chosen]
    if not used or _is_corrected(source, ours, used):
        return False
    for field in used:
        if kept := [name for name in source.field_names if f"{field}_original" in name]:
            raise EaseError(
                f"{source.path}: {ours[field]} holds what `ease predict` wrote, and your labels "
                f"are in {' or '.join(kept)}; pass --{field}-field {kept[0]}."
            )
    return True


def _is_corrected(source: CloudFile, ours: dict[str, str], used: Sequence[str]) -> bool:
    checksums = source.stamp.checksums and source.own_columns.keys() >= ours.keys()
    if checksums and is_unedited(source, "score"):
        return not is_unedited(source, *used)
    # Cropped, reordered or without its record. A prediction has a score of its own, which moving
    # points, or joining or splitting objects, leaves behind.
    instance, _, score = source.read_fields(*ours.values()).values()
    inside = instance >= 0
    _, first, owner = np.unique(instance[inside], return_index=True, return_inverse=True)
    scores = score[inside][first]
    if (inside != (score > 0)).any() or (score[inside] != scores[owner]).any():
        return True
    unsure = scores[scores < 1]
    return len(np.unique(unsure)) < (1 - _CHANCE_TIES) * len(unsure)


def note_raw_predictions(raw: Sequence[Path], total: int, progress: Progress) -> None:
    if raw:
        progress.note(
            f"In {len(raw)} of {total} files, such as {raw[0]}, the labels are predictions with no "
            "sign of a correction; they are taken as the truth, so scores on them are too high."
        )
