"""What the readers of OBJ and GLB share."""

from pathlib import Path

import numpy as np
from trimesh.visual import TextureVisuals
from trimesh.visual.color import to_rgba, uv_to_color

from ease.io.foreign.file import AXES, Block, ForeignFile
from ease.io.source import RGB

UNPAINTED = 128  # the grey of a part without colour, among parts that have it
NO_TRIANGLES = np.empty((0, 3), np.int64)


def material_colours(visual: TextureVisuals, count: int) -> np.ndarray | None:
    """uint8 [count, 3]: the texture at each vertex, or else the material's one colour."""
    material = visual.material
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if image is not None and visual.uv is not None:
        return uv_to_color(visual.uv, image)[:, :3]
    colour = getattr(material, "baseColorFactor", getattr(material, "diffuse", None))
    return None if colour is None else np.tile(to_rgba(colour)[:3], (count, 1))


def mesh_file(
    path: Path,
    xyz: np.ndarray,
    rgb: np.ndarray | None,
    triangles: np.ndarray,
    fields: Block,
    usual_up: str | None = None,
) -> ForeignFile:
    block = fields | dict(zip(AXES, xyz.T, strict=True))
    if rgb is not None:
        block.update(zip(RGB, rgb.T, strict=True))
    faces = triangles.astype(np.int32) if len(triangles) else None
    return ForeignFile(path, [block], faces=faces, usual_up=usual_up)
