"""Reading binary glTF: every mesh and point set of its scene, where its node puts it."""

import json
from io import BytesIO
from pathlib import Path

import numpy as np
import trimesh
from trimesh.visual.color import to_rgba

from ease.core.errors import EaseError
from ease.io.foreign.file import Block, ForeignFile, parsing
from ease.io.foreign.meshes import (
    NO_TRIANGLES,
    UNPAINTED,
    material_colours,
    mesh_file,
)
from ease.io.source import TRUNCATED

_Part = trimesh.Trimesh | trimesh.PointCloud
# trimesh would read zeros or unscaled integers from these.
_COMPRESSIONS = ("draco", "meshopt", "quantization")


def read(path: Path) -> ForeignFile:
    content = path.read_bytes()
    with parsing("GLB"):
        _check_plain(content)
        # Given no name and no resolver, trimesh cannot open what the file refers to.
        scene = trimesh.load_scene(BytesIO(content), "glb", process=False)
        nodes = scene.graph.geometry_nodes  # a mesh's nodes come last first
        placed = [
            (scene.graph[node][0], part)
            for name, part in scene.geometry.items()
            for node in reversed(nodes.get(name, []))
            if isinstance(part, _Part)
        ]
        if not placed:
            raise EaseError("has no mesh or points in its scene; export it again.")
        xyz, triangles, count = [], [], 0
        for matrix, part in placed:
            faces = np.asarray(getattr(part, "faces", NO_TRIANGLES))
            if ((faces < 0) | (faces >= len(part.vertices))).any():
                raise EaseError("has faces that use points it does not hold; export it again.")
            mirrored = np.linalg.det(matrix) < 0
            triangles.append((faces[:, ::-1] if mirrored else faces) + count)
            xyz.append(np.asarray(part.vertices) @ matrix[:3, :3].T + matrix[:3, 3])
            count += len(part.vertices)
        parts = [part for _, part in placed]
        rgb = np.concatenate([_colours(part) for part in parts])
        shown = None if (rgb == UNPAINTED).all() else rgb
        return mesh_file(path, np.vstack(xyz), shown, np.vstack(triangles), _fields(parts), "y")


def _check_plain(content: bytes) -> None:
    if not content.startswith(b"glTF"):
        raise EaseError("is not binary glTF; export it as .glb.")
    size, tree_size = (int.from_bytes(content[at : at + 4], "little") for at in (8, 12))
    if len(content) < size:
        raise EaseError(TRUNCATED)
    tree = json.loads(content[20 : 20 + tree_size])
    for extension in tree.get("extensionsRequired", ()):
        if any(word in extension for word in _COMPRESSIONS):
            raise EaseError(f"is compressed with {extension[:40]!r}; export it uncompressed.")
    if not all(item.get("uri", "data:").startswith("data:") for item in tree.get("buffers", ())):
        raise EaseError("keeps its geometry in another file; export it with everything embedded.")


def _colours(part: _Part) -> np.ndarray:
    visual, count = part.visual, len(part.vertices)
    colours = None
    if isinstance(visual, trimesh.visual.TextureVisuals):
        stored = visual.vertex_attributes.data.get("color")
        colours = material_colours(visual, count) if stored is None else to_rgba(stored)
    elif visual is not None and visual.kind == "vertex":
        colours = np.asarray(visual.vertex_colors)
    if colours is None or len(colours) != count:
        return np.full((count, 3), UNPAINTED, np.uint8)
    return colours[:, :3]


def _fields(parts: list[_Part]) -> Block:
    """The scalar attributes that all parts have. glTF starts their names with an underscore."""
    tables = [getattr(part, "vertex_attributes", {}) for part in parts]
    return {
        name.removeprefix("_"): np.concatenate([table[name].ravel() for table in tables])
        for name in tables[0]
        if all(name in t and t[name].size == len(t[name]) for t in tables)
    }
