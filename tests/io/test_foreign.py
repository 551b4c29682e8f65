import json
import sys
from pathlib import Path

import laspy
import numpy as np
import pytest
import trimesh
from PIL import Image
from plyfile import PlyData

from ease.core.errors import EaseError
from ease.core.types import PointCloud
from ease.io import clouds_in, open_cloud, output_name, read_cloud, write_cloud, write_copy
from ease.io.columns import COLUMNS
from ease.io.foreign import e57
from ease.io.foreign.formats import READERS
from tests.io.clouds import room
from tests.io.foreign import E57_FIELDS, save, write_e57

RANDOM = np.random.default_rng(0)
XYZ = RANDOM.random((50, 3), np.float32)
RGB = RANDOM.integers(0, 256, (50, 3), np.uint8)


def copied(path):
    """The vertices, colours and faces of a PLY copy, as another library reads them."""
    write_copy(open_cloud(path), out := path.with_name("copy.ply"), {})
    mesh = trimesh.load(out, process=False)
    return mesh.vertices, mesh.visual.vertex_colors[:, :3], getattr(mesh, "faces", None)


@pytest.mark.parametrize("suffix", READERS)
def test_copies_keep_order_precision_and_colour(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", XYZ, RGB)
    xyz, rgb, _ = copied(path)
    assert np.array_equal(xyz, XYZ) and np.array_equal(rgb, RGB)
    write_copy(open_cloud(path), tmp_path / "a.laz", {"instance": np.arange(50)})
    las = laspy.read(tmp_path / "a.laz")
    assert abs(las.xyz - XYZ).max() < 1e-8 and np.array_equal(las.green >> 8, RGB[:, 1])
    assert las["instance"].tolist() == list(range(50))


@pytest.mark.parametrize("suffix", [".e57", ".pcd", ".npy", ".glb", ".pts"])
def test_a_cut_off_file_is_refused_and_left_alone(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", XYZ, RGB)
    whole = path.read_bytes()
    for size in 5, len(whole) // 3, len(whole) * 9 // 10:
        path.write_bytes(whole[:size])
        with pytest.raises(EaseError, match=path.name) as error:
            open_cloud(path)
        assert "\n" not in str(error.value) and path.read_bytes() == whole[:size]


def test_e57_scans_are_moved_by_their_poses(tmp_path, monkeypatch):
    monkeypatch.setattr(e57, "BLOCK_POINTS", 16)
    first = dict(zip(E57_FIELDS, XYZ.T.astype(float), strict=False))
    second = first | {"intensity": XYZ[:, 0], "cartesianInvalidState": np.arange(50) % 2 * 2}
    quarter_turn = np.array([1, 0, 0, 1]) / np.sqrt(2)
    pose = {"rotation": quarter_turn, "translation": np.array([500_000.0, 0, 1])}
    write_e57(tmp_path / "a.e57", (first, {}), (second, pose))
    source = open_cloud(tmp_path / "a.e57")
    x, y, z = XYZ[::2].T.astype(float)
    expected = np.vstack([XYZ, np.column_stack([500_000 - y, x, z + 1])])
    assert abs(np.vstack([chunk.xyz for chunk in source.chunks()]) - expected).max() < 1e-9
    fields = source.read_fields("scan", "intensity")
    assert fields["scan"].tolist() == [0] * 50 + [1] * 25
    assert fields["intensity"].tolist() == [0] * 50 + x.tolist()


def test_obj_keeps_its_vertices_across_materials(tmp_path):
    (folder := tmp_path / "scan").mkdir()
    Image.new("RGB", (2, 2), (10, 200, 30)).save(folder / "green.png")
    Image.new("RGB", (2, 2), (1, 2, 3)).save(tmp_path / "outside.png")
    (folder / "a.mtl").write_text(
        "newmtl a\nmap_Kd green.png\nnewmtl b\nKd 1 0 0\nmap_Kd ../outside.png\n"
    )
    (folder / "a.obj").write_text(
        "mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 1\n"
        "usemtl a\nf -4/1 -3/2 -2/1 -1/2\n"
        "v 0 0 1\nv 1 0 1\nv 1 1 1\nusemtl b\nf 5/1 6/1 7/2\nv 9 9 9\n"
    )
    xyz, rgb, faces = copied(folder / "a.obj")
    assert xyz.sum(axis=1).tolist() == [0, 1, 2, 1, 1, 2, 3, 27]
    assert faces.tolist() == [[0, 1, 2], [0, 2, 3], [4, 5, 6]]
    assert rgb[:7].tolist() == [[10, 200, 30]] * 4 + [[255, 0, 0]] * 3


def test_glb_parts_stand_where_their_nodes_put_them(tmp_path):
    box, scene = trimesh.creation.box(), trimesh.Scene()
    box.visual.vertex_colors = RGB[:8]
    box.vertex_attributes["label"] = np.arange(8, dtype=np.float32)
    for step in range(5):
        scene.add_geometry(box, transform=trimesh.transformations.translation_matrix([step, 0, 0]))
    scene.export(path := tmp_path / "a.glb")
    xyz, rgb, faces = copied(path)
    assert np.array_equal(xyz, np.vstack([box.vertices + np.eye(3)[0] * n for n in range(5)]))
    assert np.array_equal(faces, np.vstack([box.faces + 8 * n for n in range(5)]))
    assert np.array_equal(rgb, np.tile(RGB[:8], (5, 1)))
    assert open_cloud(path).read_fields("label")["label"].tolist() == list(range(8)) * 5
    assert np.ptp(read_cloud(path).xyz, axis=0).tolist() == [5, 1, 1]


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        ({"buffers": [{"uri": "beside.bin", "byteLength": 4}]}, "another file"),
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "uncompressed"),
    ],
)
def test_glb_that_cannot_be_read_alone(tmp_path, tree, cause):
    text = json.dumps(tree).encode()
    sizes = np.array([2, 20 + len(text), len(text)], "<u4").tobytes()
    (tmp_path / "a.glb").write_bytes(b"glTF" + sizes + b"JSON" + text)
    with pytest.raises(EaseError, match=cause):
        open_cloud(tmp_path / "a.glb")


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickled_arrays_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[Toucher(tmp_path / "ran")] * 3]))
    with pytest.raises(EaseError, match="array of numbers"):
        open_cloud(tmp_path / "a.npy")
    assert not (tmp_path / "ran").exists()


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    path = save(tmp_path / "a.e57", XYZ, RGB)
    monkeypatch.delitem(sys.modules, e57.__name__)
    monkeypatch.setitem(sys.modules, "pye57", None)
    with pytest.raises(EaseError, match=r"needs pye57.*pip install.*\[formats\]"):
        open_cloud(path)


def test_a_folder_stands_for_its_clouds_alone(tmp_path):
    def names(**options):
        return " ".join(path.name for path in clouds_in(tmp_path, **options))

    (tmp_path / "classes.txt").write_text("1 chair 255 0 0\n" * 9)
    (tmp_path / "notes.txt").write_text("Scanned on 2 May\n")
    (tmp_path / "table.csv").write_text(",".join(COLUMNS) + "\n" + "1,chair,1,1,1\n" * 9)
    np.savetxt(tmp_path / "pose.txt", np.eye(4))
    np.save(tmp_path / "labels.npy", np.arange(50))
    for name in "a.txt", "b.e57", "c.obj", "d.npy":
        save(tmp_path / name, XYZ, RGB)
    assert names() == names(labelled=True) == "a.txt b.e57 c.obj d.npy"
    assert list(map(output_name, clouds_in(tmp_path))) == ["a.ply", "b.laz", "c.ply", "d.ply"]
    write_cloud(tmp_path / "c.ply", PointCloud(XYZ))
    assert (names(), names(labelled=True)) == ("b.e57 c.ply", "c.ply")


def test_predict_finds_the_objects_of_the_ply(ease, tmp_path):
    xyz = room()[::4].astype(np.float32)
    rgb = (40 * xyz).clip(0).astype(np.uint8)
    (scans := tmp_path / "scans").mkdir()
    write_cloud(scans / "a.ply", PointCloud(xyz, rgb))
    save(scans / "b.e57", xyz, rgb)
    save(scans / "c.xyz", xyz, rgb)
    ease("predict", scans, "-o", "out")
    expected = PlyData.read("out/a.ply")["vertex"]["scalar_instance"]
    assert expected.max() >= 0
    assert np.array_equal(laspy.read("out/b.laz")["instance"], expected)
    assert np.array_equal(PlyData.read("out/c.ply")["vertex"]["scalar_instance"], expected)


def test_prepare_and_edges_take_labels_from_text(ease):
    xyz = room()[::10]
    rows = np.column_stack([xyz, xyz[:, 0] // 2 + 1])
    Path("scans").mkdir()
    np.savetxt("scans/a.csv", rows, "%.4f", ";", header="x;y;z;object", comments="")
    ease("prepare", "mine", "--source", "scans", "--instance-field", "object", "--workers", 1)
    ease("edges", "scans/a.csv", "-o", "a.ply", "--instance-field", "object")
    vertices = PlyData.read("a.ply")["vertex"]
    assert np.array_equal(vertices["scalar_object"], rows[:, 3]) and vertices["scalar_edge"].any()


def test_other_programs_files(test_data):
    counts = {p.name: len(read_cloud(p).xyz) for p in clouds_in(test_data / "more-formats")}
    assert len(counts) == 13
    assert counts["region_growing_rgb_tutorial.pcd"] == 640 * 480
    assert (counts["A_moved_B.e57"], counts["test.pts"], counts["autzen-utm.pcd"]) == (6, 19, 1065)
