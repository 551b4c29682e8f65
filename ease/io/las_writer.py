"""Writing a LAS or LAZ copy of any file."""

import struct
from copy import copy
from io import BufferedWriter
from pathlib import Path
from typing import BinaryIO

import laspy
import lazrs
import numpy as np
from laspy.extradims import get_id_for_extra_dim_type
from laspy.vlrs.known import ExtraBytesStruct, WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList
from msgspec.structs import replace as restamp

from ease.core.errors import EaseError
from ease.io.changes import CLASSIFICATION, Changes, Writer, copy_span
from ease.io.crs import las_wkt
from ease.io.edits import stored_checksum
from ease.io.las import COMPRESSION, EXTRA_BYTES, STAMP, UNDESCRIBED, LasFile
from ease.io.las_layout import Record, extra_name
from ease.io.ply import PlyFile
from ease.io.source import RGB, Chunk, CloudFile
from ease.io.stamp import BLANK

VERSION = laspy.header.Version(1, 4)  # the first in which other tools read extra fields unasked
WITH_COLOUR = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}
VLR_BYTES = 65_535
NAME_BYTES = 32
COARSEST_SCALE = 0.001


def _describe(name: str, dtype: np.dtype) -> ExtraBytesStruct:
    extra = ExtraBytesStruct(name.encode(), get_id_for_extra_dim_type(dtype))
    extra.options = 0  # no minimum or maximum is recorded
    return extra


def _is_rebuilt(record: Record) -> bool:
    """COPC's index goes too: it describes compressed chunks that the copy does not have."""
    return record.kind in (COMPRESSION, EXTRA_BYTES, STAMP) or record.user == "copc"


class _LasWriter(Writer):
    def extra_names(
        self, wishes: dict[str, str], point_format: laspy.PointFormat
    ) -> dict[str, str]:
        """The extra field for each copied column. Ours are spelled as this version does."""
        changes = self.changes
        own = {column: extra_name(field) for field, column in changes.own_columns.items()}
        added = [*changes.fields, *map(extra_name, changes.fields)]
        return changes.survivors(wishes | own, [*added, *point_format.dimension_names], NAME_BYTES)

    def begin(
        self,
        header: laspy.LasHeader,
        vlrs: list[laspy.VLR],
        extras: dict[str, ExtraBytesStruct],
        undescribed: int = 0,
    ) -> None:
        """`header` has the standard point format; `extras` are the copied extra fields."""
        for field, dtype in self.changes.fields.items():
            extras[extra_name(field)] = _describe(extra_name(field), dtype)
        layout = header.point_format.dtype().descr
        layout += [(name, extra.dtype()) for name, extra in extras.items()]
        self.dtype = np.dtype(
            layout + ([(UNDESCRIBED, "u1", (undescribed,))] if undescribed else [])
        )
        if spare := self.dtype.itemsize - header.point_format.size:
            header.point_format.add_extra_dimension(
                laspy.ExtraBytesParams("extra", f"({spare},)u1")
            )
        descriptions = b"".join(map(bytes, extras.values()))
        if len(descriptions) > VLR_BYTES:
            raise EaseError(f"{self.changes.source.path} has too many fields for LAS; write .ply.")
        if descriptions:
            vlrs.append(laspy.VLR(*EXTRA_BYTES, "Extra Bytes Record", descriptions))
        header.vlrs[:] = vlrs + self._stamp_vlrs()
        self.compress = Path(self.stream.name).suffix.lower() == ".laz"
        # A buffered stream raises Ctrl-C inside lazrs, which would take it for a failed write.
        stream = self.stream.raw if self.compress else self.stream
        self.writer = laspy.LasWriter(
            stream, header, self.compress, closefd=False, encoding_errors="ignore"
        )

    def _stamp_vlrs(self) -> list[laspy.VLR]:
        stamp = self.stamped(restamp(self.changes.stamp, crs=None))
        text = b"" if stamp == BLANK else stamp.encode()
        parts = (text[start : start + VLR_BYTES] for start in range(0, len(text), VLR_BYTES))
        return [laspy.VLR(*STAMP, "Added fields and class names", part) for part in parts]

    def new_records(self, count: int, colours: dict[str, np.ndarray]) -> laspy.PackedPointRecord:
        records = np.zeros(count, self.dtype)
        for name, values in colours.items():
            records[name] = values * np.uint16(257)
        return laspy.PackedPointRecord(records, self.writer.header.point_format)

    def fill_in(self, points: laspy.PackedPointRecord, added: dict[str, np.ndarray]) -> None:
        for field in self.changes.fields:
            points.array[extra_name(field)] = added[field]
        if self.changes.classify:  # laspy keeps the flags that share its byte in formats 0 to 5
            points[CLASSIFICATION] = added[CLASSIFICATION]

    def append(self, points: laspy.PackedPointRecord) -> None:
        self.stored.add_bytes(points.array.view(np.uint8).data)
        try:
            self.writer.write_points(points)
        except lazrs.LazrsError as error:
            raise _write_failure(error) from None

    def close(self, evlrs: VLRList | None = None) -> None:
        written = (vlr for vlr in self.writer.header.vlrs if (vlr.user_id, vlr.record_id) == STAMP)
        for vlr, final in zip(written, self._stamp_vlrs(), strict=True):
            vlr.record_data = final.record_data  # laspy writes the header again on closing
        try:
            self.writer.write_evlrs(evlrs or VLRList())
            self.writer.close()
        except lazrs.LazrsError as error:
            raise _write_failure(error) from None
        header = self.writer.header
        if header.point_format.id < 6 and header.point_count < 1 << 32:
            # laspy leaves the counts that older readers use at zero.
            counts = header.point_count, *header.number_of_points_by_return[:5].tolist()
            self.stream.seek(107)
            self.stream.write(struct.pack("<6I", *counts))

    def finish(self) -> None:
        self.close()


def _write_failure(error: Exception) -> OSError:
    """lazrs hides the real error from writing."""
    return OSError(f"could not write compressed points ({error}); is the disk full?")


class _CopiedEvlrs(VLRList):
    """Streams extended records from their file, since waveforms can take gigabytes."""

    def __init__(self, source: LasFile, header: laspy.LasHeader) -> None:
        super().__init__(record for record in source.evlrs if not _is_rebuilt(record))
        self.source, self.header = source, header

    def write_to(self, stream: BinaryIO, *args: object, **options: object) -> int:
        start = stream.tell()
        for record in self:
            if record.start == self.source.header.start_of_waveform_data_packet_record:
                self.header.start_of_waveform_data_packet_record = stream.tell()
            copy_span(self.source.path, record.start, record.end, stream)
        return stream.tell() - start


def _copied_spans(source: np.dtype, copied: np.dtype, names: dict[str, str]) -> list[list[int]]:
    """The offset in each record, and the size, of every run of fields that stay side by side."""
    assert source.fields and copied.fields
    spans: list[list[int]] = []
    for name, new_name in names.items():
        old, new = source.fields[name][1], copied.fields[new_name][1]
        if not spans or not old - spans[-1][0] == new - spans[-1][1] == spans[-1][2]:
            spans.append([old, new, 0])
        spans[-1][2] += source[name].itemsize
    return spans


def _bytes_at(records: np.ndarray, offset: int, size: int) -> np.ndarray:
    return records.getfield(f"V{size}", offset)


class LasCopy(_LasWriter):
    """Keeps the stored integers, the point format, the extra fields and the header's records."""

    def __init__(self, changes: Changes, stream: BufferedWriter, source: LasFile) -> None:
        super().__init__(changes, stream)
        self.source = source
        header = copy(source.header)  # a deep copy is slow, which many small files feel
        header.vlrs = []
        header.version = max(header.version, VERSION)
        number = source.standard.id
        number = WITH_COLOUR.get(number, number) if changes.recolour else number
        header.point_format = laspy.PointFormat(number)
        renamed = self.extra_names({name: name for name in source.extras}, header.point_format)
        extras = {}
        for old, new in renamed.items():
            extras[new] = extra = ExtraBytesStruct.from_buffer_copy(source.extras[old])
            if new != extra.name.decode(errors="replace"):
                extra.name = new.encode()[:NAME_BYTES]
        replaced = {*source.extras, *(RGB if changes.recolour else ())}
        names = {n: n for n in source.dtype.names or () if n not in replaced} | renamed
        vlrs = [
            laspy.VLR(vlr.user, vlr.number, vlr.description, content)
            for vlr, content in source.vlrs.items()
            if not _is_rebuilt(vlr)
        ]
        undescribed = source.dtype[UNDESCRIBED].itemsize if UNDESCRIBED in names else 0
        self.begin(header, vlrs, extras, undescribed)
        self.spans = _copied_spans(source.dtype, self.dtype, names)

    def write_rows(
        self, chunk: Chunk, added: dict[str, np.ndarray], colours: dict[str, np.ndarray]
    ) -> None:
        points = self.new_records(len(chunk), colours)
        for old, new, size in self.spans:  # several times faster than field by field
            _bytes_at(points.array, new, size)[:] = _bytes_at(chunk.records, old, size)
        self.fill_in(points, added)
        self.append(points)

    def finish(self) -> None:
        self.close(_CopiedEvlrs(self.source, self.writer.header))
        # lazrs can garble the waveform fields when scanner channels alternate.
        at_risk = self.compress and self.writer.header.point_format.id >= 9
        if at_risk and stored_checksum(LasFile(Path(self.stream.name))) != str(self.stored):
            raise EaseError(
                f"{self.source.path} has waveform fields that lazrs cannot compress exactly; "
                "write .las."
            )


def _beyond_points(source: CloudFile) -> list[str]:
    if not isinstance(source, PlyFile):
        return [] if source.faces() is None else ["faces"]
    elements = [e.name for e in source.header.elements if e.count and e is not source.points]
    return elements + [p.name for p in source.points.properties if p.length_dtype is not None]


class LasFromAny(_LasWriter):
    """Attributes go to the standard field of their name if they fit, else to extra fields."""

    def __init__(self, changes: Changes, stream: BufferedWriter) -> None:
        super().__init__(changes, stream)
        self.source = source = changes.source
        coloured = changes.recolour or bool(source.colour_columns)
        number = 8 if "nir" in source.field_names else 7 if coloured else 6
        header = laspy.LasHeader(version=VERSION, point_format=number)
        header.generating_software = "ease"
        header.global_encoding.wkt = True
        header.scales, header.offsets = self._grid()
        self.standard = self._fitting_columns(header.point_format)
        wishes = {
            column: field.encode("ascii", "replace").decode()
            for column, field in source.field_of_column.items()
            if column not in self.standard
        }
        self.extras = self.extra_names(wishes, header.point_format)
        types = {c: np.dtype("f4") if t == "f2" else t for c, t in source.columns.items()}
        extras = {name: _describe(name, types[column]) for column, name in self.extras.items()}
        if source.stated_crs is not None:
            header.vlrs.append(WktCoordinateSystemVlr(las_wkt(source.stated_crs)))
        if not changes.subset and (lost := _beyond_points(source)):
            changes.note(f"LAS has no place for {', '.join(lost)}; write .ply to keep everything.")
        self.begin(header, list(header.vlrs), extras)

    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        """The finest decimal step at which 32 bits reach every point, and a whole offset."""
        extremes = self.source.statistics.summary.extremes
        if not len(extremes):
            return np.full(3, COARSEST_SCALE), np.zeros(3)
        offsets = np.round(extremes.min(axis=0) / 2 + extremes.max(axis=0) / 2)
        reach = np.abs(extremes - offsets).max(axis=0).clip(1)
        if reach.max() > 2e9 * COARSEST_SCALE:
            raise EaseError(f"{self.source.path} spans too far for LAS to keep exact; write .ply.")
        return 10.0 ** np.ceil(np.log10(reach / 2e9)), offsets

    def _fitting_columns(self, point_format: laspy.PointFormat) -> dict[str, str]:
        source = self.source
        dimensions = {d.name: d for d in point_format.dimensions[3:] if d.name not in RGB}
        names = {field.lower(): column for column, field in source.field_of_column.items()}
        own = source.own_columns.values()
        fitting = {c: name for name, c in names.items() if name in dimensions and c not in own}
        for chunk in source.chunks() if fitting else ():
            for column, name in list(fitting.items()):
                values, dimension = chunk.column(column).astype(np.float64), dimensions[name]
                exact = values.round().clip(dimension.min, dimension.max) == values
                if name != "gps_time" and not exact.all():
                    del fitting[column]
        if all(source.columns[column] in ("u1", "u2") for column in source.colour_columns):
            fitting |= dict(zip(source.colour_columns, RGB, strict=False))
        return fitting

    def write_rows(
        self, chunk: Chunk, added: dict[str, np.ndarray], colours: dict[str, np.ndarray]
    ) -> None:
        if not np.isfinite(chunk.xyz).all():
            raise EaseError(
                f"{self.source.path} has points without coordinates (NaN), which LAS cannot hold; "
                "write .ply."
            )
        shown = colours or ({} if chunk.rgb is None else dict(zip(RGB, chunk.rgb.T, strict=True)))
        points, header = self.new_records(len(chunk), shown), self.writer.header
        steps = np.round((chunk.xyz - header.offsets) / header.scales)
        for axis, values in zip("XYZ", steps.T, strict=True):
            points.array[axis] = values
        points["return_number"] = points["number_of_returns"] = np.ones(len(chunk), np.uint8)
        for column, name in self.standard.items():
            values = chunk.column(column)
            if name not in RGB:
                points[name] = values if name == "gps_time" else values.astype(np.int32)
            elif not colours:
                points[name] = values * np.uint16(257 if values.itemsize == 1 else 1)
        for column, name in self.extras.items():
            points.array[name] = chunk.column(column)
        self.fill_in(points, added)
        self.append(points)


def write_new_las(path: Path, xyz: np.ndarray, columns: dict[str, np.ndarray]) -> None:
    """At a step of 0.1 mm for a room, and of 1 mm for anything wider."""
    header = laspy.LasHeader(version=VERSION, point_format=7 if "red" in columns else 6)
    header.global_encoding.wkt = True
    header.offsets = np.floor(xyz.min(axis=0)) if len(xyz) else np.zeros(3)
    header.scales = np.full(3, 0.0001 if (xyz - header.offsets).max(initial=0) < 30 else 0.001)
    standard = set(header.point_format.dimension_names)
    header.add_extra_dims(
        [laspy.ExtraBytesParams(n, v.dtype) for n, v in columns.items() if n not in standard]
    )
    for vlr in header.vlrs.get("ExtraBytesVlr"):
        for extra in vlr.extra_bytes_structs:
            extra.options = 0  # laspy would record a wrong minimum and maximum
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header))
    data.xyz = xyz
    data["return_number"] = data["number_of_returns"] = np.ones(len(xyz), np.uint8)
    for name, values in columns.items():
        data[name] = values * np.uint16(257) if name in RGB else values
    data.write(path)
