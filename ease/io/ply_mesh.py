"""Decoding faces and writing new PLY files. The only module that uses plyfile, which is GPL."""

from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
from plyfile import PlyData, PlyElement, PlyParseError

from ease.core.errors import EaseError
from ease.io.ply_header import Element, Header
from ease.io.ply_rows import read_uniform

CORNER_LISTS = ("vertex_indices", "vertex_index")


def read_triangles(
    stream: BinaryIO, header: Header, offsets: list[int], point_count: int
) -> np.ndarray | None:
    """The faces as int32 [triangles, 3], with larger polygons cut into fans."""
    for index, element in enumerate(header.elements):
        lists = [item.name for item in element.properties if item.length_dtype is not None]
        name = next((name for name in lists if name in CORNER_LISTS), None)
        if element.name != "face" or name is None or not element.count:
            continue
        stream.seek(offsets[index])
        rows = None if header.is_text else read_uniform(stream, element, element.count)
        if rows is not None:
            groups = [rows[name]]
        else:
            body = stream.read(offsets[index + 1] - offsets[index])
            groups = _polygons_by_size(body, header, element, name)
        fans = [group[:, [0, k - 1, k]] for group in groups for k in range(2, group.shape[1])]
        triangles = np.concatenate([np.empty((0, 3), np.int64), *fans])
        if ((triangles < 0) | (triangles >= point_count)).any():
            raise EaseError("has faces that use points it does not hold; export it again.")
        return triangles.astype(np.int32)
    return None


def _polygons_by_size(body: bytes, header: Header, element: Element, name: str) -> list[np.ndarray]:
    if header.is_text:
        body = b"\n".join(line for line in body.splitlines() if line.strip())
    alone = Header(header.encoding, [Element("face", element.count, element.properties)])
    try:
        polygons = PlyData.read(BytesIO(alone.encode() + body))["face"][name]
    except (PlyParseError, ValueError, OverflowError) as error:
        raise EaseError(f"has faces that cannot be read ({error}); export it again.") from None
    sizes = np.array(list(map(len, polygons)))
    return [np.stack(polygons[sizes == size]) for size in np.unique(sizes)]


def write_new_ply(path: Path, columns: dict[str, np.ndarray], faces: np.ndarray | None) -> None:
    vertices = np.rec.fromarrays(
        list(columns.values()), dtype=[(n, v.dtype) for n, v in columns.items()]
    )
    elements = [PlyElement.describe(vertices, "vertex")]
    if faces is not None:
        rows = np.empty(len(faces), [(CORNER_LISTS[0], "i4", (3,))])
        rows[CORNER_LISTS[0]] = faces
        elements.append(PlyElement.describe(rows, "face"))
    PlyData(elements, byte_order="<").write(str(path))
