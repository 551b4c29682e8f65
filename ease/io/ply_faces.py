"""Giving faces to a PLY file that holds only points."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from ease.core.files import atomic_path
from ease.io.ply_header import BYTE_ORDERS, Element, Property, read_header


def copy_with_faces(points: Path, triangles: np.ndarray, out: Path) -> None:
    with points.open("rb") as source, atomic_path(out) as partial, partial.open("wb") as stream:
        header = read_header(source)
        index = np.dtype(BYTE_ORDERS[header.encoding] + "i4")
        faces = Element("face", len(triangles), [Property("vertex_indices", index, np.dtype("u1"))])
        stream.write(replace(header, elements=[*header.elements, faces]).encode())
        shutil.copyfileobj(source, stream)
        if header.is_text:
            np.savetxt(stream, triangles, "3 %d %d %d")
        else:
            rows = np.empty(len(triangles), [("size", "u1"), ("corners", index, 3)])
            rows["size"], rows["corners"] = 3, triangles
            stream.write(rows.tobytes())
