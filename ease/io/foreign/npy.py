"""Reading NumPy arrays, with named fields or one row to a point."""

from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.io.foreign.file import ForeignFile, parsing
from ease.io.foreign.names import guessed_columns, named_columns

_SAMPLE_ROWS = 100_000
_MOST_COLUMNS = 256
_NUMBER_KINDS = "biuf"


def map_array(path: Path) -> np.ndarray:
    with parsing("an array of numbers"):
        return np.lib.format.open_memmap(path, "r")  # which never unpickles


def holds_points(array: np.ndarray) -> bool:
    if array.dtype.names:
        return named_columns(_numeric_fields(array)) is not None
    is_table = array.ndim == 2 and 3 <= array.shape[1] <= _MOST_COLUMNS
    return is_table and array.dtype.kind in _NUMBER_KINDS


def _numeric_fields(array: np.ndarray) -> list[str]:
    return [name for name in array.dtype.names or () if array.dtype[name].kind in _NUMBER_KINDS]


def read(path: Path) -> ForeignFile:
    array = map_array(path)
    if not holds_points(array):
        raise EaseError(
            f"holds {str(array.dtype)[:60]} of shape {array.shape}; save fields named x, y and z, "
            "or numbers with a row for each point that starts with those."
        )
    fields = _numeric_fields(array)
    if names := named_columns(fields):
        columns = [array[field].reshape(-1) for field in fields]
    else:
        names = guessed_columns(array[:: len(array) // _SAMPLE_ROWS + 1].astype(np.float64))
        columns = list(array.T)
    left_out = [field for field in array.dtype.names or () if field not in fields]
    return ForeignFile(path, [dict(zip(names, columns, strict=True))], left_out=left_out)
