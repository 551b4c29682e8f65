import sys
from pathlib import Path

import laspy
import numpy as np
import pytest
from plyfile import PlyData

from ease.core.types import PointCloud
from ease.io import write_cloud
from tests.export.village import write_segmented

trimesh = pytest.importorskip("trimesh")
SIZES = {0: (1, 2, 3), 3: (2, 2, 0.5), -1: (1, 1, 1)}


def write_mesh(text=False, byte_order="<"):
    """Three boxes with their corners shuffled, and one face that joins them."""
    boxes = [
        trimesh.creation.box(size).apply_translation([4 * id, 0, 0]) for id, size in SIZES.items()
    ]
    mesh, order = trimesh.util.concatenate(boxes), np.random.default_rng(0).permutation(24)
    faces = np.argsort(order)[np.vstack([mesh.faces, [0, 8, 16]])].astype(np.int32)
    write_cloud(Path("new.ply"), PointCloud(np.float32(mesh.vertices[order]), faces=faces))
    PlyData(PlyData.read("new.ply").elements, text, byte_order).write("raw.ply")
    return write_segmented(Path("raw.ply"), Path("mesh.ply"), np.repeat(list(SIZES), 8)[order])


def assert_is_box(mesh, size):
    assert len(mesh.faces) == 12 and mesh.volume == pytest.approx(np.prod(size))
    assert mesh.extents == pytest.approx(size)


@pytest.mark.parametrize("encoding", [(False, "<"), (False, ">"), (True, "=")])
def test_objects_are_cut_out_with_their_faces(ease, encoding):
    mesh = write_mesh(*encoding)
    for _ in range(2):
        ease("export", mesh, "-o", "one.ply", "--instance", 3, "--colour", "class")
    assert_is_box(trimesh.load("one.ply"), SIZES[3])
    ease("export", mesh, "-o", "objects")
    files = {int(path.stem[-1]): path for path in Path("objects").iterdir()}
    assert files.keys() == {0, 3}
    for id, path in files.items():
        assert_is_box(trimesh.load(path), SIZES[id])


def test_glb_has_a_mesh_for_each_object_with_y_up(ease):
    for _ in range(2):
        assert "(2 objects)" in ease("export", write_mesh(), "-o", "a.glb").stdout
    meshes = trimesh.load("a.glb").geometry
    assert [name[-2:] for name in meshes] == ["_0", "_3"]
    for mesh, (x, y, z) in zip(meshes.values(), SIZES.values(), strict=False):
        assert_is_box(mesh, (x, z, y))
        assert mesh.bounds[0, 1] >= 0 >= mesh.bounds[1, 2]


def test_glb_says_what_it_lacks(ease, village_laz, monkeypatch):
    assert "no faces" in ease("export", village_laz, "-o", "a.glb", ok=False).stderr
    mesh = write_mesh()
    monkeypatch.setitem(sys.modules, "trimesh", None)
    assert "pip install" in ease("export", mesh, "-o", "a.glb", ok=False).stderr


def test_chosen_objects_keep_every_attribute(ease, village_laz):
    ease("export", village_laz, "-o", "two.laz", "--instance", 3, "--instance", 12)
    whole = laspy.read(village_laz)
    chosen = whole.points.array[np.isin(whole.instance, [3, 12])]
    assert np.array_equal(laspy.read("two.laz").points.array, chosen)
