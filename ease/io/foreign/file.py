"""A file that is parsed once, into a spool from which every later pass reads."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from ease.core.errors import EaseError
from ease.io.source import CHUNK_POINTS, SCALAR_PREFIX, CloudFile
from ease.io.stamp import BLANK

if TYPE_CHECKING:
    from pyproj import CRS

AXES = ("x", "y", "z")
_BYTES_IN_MEMORY = 32 << 20

Block = dict[str, np.ndarray]  # some points, by column. A file's blocks have the same columns.


class ForeignFile(CloudFile):
    def __init__(
        self,
        path: Path,
        blocks: Iterable[Block],
        *,
        faces: np.ndarray | None = None,
        crs: "CRS | None" = None,
        units: str | None = None,
        left_out: Iterable[str] = (),
        usual_up: str | None = None,
    ) -> None:
        self.path, self.stamp, self.left_out, self.usual_up = path, BLANK, tuple(left_out), usual_up
        self._faces, self._crs, self.stated_units = faces, crs, units
        self._spool, self._lock = SpooledTemporaryFile(_BYTES_IN_MEMORY), Lock()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._chunks: list[tuple[int, int, np.dtype]] = []  # first byte, points, their layout
        self.count, self.columns = 0, {}
        for block in blocks:
            for start in range(0, len(block["x"]), CHUNK_POINTS):
                self._add({name: v[start : start + CHUNK_POINTS] for name, v in block.items()})
        if not self.count:
            raise EaseError("holds no points; export it again.")
        self._widen_colours()
        self._dtype = np.dtype([*((axis, "f8") for axis in AXES), *self.columns.items()])
        self.decoded_bytes = self.count * self._dtype.itemsize

    def _add(self, block: Block) -> None:
        points, fields = len(block["x"]), {n: v for n, v in block.items() if n not in AXES}
        stored = {axis: block[axis] for axis in AXES} | {n: _narrowed(v) for n, v in fields.items()}
        for name in fields:
            dtype = stored[name].dtype
            self.columns[name] = np.promote_types(self.columns.get(name, dtype), dtype)
        layout = np.dtype([(name, values.dtype) for name, values in stored.items()])
        self._chunks.append((self._spool.tell(), points, layout))
        try:
            self._spool.write(np.rec.fromarrays(list(stored.values()), layout).view(np.uint8).data)
        except OSError as error:
            raise EaseError(
                f"cannot be unpacked in {gettempdir()} ({error.strerror}); "
                "free some space, or set TMPDIR to another folder."
            ) from None
        self.count += points

    def _widen_colours(self) -> None:
        """The channels share one type, and whole numbers up to 1 are still fractions."""
        if names := self.colour_columns:
            dtype = np.result_type(*(self.columns[name] for name in names))
            if dtype.kind == "u" and all(c[n].max() <= 1 for c in self._stored() for n in names):
                dtype = np.dtype("f4")
            self.columns |= dict.fromkeys(names, dtype)

    def _stored(self) -> Iterator[np.ndarray]:
        for offset, points, layout in self._chunks:
            with self._lock:
                self._spool.seek(offset)
                content = self._spool.read(points * layout.itemsize)
            yield np.frombuffer(content, layout)

    def read_records(self, geometry_only: bool) -> Iterator[np.ndarray]:
        return (records.astype(self._dtype, copy=False) for records in self._stored())

    def decode(self, records: np.ndarray, column: str) -> np.ndarray:
        return records[column].copy()

    def coordinates(self, records: np.ndarray) -> np.ndarray:
        return np.stack([records[axis] for axis in AXES]).T

    def spell(self, field: str) -> str:
        return SCALAR_PREFIX + field

    @property
    def stated_crs(self) -> "CRS | None":
        return self._crs

    def faces(self) -> np.ndarray | None:
        return self._faces


def _narrowed(values: np.ndarray) -> np.ndarray:
    """In the smallest common type that changes no value. Text has no types of its own."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in ("u1", "u2", "i4", "f4") if values.dtype.kind == "f" else ("u1", "u2", "i4"):
            if np.array_equal(small := values.astype(dtype), values, equal_nan=dtype == "f4"):
                return small
    return values.astype(values.dtype.newbyteorder("="), copy=False)


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Libraries that meet a damaged file raise errors of every type."""
    try:
        yield
    except (EaseError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:100] or type(error).__name__
        raise EaseError(f"cannot be read as {kind} ({cause}); copy or export it again.") from None
