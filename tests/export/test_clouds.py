import csv
from pathlib import Path

import laspy
import numpy as np
import pytest
from plyfile import PlyData

from ease.export import clouds
from ease.io import copy_writer, open_cloud
from tests.export.village import CLASS_NAMES, MARKUP, OBJECTS, ORIGIN, village


def test_painted_laz_changes_only_the_colours(ease, village_laz):
    ease("export", village_laz, "-o", "painted.laz")
    before, after = laspy.read(village_laz), laspy.read("painted.laz")
    for name in set(before.point_format.dimension_names) - {"red", "green", "blue"}:
        assert np.array_equal(before[name], after[name]), name
    assert after.header.parse_crs().to_epsg() == 32632
    assert open_cloud(Path("painted.laz")).class_names == CLASS_NAMES
    pairs = np.unique(np.column_stack([after.instance, after.red, after.green, after.blue]), axis=0)
    assert len(pairs) == len(np.unique(pairs[:, 1:], axis=0)) == len(OBJECTS) + 1


def test_filtered_objects_become_background(ease, village_laz):
    ease("export", village_laz, "-o", "painted.ply", "--colour", "class", "--min-score", 0.5)
    points = PlyData.read("painted.ply")["vertex"]
    xyz, instance = village()
    assert np.column_stack([points[axis] for axis in "xyz"]) == pytest.approx(
        xyz + ORIGIN, abs=1e-6
    )
    assert np.array_equal(points["scalar_instance"], np.where(instance == 12, -1, instance))
    red = {id: set(points["red"][instance == id]) for id in (-1, *OBJECTS)}
    assert red[12] == red[-1] != red[0] != red[3] == red[4]


def test_photo_colours_can_be_kept(ease, village_laz):
    ease("export", village_laz, "-o", "some.las", "--colour", "photo", "--class", MARKUP)
    after = laspy.read("some.las")
    assert np.array_equal(after.blue, laspy.read(village_laz).blue)
    assert set(np.unique(after.instance)) == {-1, 3, 4}


@pytest.mark.parametrize("points_in_memory", [10**6, 1000])
def test_one_cloud_per_object(ease, village_laz, monkeypatch, tmp_path, points_in_memory):
    monkeypatch.setattr(clouds, "_POINTS_IN_MEMORY", points_in_memory)
    ease("export", village_laz, "-o", "objects")
    assert [path.name for path in tmp_path.iterdir()] == ["objects"]
    files = {int(path.stem[-2:]): path for path in Path("objects").iterdir()}
    assert files.keys() == OBJECTS.keys() and files[12].name == "chêne-d-été_12.laz"
    whole = laspy.read(village_laz)
    for id, path in files.items():
        part = laspy.read(path)
        assert np.array_equal(part.points.array, whole.points.array[whole.instance == id])
        assert part.header.parse_crs().to_epsg() == 32632


def test_a_folder_in_use_is_left_alone(ease, village_ply):
    Path("objects").mkdir()
    ease("export", village_ply, "-o", "objects")
    Path("objects/notes.txt").write_text("mine")
    assert "empty folder" in ease("export", village_ply, "-o", "objects", ok=False).stderr
    Path("objects/notes.txt").unlink()
    sizes = [PlyData.read(path)["vertex"].count for path in Path("objects").iterdir()]
    assert sorted(sizes) == sorted(len(truth.xyz) for truth in OBJECTS.values())


def assert_pdal_reads(program, cloud, fields, *options):
    program("pdal", "translate", cloud, "points.csv", *options)
    rows = csv.DictReader(Path("points.csv").read_text().splitlines())
    found = np.array([[row[name] for name in ("X", "Y", "Z", *fields)] for row in rows], float)
    xyz, instance = village()
    classes, scores = np.transpose([OBJECTS[id][:2] if id >= 0 else (-1, 0) for id in instance])
    truth = np.column_stack([xyz + ORIGIN, instance, scores, classes])
    assert np.allclose(found, truth[:, : 3 + len(fields)], rtol=0, atol=1e-3)


def test_pdal_reads_our_fields_from_ply(ease, village_ply, program):
    ease("export", village_ply, "-o", "painted.ply")
    for cloud in (village_ply, "painted.ply"):
        assert_pdal_reads(program, cloud, ["scalar_instance", "scalar_score", "scalar_class"])


def test_pdal_reads_our_fields_from_laz(ease, village_laz, program):
    ease("export", village_laz, "-o", "painted.laz")
    for cloud in (village_laz, "painted.laz"):
        assert_pdal_reads(program, cloud, ["instance", "score", "class_id"])


@pytest.mark.parametrize("name", ["copy.laz", "copy.copc.laz"])
def test_pdal_copies_a_laz_and_keeps_its_classification(village_laz, program, tmp_path, name):
    source, ours = open_cloud(village_laz), tmp_path / "classified.laz"
    with copy_writer(source, ours, classify=True) as writer:
        for chunk in source.chunks():
            writer.write(chunk, classification=np.where(chunk.field("instance") < 0, 2, 6))
    program("pdal", "translate", ours, tmp_path / name)
    before, after = (laspy.read(path).classification for path in (ours, tmp_path / name))
    assert np.bincount(after).tolist() == np.bincount(before).tolist()
    assert set(np.unique(after)) == {2, 6}
