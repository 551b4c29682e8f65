"""A point cloud file of any format, read a chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ease.core import asprs
from ease.core.ahead import one_ahead
from ease.core.errors import EaseError
from ease.geometry.summary import CloudSummariser, CloudSummary
from ease.io.stamp import Stamp

if TYPE_CHECKING:
    from pyproj import CRS

CHUNK_POINTS = 1_000_000
MAX_POINTS = 4_000_000_000
CACHE_BYTES = 128 << 20  # smaller files are decoded once, however often they are read

SCALAR_PREFIX = "scalar_"  # makes CloudCompare load a PLY property
RGB = ("red", "green", "blue")
SPLAT_COLOURS = ("f_dc_0", "f_dc_1", "f_dc_2")
COLOUR_NAMES = (RGB, ("r", "g", "b"), tuple(f"diffuse_{name}" for name in RGB), SPLAT_COLOURS)
NORMAL_NAMES = (
    ("nx", "ny", "nz"),
    ("normal_x", "normal_y", "normal_z"),
    ("normalx", "normaly", "normalz"),
)
ECHO_NAMES = (("return_number", "number_of_returns"), ("returnnumber", "numberofreturns"))
_MOST_EARLY_ECHOES = 0.9
ZEROTH_HARMONIC = 0.28209479177387814

TRUNCATED = "is shorter than its header says, so it is cut off or damaged; copy or export it again."
UNCOUNTED = "holds more points than its header says; correct the count or export it again."


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before what a parser has to say about it."""
    try:
        yield
    except EaseError as error:
        raise EaseError(f"{path} {error}") from None


def free_name(name: str, taken: Collection[str], longest: int | None = None) -> str:
    """`name`, or the name under which a user's field survives when another has taken it."""
    attempt, ending = 0, ""
    while (candidate := name[: longest and longest - len(ending)] + ending) in taken:
        attempt += 1
        ending = "_original" if attempt == 1 else f"_original{attempt}"
    return candidate


@dataclass(frozen=True)
class FileStatistics:
    """What one pass over a file reveals. Headers cannot be trusted for any of it."""

    summary: CloudSummary
    colour_peak: float | None  # None without colour, or when all points are the same grey
    has_echoes: bool  # some lidar pulses returned more than once
    has_ground: bool  # some points are classified as ground


@dataclass(frozen=True)
class Chunk:
    """Some of a file's points, with all that the file says about them."""

    source: "CloudFile"
    start: int
    records: np.ndarray

    def __len__(self) -> int:
        return len(self.records)

    def take(self, rows: np.ndarray | slice) -> "Chunk":
        return Chunk(self.source, self.start, self.records[rows])

    def column(self, name: str) -> np.ndarray:
        """Values by the name that they have in the file."""
        return self.source.decode(self.records, name)

    def field(self, name: str) -> np.ndarray:
        return self.column(self.source.column_of(name))

    @cached_property
    def xyz(self) -> np.ndarray:
        """The file's own coordinates, as float64 with each axis contiguous."""
        return self.source.coordinates(self.records)

    @cached_property
    def classification(self) -> np.ndarray | None:
        """ASPRS codes, where the format gives them that meaning."""
        return self.column("classification") if self.source.is_lidar else None

    @cached_property
    def is_noise(self) -> np.ndarray:
        if self.classification is None:
            return np.zeros(len(self), bool)
        return (self.classification == asprs.LOW_NOISE) | (self.classification == asprs.HIGH_NOISE)

    @cached_property
    def measured_xyz(self) -> np.ndarray:
        """`xyz`, with NaN for the points that the file marks as noise or as withheld."""
        if not self.source.is_lidar:
            return self.xyz
        set_aside = self.is_noise | (self.column("withheld") > 0)
        return np.where(set_aside, np.nan, self.xyz.T).T if set_aside.any() else self.xyz

    @property
    def early_echo(self) -> np.ndarray | None:
        """Whether each point's pulse returned again after it."""
        numbers = self.source.echo_columns
        return self.column(numbers[0]) < self.column(numbers[1]) if numbers else None

    @property
    def is_ground(self) -> np.ndarray | None:
        return None if self.classification is None else self.classification == asprs.GROUND

    @cached_property
    def rgb(self) -> np.ndarray | None:
        columns = self.source.colour_columns
        if not columns or (peak := self.source.statistics.colour_peak) is None:
            return None
        values = np.stack([self.column(name) for name in columns], axis=1)
        if values.dtype.kind == "u" and peak < 1 << 16:
            return (values >> 8 if peak > 255 else values).astype(np.uint8)
        if columns == SPLAT_COLOURS:
            values = 255 * (0.5 + ZEROTH_HARMONIC * values)
        else:
            values = values * (255.0 if peak < 2 else 1.0 if peak < 256 else 1 / 257)
        return np.nan_to_num(values).clip(0, 255).round().astype(np.uint8)

    @property
    def normals(self) -> np.ndarray | None:
        if not (columns := self.source.normal_columns):
            return None
        values = np.stack([self.column(name) for name in columns], axis=1, dtype=np.float32)
        values[~np.isfinite(values)] = 0
        return values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-12)


class CloudFile(ABC):
    """A checked header. No file handle stays open between calls."""

    path: Path
    count: int
    stamp: Stamp
    columns: dict[str, np.dtype]  # every number that a point has besides its coordinates
    decoded_bytes: int
    is_lidar = False  # whether it has LAS's classification and flags
    left_out: tuple[str, ...] = ()  # what the file holds that no copy of ours can
    stated_units: str | None = None  # as --units names them, where a header without a CRS says
    usual_up: str | None = None  # by the format's standard, for a cloud that shows none

    @abstractmethod
    def read_records(self, geometry_only: bool) -> Iterator[np.ndarray]:
        """Rows as stored. `geometry_only` may leave out what no model reads or wrote."""

    @abstractmethod
    def decode(self, records: np.ndarray, column: str) -> np.ndarray: ...

    @abstractmethod
    def coordinates(self, records: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def spell(self, field: str) -> str:
        """The column in which this format stores one of our fields."""

    @property
    @abstractmethod
    def stated_crs(self) -> "CRS | None":
        """The coordinate system, even one that gives units but no place on Earth."""

    @property
    def crs(self) -> "CRS | None":
        crs = self.stated_crs
        return None if crs is None or crs.geodetic_crs is None else crs

    def faces(self) -> np.ndarray | None:
        return None

    def no_data(self, name: str) -> float | None:
        """The value that the file declares to mean "none" in this field."""
        return None

    @property
    def is_chunked(self) -> bool:
        return self.count > CHUNK_POINTS

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.stamp.classes

    @cached_property
    def own_columns(self) -> dict[str, str]:
        """The column of each field that an earlier run of ours added."""
        spelled = {field: self.spell(field) for field in self.stamp.fields}
        return {field: column for field, column in spelled.items() if column in self.columns}

    @cached_property
    def field_of_column(self) -> dict[str, str]:
        fields = {column: field for field, column in self.own_columns.items()}
        for column in sorted(self.columns, key=lambda name: name.startswith(SCALAR_PREFIX)):
            if column not in fields:
                fields[column] = free_name(column.removeprefix(SCALAR_PREFIX), fields.values())
        return {column: fields[column] for column in self.columns}

    @property
    def field_names(self) -> tuple[str, ...]:
        return tuple(self.field_of_column.values())

    def column_of(self, name: str) -> str:
        if (column := self._find(name)) is None:
            present = ", ".join(self.field_names) or "only coordinates"
            raise EaseError(f"{self.path} has no field named {name!r}; it has {present}.")
        return column

    def _find(self, name: str) -> str | None:
        known = {column: column for column in self.columns}
        known |= {field: column for column, field in self.field_of_column.items()}
        folded = {key.casefold(): column for key, column in reversed(known.items())}
        loose = name.casefold()
        return known.get(name) or folded.get(loose) or folded.get(loose.removeprefix(SCALAR_PREFIX))

    def _find_all(self, spellings: tuple[tuple[str, ...], ...]) -> tuple[str, ...]:
        for names in spellings:
            if len(found := tuple(filter(None, map(self._find, names)))) == len(names):
                return found
        return ()

    @cached_property
    def colour_columns(self) -> tuple[str, ...]:
        return self._find_all(COLOUR_NAMES)

    @cached_property
    def normal_columns(self) -> tuple[str, ...]:
        return self._find_all(NORMAL_NAMES)

    @cached_property
    def echo_columns(self) -> tuple[str, ...]:
        return self._find_all(ECHO_NAMES)

    @cached_property
    def _all_records(self) -> list[np.ndarray]:
        return list(self.read_records(geometry_only=False))

    def chunks(self, geometry_only: bool = False) -> Iterator[Chunk]:
        """The points in order. `geometry_only` is quicker, but leaves users' fields undefined."""
        small = self.decoded_bytes <= CACHE_BYTES
        start = 0
        with naming(self.path):
            blocks = self._all_records if small else one_ahead(self.read_records(geometry_only))
            for records in blocks:
                yield Chunk(self, start, records)
                start += len(records)

    def stored_points(self) -> Iterator[bytes | memoryview]:
        """The bytes of the points, uncompressed, in blocks."""
        return (chunk.records.view(np.uint8).data for chunk in self.chunks())

    def read_fields(self, *names: str) -> dict[str, np.ndarray]:
        values = {name: np.empty(self.count, self.columns[self.column_of(name)]) for name in names}
        for chunk in self.chunks():
            for name, array in values.items():
                array[chunk.start : chunk.start + len(chunk)] = chunk.field(name)
        return values

    @cached_property
    def statistics(self) -> FileStatistics:
        summariser = CloudSummariser(self.count)
        darkest, brightest = np.inf, -np.inf
        early = ground = 0
        for chunk in self.chunks(geometry_only=True):
            summariser.add(chunk.measured_xyz)
            early += _count(chunk.early_echo)
            ground += _count(chunk.is_ground)
            for values in map(chunk.column, self.colour_columns):
                darkest = np.fmin(darkest, np.fmin.reduce(values))
                brightest = np.fmax(brightest, np.fmax.reduce(values))
        colour_peak = float(brightest) if brightest > darkest else None
        # Some converters number every return 0 of 1.
        has_echoes = 0 < early < _MOST_EARLY_ECHOES * self.count
        return FileStatistics(summariser.finish(), colour_peak, has_echoes, ground > 0)


def _count(marks: np.ndarray | None) -> int:
    return 0 if marks is None else int(np.count_nonzero(marks))
