"""Records filed under integer keys, which move to a temporary file when there are many."""

import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from io import SEEK_END
from tempfile import SpooledTemporaryFile
from threading import Lock

import numpy as np

from ease.geometry.cells import group_by_key

_BYTES_IN_MEMORY = 32 << 20


class Spool:
    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.reading = Lock()
        self.runs = [np.empty((3, 0), np.int64)]  # key, first byte, number of records

    def add(self, keys: np.ndarray, records: np.ndarray) -> None:
        groups = group_by_key(keys)
        offsets = self.file.seek(0, SEEK_END) + groups.starts * self.dtype.itemsize
        self.runs.append(np.stack([keys[groups.first_row], offsets, groups.sizes]))
        self.file.write(records.view(f"V{self.dtype.itemsize}").take(groups.order).tobytes())
        vars(self).pop("_index", None)

    @cached_property
    def _index(self) -> np.ndarray:
        runs = np.hstack(self.runs)
        return runs.take(np.argsort(runs[0], kind="stable"), axis=1)

    def read(self, *keys: int) -> np.ndarray:
        """Each key's records, in the order in which they came. Several threads may ask."""
        with self.reading:
            return np.frombuffer(b"".join(self._pieces(keys)), self.dtype)

    def _pieces(self, keys: Iterable[int]) -> Iterator[bytes]:
        for key in keys:
            first, last = np.searchsorted(self._index[0], [key, key + 1])
            for offset, count in self._index[1:, first:last].T.tolist():
                self.file.seek(offset)
                yield self.file.read(count * self.dtype.itemsize)
