"""Where the parts of a LAS file lie, checked against its size before laspy believes the header."""

import struct
from dataclasses import dataclass
from typing import BinaryIO

import laspy
import lazrs

from ease.core.errors import EaseError
from ease.io.source import TRUNCATED, UNCOUNTED

VLR_HEAD = struct.Struct("<2x16sHH32s")
EVLR_HEAD = struct.Struct("<2x16sHQ32s")
MAX_RECORDS = 65_535
MAX_HEADER_BYTES = 64 << 20
MAX_CHUNKS = 10_000_000
UNCHUNKED = 1  # LASzip's first compressor


@dataclass(frozen=True)
class Record:
    """A variable-length record. laspy rewrites those it understands, so we copy the bytes."""

    user: str
    number: int
    description: bytes
    start: int
    content_start: int
    end: int

    @property
    def kind(self) -> tuple[str, int]:
        return self.user, self.number

    def read(self, stream: BinaryIO) -> bytes:
        stream.seek(self.content_start)
        return stream.read(min(self.end - self.content_start, MAX_HEADER_BYTES))


def _list_records(
    stream: BinaryIO, head: struct.Struct, start: int, count: int, limit: int
) -> list[Record]:
    if count > MAX_RECORDS:
        raise EaseError(f"claims {count:,} header records, so it is damaged; export it again.")
    records = []
    for _ in range(count):
        if start + head.size > limit:
            raise EaseError(TRUNCATED)
        stream.seek(start)
        user, number, length, description = head.unpack(stream.read(head.size))
        if (end := start + head.size + length) > limit:
            raise EaseError(TRUNCATED)
        name = user.split(b"\0")[0].decode("ascii", "replace").replace("\ufffd", "?")
        records.append(Record(name, number, description, start, start + head.size, end))
        start = end
    return records


def list_vlrs(stream: BinaryIO, size: int) -> list[Record]:
    if size < 227:
        raise EaseError(TRUNCATED)
    stream.seek(94)
    header_size, point_start, count = struct.unpack("<HII", stream.read(10))
    if not header_size <= point_start <= min(size, MAX_HEADER_BYTES):
        raise EaseError(TRUNCATED)
    return _list_records(stream, VLR_HEAD, header_size, count, point_start)


def list_evlrs(stream: BinaryIO, header: laspy.LasHeader, size: int) -> list[Record]:
    start, count = header.start_of_first_evlr, header.number_of_evlrs
    if header.version.minor == 3 and header.global_encoding.waveform_data_packets_internal:
        start = header.start_of_waveform_data_packet_record
        count = int(header.offset_to_point_data <= start < size)
    return _list_records(stream, EVLR_HEAD, start, count, size)


def check_plain_count(header: laspy.LasHeader, end: int) -> None:
    stored, rest = divmod(end - header.offset_to_point_data, header.point_format.size)
    if stored < header.point_count:
        raise EaseError(TRUNCATED)
    if stored > header.point_count and not rest:
        raise EaseError(UNCOUNTED)


def check_compression(stream: BinaryIO, header: laspy.LasHeader, settings: bytes, size: int) -> int:
    """Refuse what would crash or exhaust the decoder. Returns the points in the largest chunk."""
    if int.from_bytes(settings[:2], "little") == UNCHUNKED:
        raise EaseError(
            "uses the unchunked compression of LASzip 1, which lazrs cannot decode; "
            "save it again with a current laszip or PDAL."
        )
    vlr = lazrs.LazVlr(settings)
    if vlr.item_size() != header.point_format.size:
        raise EaseError("has a header that contradicts its compression; export it again.")
    start = header.offset_to_point_data
    stream.seek(start)
    table = int.from_bytes(stream.read(8), "little", signed=True)
    if table == -1:  # written to a stream, which puts the position last
        stream.seek(size - 8)
        table = int.from_bytes(stream.read(8), "little", signed=True)
    if not start < table <= size - 8:
        raise EaseError(TRUNCATED)
    stream.seek(table + 4)
    if int.from_bytes(stream.read(4), "little") > min(table - start, MAX_CHUNKS):
        raise EaseError(TRUNCATED)
    stream.seek(start)
    chunks = [chunk for chunk in lazrs.read_chunk_table(stream, vlr) if chunk[1]]
    counts = [points for points, _ in chunks]
    if sum(counts) < header.point_count or sum(length for _, length in chunks) > table - start:
        raise EaseError(TRUNCATED)
    if not header.point_count or sum(counts[:-1]) > header.point_count:
        raise EaseError(UNCOUNTED)
    return max(counts)


def extra_name(field: str) -> str:
    """The extra field that holds one of ours. PDAL would take `class` for Classification."""
    return "class_id" if field == "class" else field
