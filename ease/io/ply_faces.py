"""Giving faces to a PLY file that holds only points."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from ease.core.files import atomic_path
from ease.io.ply_header import BYTE_ORDERS, Element, Property, read_header


def face_element(count: int, byte_order: str) -> Element:
    corners = Property("vertex_indices", np.dtype(byte_order + "i4"), np.dtype("u1"))
    return Element("face", count, [corners])


def binary_faces(triangles: np.ndarray, byte_order: str) -> bytes:
    rows = np.empty(len(triangles), [("size", "u1"), ("corners", byte_order + "i4", 3)])
    rows["size"], rows["corners"] = 3, triangles
    return rows.tobytes()


def copy_with_faces(points: Path, triangles: np.ndarray, out: Path) -> None:
    with points.open("rb") as source, atomic_path(out) as partial, partial.open("wb") as stream:
        header = read_header(source)
        order = BYTE_ORDERS[header.encoding]
        faces = face_element(len(triangles), order)
        stream.write(replace(header, elements=[*header.elements, faces]).encode())
        shutil.copyfileobj(source, stream)
        if header.is_text:
            np.savetxt(stream, triangles, "3 %d %d %d")
        else:
            stream.write(binary_faces(triangles, order))
