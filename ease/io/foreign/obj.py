"""Reading Wavefront OBJ. Its `v` lines are the points, in their order."""

import itertools
import re
from collections import Counter
from io import StringIO
from pathlib import Path

import numpy as np
from trimesh.exchange.obj import load_obj
from trimesh.resolvers import FilePathResolver

from ease.core.errors import EaseError
from ease.io.foreign.file import ForeignFile, parsing
from ease.io.foreign.meshes import (
    NO_TRIANGLES,
    UNPAINTED,
    material_colours,
    mesh_file,
)
from ease.io.source import NORMAL_NAMES

_VERTEX = re.compile(r"^v .*", re.MULTILINE)
_POINT_LINES = re.compile(r"^vn? .*", re.MULTILINE)
_RELATIVE_FACE = re.compile(r"^f .*-", re.MULTILINE)


def read(path: Path) -> ForeignFile:
    text = path.read_text("utf-8-sig", errors="replace").replace("\t", " ")
    if not _VERTEX.search(text):
        raise EaseError("has no lines that start with 'v', so it holds no points.")
    with parsing("OBJ"):
        points = load_obj(StringIO("\n".join(_POINT_LINES.findall(text))))
        xyz, rgb = points["vertices"], points.get("vertex_colors")
        if xyz.shape[1] != 3:
            raise EaseError("has a vertex without three coordinates; export it again.")
        parts = _parts(path, text)
        fans = [_triangles(_indices(part)[part["faces"]]) for part in parts]
        triangles = np.concatenate([NO_TRIANGLES, *fans])
        rgb = _painted(parts, len(xyz)) if rgb is None else rgb
    normals = points.get("vertex_normals")  # in a mesh they belong to corners, not vertices
    fields = {}
    if not parts and normals is not None and normals.shape == xyz.shape:
        fields = dict(zip(NORMAL_NAMES[0], normals.T, strict=True))
    return mesh_file(path, xyz, rgb, triangles, fields)


def _parts(path: Path, text: str) -> list[dict]:
    """The faces of each material. The resolver opens nothing outside the file's folder."""
    if "\nf " not in text:
        return []
    text = _with_absolute_indices(text) if _RELATIVE_FACE.search(text) else text
    # trimesh splits, drops and reorders vertices, so each is given its index for a position.
    index = itertools.count()
    text = _VERTEX.sub(lambda _: f"v {next(index)} 0 0", text)
    loaded = load_obj(StringIO(text), FilePathResolver(str(path)))
    return list(loaded["geometry"].values())[::-1]


def _indices(part: dict) -> np.ndarray:
    return part["vertices"][:, 0].astype(np.int64)


def _with_absolute_indices(text: str) -> str:
    """A negative index counts back from its own line, but trimesh counts from the file's end."""
    seen: Counter[str] = Counter()

    def absolute(corner: str) -> str:
        pairs = zip(corner.split("/"), ("v", "vt", "vn"), strict=False)
        return "/".join(str(seen[kind] + 1 + int(i)) if "-" in i else i for i, kind in pairs)

    lines = text.split("\n")
    for number, line in enumerate(lines):
        keyword, _, rest = line.partition(" ")
        seen[keyword] += 1
        if keyword == "f":
            lines[number] = " ".join(["f", *map(absolute, rest.split())])
    return "\n".join(lines)


def _triangles(polygons: np.ndarray) -> np.ndarray:
    corners = [(0, k - 1, k) for k in range(2, polygons.shape[1])]
    return polygons[:, corners].reshape(-1, 3) if corners else NO_TRIANGLES


def _painted(parts: list[dict], count: int) -> np.ndarray | None:
    rgb = np.full((count, 3), UNPAINTED, np.uint8)
    for part in parts:
        visual = part["visual"]
        if visual and (colours := material_colours(visual, len(part["vertices"]))) is not None:
            rgb[_indices(part)] = colours
    return None if (rgb == rgb[0, 0]).all() else rgb
