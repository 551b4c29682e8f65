"""A mesh's faces shared out among its objects, and those objects as GLB."""

from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.files import write_bytes
from ease.core.types import BACKGROUND
from ease.export.segmented import Colouring, Segmented
from ease.export.thinning import point_colours
from ease.geometry.frame import TURNS
from ease.io.foreign.formats import INSTALL_FORMATS
from ease.io.marks import GENERATOR


class ObjectFaces:
    """The triangles whose three corners are in one object."""

    def __init__(self, segmented: Segmented, triangles: np.ndarray) -> None:
        self.rows = np.concatenate([part.rows for part in segmented.parts("Reading faces")])
        corners = self.rows[triangles]
        self.triangles = triangles
        self.owner = np.where((corners == corners[:, :1]).all(axis=1), corners[:, 0], BACKGROUND)

    def of(self, rows: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """The points of the objects in these table rows, and triangles that index them."""
        points = np.flatnonzero(np.isin(self.rows, rows))
        return points, np.searchsorted(points, self.triangles[np.isin(self.owner, rows)])


def object_faces(segmented: Segmented) -> ObjectFaces | None:
    triangles = segmented.sources.first.faces()
    return None if triangles is None else ObjectFaces(segmented, triangles)


def write_glb(segmented: Segmented, out: Path, colouring: Colouring | None) -> int:
    """One named mesh for each object with faces, in metres with Y up. Returns their number."""
    try:
        import trimesh
    except ImportError:
        raise EaseError(f"Writing GLB needs trimesh; {INSTALL_FORMATS}.") from None
    path = segmented.sources.first.path
    if (faces := object_faces(segmented)) is None:
        raise EaseError(f"{path} has no faces, which GLB needs; write .ply or .html instead.")
    colouring = colouring or ("photo" if "photo" in segmented.colourings else "instance")
    pieces = [
        (
            segmented.to_metres(part.survey, part.chunk.xyz),
            point_colours(segmented, part, colouring),
        )
        for part in segmented.parts("Reading points")
    ]
    xyz, rgb = map(np.concatenate, zip(*pieces, strict=True))
    linear = np.rint(255 * _linear(rgb / 255)).astype(np.uint8)
    scene = trimesh.Scene()
    for row in np.unique(faces.owner[faces.owner >= 0]):
        points, triangles = faces.of(row)
        vertices = xyz[points] @ TURNS["y"]
        mesh = trimesh.Trimesh(vertices, triangles, vertex_colors=linear[points], process=False)
        scene.add_geometry(mesh, geom_name=segmented.object_name(row))
    if not scene.geometry:
        raise EaseError(f"No chosen object of {path} has a face, so there is nothing to write.")
    write_bytes(out, trimesh.exchange.gltf.export_glb(scene, tree_postprocessor=_sign))
    return len(scene.geometry)


def _linear(srgb: np.ndarray) -> np.ndarray:
    """glTF takes the colours of vertices to be linear."""
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def _sign(tree: dict) -> None:
    """First in the file, where `is_ours` looks for it."""
    entries = {"asset": None} | tree | {"asset": tree["asset"] | {"generator": GENERATOR}}
    tree.clear()
    tree.update(entries)
