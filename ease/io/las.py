"""Reading LAS and LAZ."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import laspy
import lazrs
import numpy as np
from laspy.vlrs.known import ExtraBytesStruct

from ease.core.errors import EaseError
from ease.io import las_layout
from ease.io.crs import las_crs
from ease.io.source import CHUNK_POINTS, TRUNCATED, CloudFile, free_name
from ease.io.stamp import decode_stamp

if TYPE_CHECKING:
    from pyproj import CRS

COMPRESSION = ("laszip encoded", 22204)
EXTRA_BYTES = ("LASF_Spec", 4)
STAMP = ("ease", 1)
EMPTY_LAZ_BYTES = 256  # at most, after the header
UNDESCRIBED = "undescribed bytes"
GEOMETRY_LAYERS = (
    lazrs.SELECTIVE_DECOMPRESS_Z
    | lazrs.SELECTIVE_DECOMPRESS_RGB
    | lazrs.SELECTIVE_DECOMPRESS_CLASSIFICATION
    | lazrs.SELECTIVE_DECOMPRESS_FLAGS
)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        known = (laspy.LaspyException, lazrs.LazrsError, ValueError, OverflowError)
        # A Rust panic is no Exception, and its class cannot be imported.
        if not isinstance(error, known) and type(error).__name__ != "PanicException":
            raise
        raise EaseError(
            f"cannot be decoded ({error}); "
            "copy it again, or save it again with PDAL or CloudCompare."
        ) from None


class LasFile(CloudFile):
    is_lidar = True

    def __init__(self, path: Path) -> None:
        self.path = path
        size = path.stat().st_size
        with path.open("rb") as stream, _decoding():
            self.vlrs = {vlr: vlr.read(stream) for vlr in las_layout.list_vlrs(stream, size)}
            stream.seek(0)
            self.header = header = laspy.LasHeader.read_from(stream)
            self.evlrs = las_layout.list_evlrs(stream, header, size)
            self.count = header.point_count
            end = self.evlrs[0].start if self.evlrs else size
            if not header.are_points_compressed:
                las_layout.check_plain_count(header, end)
            elif self.count or end - header.offset_to_point_data > EMPTY_LAZ_BYTES:
                settings = self.content(COMPRESSION)
                self.largest_chunk = las_layout.check_compression(stream, header, settings, size)
            self.standard = laspy.PointFormat(header.point_format.id)
            self._describe_records()
        if not ((np.abs([header.scales, header.offsets]) < 1e15).all() and header.scales.all()):
            raise EaseError("has a zero or invalid scale or offset in its header; export it again.")
        self.stamp = decode_stamp(self.content(STAMP))
        self.decoded_bytes = self.count * self.dtype.itemsize

    def content(self, kind: tuple[str, int]) -> bytes:
        """What all records of one kind hold, joined."""
        return b"".join(self._contents(kind))

    def _contents(self, kind: tuple[str, int]) -> list[bytes]:
        found = [content for vlr, content in self.vlrs.items() if vlr.kind == kind]
        with self.path.open("rb") as stream:
            return found + [evlr.read(stream) for evlr in self.evlrs if evlr.kind == kind]

    def _describe_records(self) -> None:
        """laspy sees only the first extra-bytes record, and forgets no-data values."""
        layout = self.standard.dtype().descr
        spare = self.header.point_format.size - self.standard.size
        self.extras: dict[str, ExtraBytesStruct] = {}
        content, step = self.content(EXTRA_BYTES), ExtraBytesStruct.size()
        for start in range(0, len(content) - step + 1, step):
            extra = ExtraBytesStruct.from_buffer_copy(content, start)
            if extra.dtype().itemsize > spare:
                break
            spare -= extra.dtype().itemsize
            taken = {*self.standard.dimension_names, *(item[0] for item in layout)}
            name = free_name(extra.name.decode(errors="replace") or "unnamed", taken)
            self.extras[name] = extra
            layout.append((name, extra.dtype()))
        self.dtype = np.dtype(layout + ([(UNDESCRIBED, "u1", (spare,))] if spare else []))
        self._parts: dict[str, tuple[str, int]] = {}  # columns that are items of an array field
        for name in self.dtype.names[len(self.standard.dtype()) :]:
            items = range(self.dtype[name].shape[0]) if self.dtype[name].shape else None
            self._parts |= (
                {name: (name, 0)} if items is None else {f"{name}_{i}": (name, i) for i in items}
            )
        names = [*list(self.standard.dimension_names)[3:], *self._parts]
        self.columns = {name: self.decode(np.empty(0, self.dtype), name).dtype for name in names}

    def spell(self, field: str) -> str:
        return field if self.stamp.version == 1 else las_layout.extra_name(field)

    def _scaled(self, values: np.ndarray, column: str) -> np.ndarray:
        name, item = self._parts[column]
        extra = self.extras.get(name)
        if extra is None or not extra.data_type or not (extra.scale or extra.offset):
            return values
        scale = extra.scale[item] if extra.scale else 1
        return values.astype(np.float64) * scale + (extra.offset[item] if extra.offset else 0)

    def decode(self, records: np.ndarray, column: str) -> np.ndarray:
        if column not in self._parts:
            return np.array(laspy.PackedPointRecord(records, self.standard)[column])
        name, item = self._parts[column]
        values = records[name]
        return self._scaled(np.array(values[:, item] if values.ndim > 1 else values), column)

    def no_data(self, name: str) -> float | None:
        column = self.column_of(name)
        stored, item = self._parts.get(column, ("", 0))
        extra = self.extras.get(stored)
        if extra is None or not extra.data_type or extra.no_data is None:
            return None
        return float(self._scaled(extra.no_data[item], column))

    def coordinates(self, records: np.ndarray) -> np.ndarray:
        axes = np.stack([records[axis] for axis in "XYZ"], dtype=np.float64)
        axes *= self.header.scales[:, None]
        axes += self.header.offsets[:, None]
        return axes.T

    @cached_property
    def stated_crs(self) -> "CRS | None":
        wkt, keys = (self._contents(("LASF_Projection", number)) for number in (2112, 34735))
        return las_crs(tuple(wkt), keys[0] if keys else b"")

    def read_records(self, geometry_only: bool) -> Iterator[np.ndarray]:
        step = min(CHUNK_POINTS, (128 << 20) // self.dtype.itemsize)
        with self.path.open("rb") as stream, _decoding():
            stream.seek(self.header.offset_to_point_data)
            if compressed := self.header.are_points_compressed and self.count:
                partly = geometry_only and not self.normal_columns
                layers = GEOMETRY_LAYERS if partly else lazrs.SELECTIVE_DECOMPRESS_ALL
                layers |= lazrs.SELECTIVE_DECOMPRESS_ALL_EXTRA_BYTES if self.own_columns else 0
                # The parallel decoder holds whole chunks in memory.
                parallel = self.largest_chunk <= step
                kind = lazrs.ParLasZipDecompressor if parallel else lazrs.LasZipDecompressor
                selection = lazrs.DecompressionSelection(layers)
                decoder = kind(stream, self.content(COMPRESSION), selection)
            for start in range(0, self.count, step):
                block = np.empty(min(step, self.count - start) * self.dtype.itemsize, np.uint8)
                if compressed:
                    decoder.decompress_many(block)
                elif stream.readinto(block.data) < len(block):
                    raise EaseError(TRUNCATED)
                yield block.view(self.dtype)
