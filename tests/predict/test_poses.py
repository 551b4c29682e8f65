"""However a room was turned, scaled or meshed, the model sees the same and results fit the file."""

import csv
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest
import torch
from pyproj import CRS
from scipy.spatial.transform import Rotation

import ease as library
from ease.core.types import PointCloud, Segmentation
from ease.geometry.meshes import filled_cloud
from ease.io import open_cloud, write_cloud
from ease.model.file import Model
from ease.predict.files import job
from ease.predict.segmenter import window_model, with_surfaces
from ease.predict.window import run as inference
from ease.settings import Settings
from tests.io.clouds import room, room_mesh

EXAMPLE = Path(__file__).parents[2] / "examples/room.ply"
TUMBLE = Rotation.random(None, np.random.default_rng(1)).as_matrix()
YAWS = Rotation.from_euler("z", [[10], [100], [215]], degrees=True).as_matrix()


@pytest.fixture(scope="module")
def indoor():
    return library.Segmenter.load("indoor", "cpu")


@pytest.fixture
def seen(monkeypatch):
    """Replaces the network by "all that is red is one object", and lists the clouds it is given."""
    clouds = []

    def segment(model, cloud, views=1):
        clouds.append(cloud)
        red = np.zeros(len(cloud), bool) if cloud.rgb is None else cloud.rgb[:, 0] > 128
        one = np.zeros(1, np.int32), np.ones(1, np.float32)
        return Segmentation(red.astype(np.int32) - 1, *one, model.all_names)

    monkeypatch.setattr(inference, "segment", segment)
    return clouds


def with_red_bed():
    """The room, and its colours. The top of the bed, 2 by 1.4 m along X, is red."""
    xyz = room()
    red = (np.abs(xyz - [1.1, 0.8, 0.5]) < [1, 0.7, 0.02]).all(axis=1)
    return xyz, np.outer(red, [1.0, 0, 0])


def table(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def test_the_network_gets_the_same_points_in_any_pose(indoor, seen):
    xyz = library.read_cloud(EXAMPLE).xyz.astype(float)
    for turn in np.eye(3), *YAWS, TUMBLE, np.diag([1, -1, -1]):
        indoor.predict(xyz @ turn + [5, -70, 2])
    indoor.predict(xyz @ TUMBLE * 1000, up=TUMBLE[2], units="mm")
    for cloud in seen[1:]:
        assert np.allclose(cloud.xyz, seen[0].xyz, atol=1e-4)


def test_the_command_a_path_and_a_cloud_agree(ease, indoor):
    write_cloud(Path("in.ply"), library.read_cloud(EXAMPLE).transformed(TUMBLE))
    assert "seems to point up" in ease("predict", "in.ply", "-o", "out.ply").stderr
    written = open_cloud("out.ply").read_fields("instance")["instance"]
    assert written.max() > 2 and np.array_equal(indoor.predict("in.ply").instance, written)
    assert np.mean(indoor.predict(library.read_cloud("in.ply")).instance == written) > 0.98


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("turn", "yaw"), [(YAWS[0], -10), (TUMBLE, None)])
def test_tables_and_exports_stay_in_the_files_frame(ease, seen, monkeypatch, turn, yaw, streamed):
    if streamed:
        monkeypatch.setattr(job, "DIRECT_POINTS", 0)
    xyz, rgb = with_red_bed()
    write_cloud(Path("in.ply"), PointCloud(xyz @ turn * 100, rgb))
    ease("predict", "in.ply", "-o", "out.ply", "--table", "--units", "cm")
    assert np.allclose(sorted(np.ptp(seen[0].xyz, axis=0)), [2.5, 4, 5], atol=0.05)
    [row] = table("out.csv")
    centre = [float(row[f"box_{axis}"]) for axis in "xyz"]
    assert np.allclose(centre, np.array([110, 80, 50]) @ turn, atol=4)
    size = [float(row[f"box_{side}"]) for side in ("length", "width", "height")]
    assert np.allclose(size, [200, 140, 3], atol=6)
    assert yaw is None or float(row["box_yaw"]) == pytest.approx(yaw, abs=1)
    ease("export", "out.ply", "-o", "again.csv")
    assert table("again.csv") == [row]


def test_the_record_holds_the_units_that_were_assumed(ease, seen):
    write_cloud(Path("in.ply"), PointCloud(room()))
    ease("predict", "in.ply", "-o", "out.ply")
    assert (open_cloud("out.ply").stamp.up, open_cloud("out.ply").stamp.units) == ("z", "m")


def test_a_reflection_under_the_floor_is_left_out_but_a_pit_is_not(indoor, seen):
    xyz = room()
    ghosts = xyz[xyz[:, 2] > 0.2][::20] * [1, 1, -1]
    pit = np.random.default_rng(0).uniform([3, 2, -1], [4, 3, -0.99], (len(ghosts), 3))
    indoor.predict(np.vstack([xyz, ghosts]))
    indoor.predict(np.vstack([xyz, pit]))
    assert [len(cloud) for cloud in seen] == [len(xyz), len(xyz) + len(pit)]


def test_zeros_beside_a_room_change_nothing(ease, seen):
    xyz = room()
    write_cloud(Path("in.ply"), PointCloud(np.vstack([np.add(xyz, [28, 3, 0]), 0 * xyz[::80]])))
    assert "the indoor model" in ease("predict", "in.ply", "-o", "out.ply").stderr
    assert [len(cloud) for cloud in seen] == [len(xyz)]


def test_a_coarse_mesh_is_seen_as_surfaces_and_labelled_at_its_vertices(ease, indoor, seen):
    mesh, ids = room_mesh()
    write_cloud(Path("in.ply"), mesh.transformed(TUMBLE))
    ease("predict", "in.ply", "-o", "out.ply")
    written = open_cloud("out.ply").read_fields("instance")["instance"]
    for instance in written, indoor.predict(mesh).instance:
        assert np.array_equal(instance >= 0, ids >= 0)
    for cloud in seen:
        assert np.ptp(cloud.xyz[:, 2]) == pytest.approx(2.5, abs=0.01)
        on_floor = cloud.xyz[cloud.xyz[:, 2] < 0.01, :2]
        assert len(np.unique(on_floor // 0.05, axis=0)) > 0.95 * 20 / 0.05**2


def test_faces_are_sampled_by_area_with_blended_colour():
    xyz = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0], [-3, 0, 0], [np.nan, 0, 0]])
    rgb = np.uint8([[0, 0, 0], [0, 0, 0], [200, 0, 0], [0, 0, 0], [0, 0, 0]])
    filled = filled_cloud(PointCloud(xyz, rgb, faces=[[0, 1, 2], [0, 2, 3], [0, 1, 4]]), 0.05)
    added = filled.take(np.arange(len(xyz), len(filled)))
    assert np.mean(added.xyz[:, 0] > 0) == pytest.approx(0.25, abs=0.01)
    assert np.allclose(added.rgb[:, 0], 200 * added.xyz[:, 1], atol=0.51)


def test_a_model_that_reads_meshes_gets_a_fine_one_as_it_is():
    model = Model.create(Settings(), ("a",), torch.randn(2, 512))
    windows = replace(window_model(model), uses_mesh=True)
    fine, coarse = room_mesh(cuts=30)[0], room_mesh()[0]
    assert with_surfaces(fine, windows) is fine
    assert len(with_surfaces(coarse, windows)) > 100 * len(coarse)


def test_a_cloud_that_suits_neither_model_stops_unless_one_is_named(ease, seen):
    write_cloud(Path("cup.ply"), PointCloud(np.random.default_rng(0).normal(0, 0.1, (5000, 3))))
    said = ease("predict", "cup.ply", "-o", "out.ply", ok=False).stderr
    assert "smaller than a room" in said and "--model" in said and not Path("out.ply").exists()
    ease("predict", "cup.ply", "-o", "out.ply", "--model", "indoor")


def test_a_geocentric_crs_on_map_coordinates_is_ignored(ease, seen):
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.add_crs(CRS("EPSG:4978"))
    header.offsets, header.scales = [5e5, 4.9e6, 0], [0.001] * 3
    data = laspy.LasData(header)
    data.x, data.y, data.z = (room() + header.offsets).T
    data.write("in.las")
    assert "do not fit the CRS" in ease("predict", "in.las", "-o", "out.las").stderr
    assert np.ptp(seen[0].xyz[:, 2]) == pytest.approx(2.5, abs=0.05)


def test_arrays_are_checked_as_files_are_but_only_once(indoor, seen, tmp_path):
    write_cloud(path := tmp_path / "y.ply", PointCloud(room()[:, [1, 2, 0]]))
    as_it_lies = library.read_cloud(path, up="z")
    indoor.predict(as_it_lies)
    indoor.predict(PointCloud(as_it_lies.xyz))
    assert [round(float(np.ptp(cloud.xyz[:, 2])), 1) for cloud in seen] == [5, 2.5]
    for millimetres in room() * 1000, replace(as_it_lies, xyz=as_it_lies.xyz * 1000):
        with pytest.raises(library.EaseError, match="--units"):
            indoor.predict(millimetres)


def test_lidar_marks_reach_the_model(indoor, seen):
    xyz = room()
    indoor.predict(PointCloud(xyz @ TUMBLE, early_echo=xyz[:, 0] > 1, ground=xyz[:, 2] < 0.02))
    assert np.array_equal(seen[0].early_echo, xyz[:, 0] > 1)
    assert np.array_equal(seen[0].ground, xyz[:, 2] < 0.02)


def test_colours_are_taken_as_other_libraries_give_them():
    rgb, xyz = np.uint8([[0, 128, 255], [3, 2, 1]]), np.zeros((2, 3))
    rgba = np.column_stack([rgb, [255, 255]])
    for given in rgb, rgba, rgb.tolist(), rgba / 255, rgb.astype("f4"), rgba.astype("u2") * 257:
        taken = PointCloud(xyz, given).rgb
        assert taken.dtype == np.uint8 and np.array_equal(taken, rgb)
    for bad in rgb[:1], rgb[:, :2], rgb - 300.0, rgb.astype(str):
        with pytest.raises(library.EaseError, match="rgb"):
            PointCloud(xyz, bad)
