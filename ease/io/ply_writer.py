"""Writing a PLY copy of any file."""

import re
from dataclasses import replace
from io import BufferedWriter

import numpy as np
from msgspec.structs import replace as restamp

from ease.core.errors import EaseError
from ease.io.changes import CLASSIFICATION, Changes, Writer, copy_span
from ease.io.ply import RAW_ROW, ROW_SPAN, PlyFile
from ease.io.ply_faces import binary_faces, face_element
from ease.io.ply_header import BYTE_ORDERS, Element, Header, Property
from ease.io.source import RGB, SCALAR_PREFIX, Chunk, naming


def _as_words(values: np.ndarray) -> list[bytes]:
    distinct, index = np.unique(values, return_inverse=True)  # few, and slow to format
    return distinct.astype("S32")[index].tolist()


class _PlyWriter(Writer):
    def begin(self, header: Header, position: int, kept: list[Property]) -> None:
        order = BYTE_ORDERS[header.encoding]
        new = [
            Property(n, np.dtype(order + dtype.str[1:])) for n, dtype in self.new_columns().items()
        ]
        self.points = replace(header.elements[position], properties=kept + new)
        elements = [*header.elements[:position], self.points, *header.elements[position + 1 :]]
        self.header = replace(header, elements=elements)
        self.stream.write(self._encode_header())

    def new_columns(self) -> dict[str, np.dtype]:
        colours = dict.fromkeys(RGB if self.changes.recolour else (), np.dtype("u1"))
        codes = {CLASSIFICATION: np.dtype("u1")} if self.changes.classify else {}
        fields = self.changes.fields | codes
        return colours | {SCALAR_PREFIX + name: dtype for name, dtype in fields.items()}

    def _encode_header(self) -> bytes:
        """Always as long, so that the count and the checksums can be filled in at the end."""
        header = replace(self.header, stamp=self.stamped(self.header.stamp))
        if self.changes.subset:
            padding = "comment selected points " + "." * (12 - len(str(self.written)))
            points = replace(self.points, count=self.written)
            header = replace(header, elements=[points], comments=[*header.comments, padding])
        return header.encode()

    def append(self, rows: bytes | memoryview) -> None:
        self.stored.add_bytes(rows)
        self.stream.write(rows)

    def write_columns(self, columns: list[np.ndarray]) -> None:
        self.append(np.rec.fromarrays(columns, dtype=self.points.dtype).view(np.uint8).data)

    def finish(self) -> None:
        self.stream.seek(0)
        self.stream.write(self._encode_header())


class PlyCopy(_PlyWriter):
    """Keeps the encoding, every stored value and the other elements as they are."""

    def __init__(self, changes: Changes, stream: BufferedWriter, source: PlyFile) -> None:
        super().__init__(changes, stream)
        self.source = source
        properties = source.points.properties
        wishes = {item.name: item.name for item in properties}
        self.names = changes.survivors(wishes, list(self.new_columns()))
        self.kept_cells = [i for i, item in enumerate(properties) if item.name in self.names]
        kept = [
            replace(properties[i], name=self.names[properties[i].name]) for i in self.kept_cells
        ]
        stamp = restamp(changes.stamp, crs=source.stamp.crs)
        self.begin(replace(source.header, stamp=stamp), source.position, kept)
        if not changes.subset:
            copy_span(source.path, source.offsets[0], source.offsets[source.position], stream)

    def write_rows(
        self, chunk: Chunk, added: dict[str, np.ndarray], colours: dict[str, np.ndarray]
    ) -> None:
        new = [*colours.values(), *added.values()]
        source = self.source
        if not (self.header.is_text or source.points.has_lists):
            self.write_columns([chunk.records[column] for column in self.names] + new)
            return
        properties = self.points.properties[len(self.kept_cells) :]
        new = [values.astype(item.dtype) for values, item in zip(new, properties, strict=True)]
        if self.header.is_text:
            self._write_text(chunk.records[RAW_ROW].tolist(), new)
            return
        cells = [values[:, None].view(np.uint8) for values in new]
        tails = np.hstack([np.empty((len(chunk), 0), np.uint8), *cells])
        kept = [item.name in self.names for item in source.points.properties]
        with naming(source.path):
            self.append(source.rebuild_rows(chunk.records[ROW_SPAN], kept, tails).data)

    def _write_text(self, rows: list[bytes], new: list[np.ndarray]) -> None:
        if len(self.kept_cells) < len(self.source.points.properties):
            split = map(self.source.cells, rows)
            rows = [b" ".join([cells[i] for i in self.kept_cells]) for cells in split]
        lines = map(b" ".join, zip(rows, *map(_as_words, new), strict=True))
        self.append(b"\n".join(lines) + b"\n")

    def finish(self) -> None:
        if not self.changes.subset:
            source = self.source
            end = source.path.stat().st_size
            copy_span(source.path, source.offsets[source.position + 1], end, self.stream)
        super().finish()


class PlyFromAny(_PlyWriter):
    """Double coordinates, a property for each attribute, any faces, and the CRS in a comment."""

    def __init__(self, changes: Changes, stream: BufferedWriter) -> None:
        super().__init__(changes, stream)
        source = changes.source
        wishes = {
            column: SCALAR_PREFIX + re.sub(r"[^!-~]", "_", field)
            for column, field in source.field_of_column.items()
        }
        wishes |= dict(zip(source.colour_columns, RGB, strict=False))
        wishes |= dict(zip(source.normal_columns, ("nx", "ny", "nz"), strict=False))
        names = changes.survivors(wishes, list(self.new_columns()))
        self.types = {column: self._ply_type(column) for column in names}
        kept = [Property(axis, np.dtype("<f8")) for axis in "xyz"]
        kept += [Property(name, self.types[column]) for column, name in names.items()]
        crs = source.stated_crs
        stamp = restamp(changes.stamp, crs=None if crs is None else crs.to_wkt())
        self.faces = None if changes.subset else source.faces()
        elements = [Element("vertex", source.count)]
        elements += [] if self.faces is None else [face_element(len(self.faces), "<")]
        self.begin(Header("binary_little_endian", elements, [], stamp), 0, kept)

    def _ply_type(self, column: str) -> np.dtype:
        source = self.changes.source
        dtype = source.columns[column]
        if column in source.colour_columns and 0 < (source.statistics.colour_peak or 0) <= 255:
            return np.dtype("u1") if dtype.kind == "u" else dtype
        return np.dtype("<f8") if dtype.itemsize == 8 else dtype  # PLY has no 64-bit integers

    def write_rows(
        self, chunk: Chunk, added: dict[str, np.ndarray], colours: dict[str, np.ndarray]
    ) -> None:
        kept = {column: chunk.column(column) for column in self.types}
        for column, values in kept.items():
            if values.dtype.kind != "f" and max(int(values.max()), -int(values.min())) > 1 << 53:
                raise EaseError(
                    f"{chunk.source.path} has values in {column!r} that are too large for PLY; "
                    "write .las or .laz."
                )
        self.write_columns([*chunk.xyz.T, *kept.values(), *colours.values(), *added.values()])

    def finish(self) -> None:
        if self.faces is not None:
            self.stream.write(binary_faces(self.faces, "<"))
        super().finish()
