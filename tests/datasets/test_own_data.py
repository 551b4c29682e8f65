import os
import shutil
from pathlib import Path

import laspy
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ease.core.errors import EaseError
from ease.core.types import PointCloud
from ease.datasets import build
from ease.datasets.own import survey
from ease.datasets.store import Dataset
from ease.io import write_cloud
from standins.raw_downloads import room
from tests.io.clouds import room as furnished_room
from tests.io.clouds import room_mesh

NAMES = ["floor", "chair", "table", "cabinet", "wall"]


def labelled_room(seed):
    parts = room(seed)
    sizes = [len(part.xyz) for part in parts]
    rows = np.concatenate([part.rows() for part in parts])
    cloud = PointCloud(rows[:, :3].astype(np.float32), rows[:, 3:].astype(np.uint8))
    ids = np.repeat([-1, 10, 20, 30, 40, -1], sizes)
    return cloud, ids, np.repeat([NAMES.index(part.name) for part in parts], sizes)


def write_rooms(*names, change=lambda cloud, ids, kinds: (cloud, ids, kinds)):
    for seed, name in enumerate(names):
        cloud, ids, kinds = change(*labelled_room(seed))
        write_cloud(Path("scans") / name, cloud, {"id": ids, "kind": kinds})


@pytest.fixture
def prepare(ease):
    def run(*options, ok=True, workers=1):
        words = "prepare mine --source scans --instance-field id --workers".split()  # noqa: SIM905
        outcome = ease(*words, workers, *options, ok=ok)
        return Dataset.open(Path("data"), "mine") if ok else outcome.stderr

    return run


def test_subfolders_classes_and_background_kinds(prepare):
    write_rooms("train/a.ply", "train/a.laz", "val/a.ply", "test/b.ply")
    Path("scans/train/._a.ply").write_bytes(b"\0")
    Path("scans/val/classes.txt").write_text(
        "\ufeff" + " \r\n".join(NAMES) + "\r\n\r\n", newline=""
    )
    dataset = prepare("--class-field", "kind", workers=2)

    info = dataset.info
    assert (info.classes, info.background_kinds) == (tuple(NAMES[1:4]), ("floor", "wall"))
    assert (info.upright, info.recipe, info.has_colour) == (True, "fast", True)
    assert 0.03 <= info.voxel_size <= 0.05
    assert [len(dataset.scenes(split)) for split in ("train", "val", "test")] == [2, 1, 0]
    scene = dataset.load(dataset.scenes("val")[0])
    cloud, ids, kinds = labelled_room(2)
    assert np.allclose(scene.cloud.xyz + scene.cloud.origin, cloud.xyz, atol=1e-6)
    assert np.array_equal(scene.cloud.rgb, cloud.rgb)
    assert np.array_equal(scene.instance, np.where(ids < 0, -1, ids // 10 - 1))
    assert np.array_equal(scene.label, np.array([3, 0, 1, 2, 4])[kinds])
    assert scene.edge.any()


def test_only_new_changed_or_damaged_work_is_redone(prepare):
    write_rooms(*(f"{name}.ply" for name in "abcde"))
    dataset = prepare()
    assert dataset.info.classes == ("object",)
    assert len(dataset.scenes("val")) == 1

    def stamps():
        return {path.stem: path.stat().st_ino for path in Path("data/mine/scenes").iterdir()}

    for path in Path("data/mine/scenes").iterdir():
        os.link(path, path.name)  # so that no new file can take an old one's number
    before = stamps()
    assert prepare().info == dataset.info
    assert stamps() == before
    os.utime("scans/a.ply", (1, 1))
    dataset.scene_path("b").write_bytes(b"cut")
    prepare()
    assert {name for name, stamp in stamps().items() if stamp != before[name]} == {"a", "b"}
    Path("scans/e.ply").unlink()
    assert {scene.instances for scene in prepare("--unscored", 10).info.scenes} == {3}
    assert set(stamps()) == set("abcd")


@pytest.mark.parametrize("marker", [0, 65535, -100])
def test_a_likely_marker_is_asked_about(prepare, marker):
    write_rooms("a.ply", change=lambda c, ids, kinds: (c, np.where(ids < 0, marker, ids), kinds))
    assert f"--background {marker}" in prepare(ok=False)
    assert prepare("--background", marker).info.scenes[0].instances == 4


@pytest.mark.parametrize(("options", "marker"), [((), -1), (("--unscored", "nan"), -2)])
def test_nan_labels_and_positions(prepare, options, marker):
    def change(cloud, ids, kinds):
        cloud.xyz[0] = np.nan
        return cloud, np.where(ids < 0, np.nan, ids).astype(np.float32), kinds

    write_rooms("a.ply", change=change)
    dataset = prepare(*options)
    scene = dataset.load(dataset.info.scenes[0])
    assert set(scene.instance) == {marker, 0, 1, 2, 3}
    assert len(scene.cloud) == len(labelled_room(0)[0]) - 1


def test_las_no_data_value_and_coded_class_names(prepare):
    cloud, ids, kinds = labelled_room(0)
    las = laspy.create(point_format=6)
    las.header.offsets, las.header.scales = [6e5, 5e6, 0], [0.001] * 3
    las.add_extra_dim(laspy.ExtraBytesParams("id", "u2", no_data=[9999]))
    las.xyz, las.id = cloud.xyz + las.header.offsets, np.where(ids < 0, 9999, ids)
    las.classification = np.where(kinds % 4, 64, 2)
    Path("scans").mkdir()
    las.write("scans/a.las")
    assert prepare("--class-field", "classification").info.classes == ("class 64",)
    Path("scans/classes.txt").write_text("2 ground\n64 meuble d'été\n", encoding="utf-8")
    dataset = prepare("--class-field", "classification")
    assert (dataset.info.classes, dataset.info.background_kinds) == (("meuble d'été",), ("ground",))
    assert not dataset.info.has_colour
    scene = dataset.load(dataset.info.scenes[0])
    assert scene.instance.max() == 3
    assert np.allclose(scene.cloud.xyz + scene.cloud.origin, las.xyz, rtol=0, atol=1e-5)


def test_numbering_that_restarts_in_each_class(prepare):
    write_rooms("a.ply", change=lambda cloud, ids, kinds: (cloud, ids.clip(max=1), kinds))
    assert "--ids-per-class" in prepare("--class-field", "kind", ok=False)
    scene = prepare("--class-field", "kind", "--ids-per-class").info.scenes[0]
    assert scene.class_instances == (1, 1, 1)


def test_a_tilted_room_is_stood_up_and_a_tilted_close_up_has_no_up_axis(prepare):
    def write_tilted(scale):
        xyz = Rotation.from_rotvec([0.7, 0.3, 0]).apply(furnished_room()) * scale
        write_cloud(Path("scans/a.ply"), PointCloud(xyz), {"id": np.arange(len(xyz)) // 9000 - 1})

    write_tilted(1)
    dataset = prepare()
    heights = dataset.load(dataset.info.scenes[0]).cloud.xyz[:, 2]
    assert dataset.info.upright and np.ptp(heights) == pytest.approx(2.5, abs=0.05)
    write_tilted(0.2)
    assert not prepare().info.upright
    assert prepare("--up", "z").info.upright


def test_a_coarse_mesh_is_prepared_as_its_surfaces(prepare):
    mesh, ids = room_mesh()
    write_cloud(Path("scans/a.ply"), mesh, {"id": ids})
    dataset = prepare()
    scene = dataset.load(dataset.info.scenes[0])
    assert dataset.info.upright and dataset.info.voxel_size < 0.1 and len(scene.cloud) > 20_000
    assert np.array_equal(scene.instance >= 0, scene.cloud.rgb[:, 0] > 128)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a\nb\n", "does not name"), ("a\n\nb\nc\nd", "line 2"), ("a\nb\na\nc\nd", "twice")],
)
def test_bad_class_names(prepare, text, cause):
    write_rooms("a.ply")
    Path("scans/classes.txt").write_text(text)
    assert cause in prepare("--class-field", "kind", ok=False)


def test_mistakes_get_one_line(ease, prepare):
    assert "does not exist" in prepare(ok=False)
    write_rooms("a.ply", change=lambda cloud, ids, kinds: (cloud, ids.clip(max=-1), kinds / 3))
    assert "No point belongs" in prepare(ok=False)
    assert "whole numbers" in prepare("--class-field", "kind", ok=False)
    assert "kind" in prepare("--class-field", "absent", ok=False)
    assert "--instance-field" in ease("prepare", "mine", ok=False).stderr
    assert "plain word" in ease("prepare", "../up", ok=False).stderr
    assert "another name" in ease("prepare", "s3dis", "--instance-field", "id", ok=False).stderr


def test_another_tool_s_file_is_not_replaced(prepare):
    write_rooms("a.ply")
    Path("data/mine").mkdir(parents=True)
    Path("data/mine/dataset.json").write_text("[]")
    assert "another name" in prepare(ok=False)
    assert Path("data/mine/dataset.json").read_text() == "[]"


def test_a_large_scene_is_read_a_square_at_a_time(prepare, monkeypatch):
    monkeypatch.setattr(build, "_SORTED_FROM_POINTS", 100)
    write_rooms("a.ply")
    dataset = prepare()
    (info,) = dataset.scenes("train")
    assert info.sorted_by_x
    whole = dataset.load(info)
    for corner in ([0.3, 0.5], [-0.2, -0.2], [9, 0], [-9, 0]):
        offset = whole.cloud.xyz[:, :2] - np.float32(corner)
        inside = ((offset >= 0) & (offset < 0.7)).all(axis=1)
        square = dataset.load_square(info, corner, 0.7)
        assert np.array_equal(square.cloud.xyz, whole.cloud.xyz[inside])
        assert np.array_equal(square.edge, whole.edge[inside])


def test_edges_of_a_dataset_can_be_changed_and_stay_changed(ease, prepare):
    write_rooms("a.ply")
    before = prepare()
    (info,) = before.info.scenes
    thin = before.load(info).edge
    shutil.copy("data/mine/dataset.json", "earlier.json")
    ease("edges", "--dataset", "mine", "--k", 30, "--tau", 2, "--workers", 1)
    thick = prepare().load(info).edge
    assert thick[thin].all()
    assert thick.sum() > thin.sum()
    shutil.copy("earlier.json", "data/mine/dataset.json")
    with pytest.raises(EaseError, match="ease edges --dataset mine"):
        Dataset.open(Path("data"), "mine").load(info)


@pytest.mark.parametrize(("content", "cause"), [('{"version": 99}', "format 99"), ("{", "damaged")])
def test_unusable_stores_are_refused(tmp_path, content, cause):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/dataset.json").write_text(content)
    with pytest.raises(EaseError, match=cause):
        Dataset.open(tmp_path, "mine")


@pytest.mark.parametrize(
    ("folder", "voxel_size", "upright"), [("tabletop/train", 0.01, False), ("trees", 0.5, True)]
)
def test_real_scans(ease, test_data, folder, voxel_size, upright):
    source = test_data / "real" / folder
    ease("prepare", "real", "--source", source, "--instance-field", "object", "--workers", 1)
    info = Dataset.open(Path("data"), "real").info
    assert (info.voxel_size, info.upright) == (voxel_size, upright)


def with_more(xyz, shift=0):
    def change(cloud, ids, kinds):
        more = np.vstack([cloud.xyz.astype(float) + shift, xyz])
        return PointCloud(more), *(np.append(a, a[-1:].repeat(len(xyz))) for a in (ids, kinds))

    return change


@pytest.mark.parametrize("shift", [(6e5, 5e6, 300), (-40, 30, 0)])
def test_a_stray_point_changes_nothing(ease, prepare, shift):
    write_rooms("a.ply", "b.ply", change=with_more(np.empty((0, 3)), shift))
    clean = prepare()
    origins = [clean.load(scene).cloud.origin for scene in clean.info.scenes]
    write_rooms("a.ply", "b.ply", change=with_more([[0, 0, 0]], shift))
    said = ease("prepare", "mine", "--source", "scans", "--instance-field", "id", "--workers", 1)
    assert said.stderr.count("left out 1 stray point,") == 2
    found = Dataset.open(Path("data"), "mine")
    assert found.info == clean.info
    assert np.array_equal([found.load(s).cloud.origin for s in found.info.scenes], origins)


def test_points_that_thin_out_with_distance_are_no_strays(prepare):
    write_rooms("a.ply", change=with_more([[x, 0, 0] for x in range(20)]))
    assert prepare().info.scenes[0].points == len(labelled_room(0)[0]) + 20


def test_dense_training_scenes_are_thinned_for_the_voxel_size(prepare, monkeypatch):
    xyz = np.random.default_rng(0).random((40_000, 3), np.float32) * np.float32([1, 1, 0])
    for name in ("train/a.ply", "val/b.ply"):
        write_cloud(Path("scans", name), PointCloud(xyz), {"id": (xyz[:, 0] * 3).astype(int) - 1})
    for size, cells in ((0.1, 40), (0.2, 20)):
        monkeypatch.setattr(survey, "voxel_size", lambda _, size=size: size)
        dataset = prepare()
        train, val = map(dataset.load, dataset.info.scenes)
        assert cells**2 <= len(train.cloud) <= (cells + 1) ** 2
        assert len(val.cloud) == len(xyz)
        x = train.cloud.xyz[:, 0] + train.cloud.origin[0]
        assert np.array_equal(train.instance, (x * 3).astype(int) - 1)
