"""Files that lie side by side are segmented as one cloud."""

import csv
import errno
import os
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest
from pyproj import CRS

from ease.core.types import PointCloud
from ease.io import open_cloud, source, write_cloud
from ease.io.changes import Writer
from ease.model.file import load_model, save_model
from ease.predict.window import run as inference
from tests.predict.blobs import CLASSES, find_blobs, same_objects, village
from tests.predict.test_command import instances, two_processes

CORNER = np.array([500_000.0, 5_000_000.0, 100.0])


def write_tile(path, cloud, crs="EPSG:32632", point_format=None):
    write_cloud(Path(path), replace(cloud, origin=CORNER) if crs else cloud)
    if crs:
        data = laspy.read(path)
        if point_format is not None:
            data = laspy.convert(data, point_format_id=point_format, file_version="1.2")
        data.header.add_crs(CRS(crs))
        data.write(path)


def cut(cloud, borders=(0, 22, 43, 99), buffer=0, prefix="tiles/t", crs="EPSG:32632"):
    """Writes a grid of tiles, and returns each one's rows by its name."""
    rows = {}
    for i, j in np.ndindex(len(borders) - 1, len(borders) - 1):
        low, high = np.take(borders, [i, j]) - buffer, np.take(borders, [i + 1, j + 1]) + buffer
        inside = np.flatnonzero(((cloud.xyz[:, :2] >= low) & (cloud.xyz[:, :2] < high)).all(axis=1))
        write_tile(path := Path(f"{prefix}{i}{j}.laz"), cloud.take(inside), crs)
        rows[path.name] = inside
    return rows


def is_whole(rows, truth, folder="out"):
    found = np.concatenate([instances(f"{folder}/{name}") for name in rows])
    return same_objects(found, truth[np.concatenate(list(rows.values()))])


def surveys(folder="out"):
    groups = {}
    for path in sorted(Path(folder).glob("*.laz")):
        groups.setdefault(open_cloud(path).stamp.survey, []).append(path.stem)
    return sorted(groups.values())


def read_table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def assert_same_rows(rows, expected, tolerance):
    for row, other in zip(rows, expected, strict=True):
        assert row["class"] == other["class"]
        numbers = [{k: float(v) for k, v in r.items() if k != "class"} for r in (row, other)]
        assert numbers[0] == pytest.approx(numbers[1], abs=tolerance)


@pytest.mark.parametrize("model", ["whole", "tiled"])
def test_tiles_give_what_the_merged_file_gives(ease, models, windows, model, monkeypatch):
    monkeypatch.setattr(source, "CACHE_BYTES", 300_000)  # some files stay decoded, and some not
    cloud, truth = village()
    rows = cut(cloud := replace(cloud, xyz=cloud.xyz.round(3)))  # as the merged file stores it
    write_tile("merged.laz", cloud.take(order := np.concatenate(list(rows.values()))))
    ease("predict", "merged.laz", "-o", "one.laz", "--table", "--model", models[model])
    said = ease("predict", "tiles", "-o", "out", "--table", "--model", models[model])
    assert "and 8 more: one survey" in said.stderr and is_whole(rows, truth)
    merged, table = instances("one.laz")[order.argsort()], read_table("one.csv")
    for name, own in rows.items():
        assert np.array_equal(instances(f"out/{name}"), merged[own])
        expected = [row for row in table if int(row["instance"]) in merged[own]]
        assert_same_rows(read_table(f"out/{name[:-3]}csv"), expected, 2e-3)
    ease("export", "out", "-o", "all.csv")
    assert len(read_table("all.csv")) == truth.max() + 1 and not list(Path().rglob(".*"))

    ease("predict", "tiles", "-o", "out", "--separate", "--model", models[model])
    assert len(surveys()) == 9 and not is_whole(rows, truth)
    ease("predict", "out/t00.laz", "-o", "again.laz", "--model", models[model])
    assert open_cloud("again.laz").stamp.survey is None


@pytest.mark.parametrize("crs", ["EPSG:32632", None])
def test_buffers_and_a_sliver_inside_one(ease, models, windows, crs):
    cloud, truth = village()
    cloud = replace(cloud, xyz=cloud.xyz.round(3))  # so that every file stores the same
    rows = cut(cloud, (0, 30, 60, 99), buffer=6, crs=crs)
    ease("predict", "tiles", "-o", "out", "--table", "--model", models["tiled"])
    assert len(surveys()) == 1 and is_whole(rows, truth)
    found = np.empty_like(truth)
    for name, own in rows.items():
        found[own] = instances(f"out/{name}")
    ease("export", "out", "-o", "all.csv")
    for table in "all.csv", *Path("out").glob("*.csv"):
        for row in read_table(table):
            assert int(row["points"]) == np.count_nonzero(found == int(row["instance"]))


def test_a_gap_a_bad_tile_an_empty_one_and_an_output_of_the_users(ease, models, windows):
    cloud = village()[0]
    cut(cloud)
    Path("tiles/t10.laz").unlink()
    Path("tiles/t11.laz").write_bytes(Path("tiles/t11.laz").read_bytes()[:-900])
    write_tile("tiles/t12.laz", cloud.take(np.arange(0)))
    Path("out").mkdir()
    Path("out/t00.laz").write_text("mine")
    said = ease("predict", "tiles", "-o", "out", "--table", "--model", models["tiled"], ok=False)
    errors = [line.split()[1] for line in said.stderr.splitlines() if "Error" in line]
    assert errors == ["out/t00.laz", "tiles/t11.laz"] and Path("out/t00.laz").read_text() == "mine"
    Path("out/t00.laz").unlink()
    assert surveys() == [["t01", "t02", "t12", "t20", "t21", "t22"]]
    assert len(list(Path("out").glob("*.csv"))) == 6


def test_fields_that_only_some_files_have(ease, models, windows):
    cloud, truth = village()
    rows = cut(cloud)
    write_tile("tiles/t22.laz", cloud.take(rows.pop("t22.laz")), point_format=1)
    data = laspy.read("tiles/t00.laz")
    data.classification = np.where(truth[rows["t00.laz"]] < 0, 2, 1)
    data.number_of_returns = np.where(data.classification == 1, 2, 1)
    data.return_number = np.ones(len(data), np.uint8)
    data.write("tiles/t00.laz")
    ease("predict", "tiles", "-o", "out", "--model", models["tiled"])
    assert len(surveys()) == 1 and is_whole({"t00.laz": rows["t00.laz"]}, truth)
    assert {(w.rgb is None, w.early_echo is None) for w in windows} >= {
        (False, False),
        (True, True),
    }
    assert all(w.rgb is None or w.rgb.any(axis=1).mean() > 0.95 for w in windows)
    assert any(window.ground.any() for window in windows)


def test_repeat_scans_other_systems_and_far_places_stay_apart(ease, models, windows):
    years = {"2019": village(1, 32)[0], "2023": village(2, 32)[0]}
    for year, cloud in years.items():
        cut(cloud, (0, 16, 99), prefix=f"tiles/{year}-")
    beside, far = (replace(cloud, xyz=cloud.xyz + np.float32([x, 0, 0])) for x in (32, 500))
    write_tile("tiles/zone33.laz", beside, "EPSG:32633")
    write_tile("tiles/far.laz", far)
    ease("predict", "tiles", "-o", "out", "--model", models["whole"])
    expected = [[f"{year}-{place}" for place in ("00", "01", "10", "11")] for year in years]
    assert surveys() == [*expected, ["far"], ["zone33"]]


@pytest.mark.parametrize(("shift", "count"), [(0, 3), (40, 1)])
def test_rooms_that_share_an_origin_are_never_joined(ease, models, windows, shift, count):
    room = village(side=32)[0]
    for name, place in {"a": (0, 0, 0), "b": (-4, 0, 0), "c": (-3, -3.5, 0)}.items():
        xyz = room.xyz / 8 * np.float32([1.1, 1.1, 2]) + np.float32(place) + shift
        write_tile(f"rooms/{name}.laz", PointCloud(xyz, room.rgb), crs=None)
    ease("predict", "rooms", "-o", "out", "--model", models["whole"], "--up", "z")
    assert len(surveys()) == count


@pytest.fixture
def classifier(models, monkeypatch, windows, tmp_path):
    """A model whose --classify marks points as ground, which a second reading would then see."""
    names = ("building", "tree")
    save_model(replace(load_model(models["tiled"]), class_names=names), tmp_path / "model")
    monkeypatch.setattr(
        "ease.predict.files.copies.asprs_codes", lambda found, *_: 1 + (found.instance < 0)
    )
    return "--model", "model", "--classify", "--table"


@pytest.mark.parametrize("out", ["out", "tiles"])
def test_a_stopped_survey_keeps_its_finished_files(ease, classifier, windows, monkeypatch, out):
    cloud, truth = village()
    rows = cut(cloud)
    ease("predict", "tiles", "-o", "straight", *classifier)
    tiles, finish, calls = len(windows), Writer.write, []

    def write(*arguments, **options):
        calls.append(None)
        if len(calls) > 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        finish(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Writer, "write", write)
        assert "No space" in ease("predict", "tiles", "-o", out, *classifier, ok=False).stderr
    finished = {path: path.stat().st_mtime_ns for path in sorted(Path(out).glob("*.laz"))[:4]}
    assert "4 already done" in ease("predict", "tiles", "-o", out, *classifier).stdout
    assert "9 already done" in ease("predict", "tiles", "-o", out, *classifier).stdout
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert len(windows) == 2 * tiles and is_whole(rows, truth, out) and len(surveys(out)) == 1
    for table in Path("straight").glob("*.csv"):
        # Heights may rest on the ground that --classify has marked in place.
        assert_same_rows(read_table(Path(out, table.name)), read_table(table), 0.02)
    assert not list(Path().rglob(".*"))


@pytest.mark.parametrize("out", ["out", "tiles"])
def test_a_changed_tile_or_option_is_noticed(ease, models, windows, out):
    cloud, truth = village(side=32)
    rows = cut(cloud, (0, 16, 99))
    words = "predict", "tiles", "-o", out, "--model", models["whole"]
    ease(*words)
    rows["t00.laz"] = rows["t00.laz"][truth[rows["t00.laz"]] != 1]
    write_tile("tiles/t00.laz", cloud.take(rows["t00.laz"]))
    assert "already" not in ease(*words).stdout and is_whole(rows, truth, out)
    assert "already" not in ease(*words, "--overwrite").stdout
    assert "already" not in ease(*words, "--min-score", 0.1).stdout


def test_a_survey_needs_few_open_files(ease, models, windows):
    resource = pytest.importorskip("resource")
    cloud, truth = village(side=32)
    rows = cut(cloud, (0, 5, 10, 15, 20, 26, 99))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 20, limits[1]))  # noqa: PTH208
    try:
        ease("predict", "tiles", "-o", "out", "--table", "--model", models["tiled"])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert is_whole(rows, truth)


def test_two_processes_share_a_survey(ease, models):
    cloud, truth = village()
    rows = cut(cloud)
    assert two_processes(("predict", "tiles", "-o", "out", "--model", models["tiled"])) == [0, 0]
    assert is_whole(rows, truth) and all(Path(f"calls{rank}").exists() for rank in range(2))


def test_one_class_is_kept_with_its_ids_and_measurements(ease, models, windows, truth):
    words = "predict", "village.ply", "--table", "--model", models["whole"], "-o"
    ease(*words, "all.ply")
    assert "hut" not in ease(*words, "trees.ply", "--class", CLASSES[1].upper()).stdout
    assert np.array_equal(
        instances("trees.ply"), np.where((truth >= 0) & (truth % 2 == 1), instances("all.ply"), -1)
    )
    assert read_table("trees.csv") == [r for r in read_table("all.csv") if r["class"] == CLASSES[1]]
    assert "no class 'car'" in ease(*words, "cars.ply", "--class", "car", ok=False).stderr


def test_settings_reach_the_model(ease, models, truth, monkeypatch):
    seen = []
    monkeypatch.setattr(inference, "segment", lambda m, c: seen.append(m) or find_blobs(c))
    words = "predict", "village.ply", "-o", "out.ply", "--model", models["whole"]
    ease(*words, "--min-score", 0.05, "--set", "inference.min_voxels=3")
    assert (seen[0].settings.inference.min_score, seen[0].settings.inference.min_voxels) == (
        0.05,
        3,
    )
    assert "is fixed" in ease(*words[:4], "--set", "input.voxel_size=1", ok=False).stderr


def test_an_upgrade_redoes_finished_files_and_tiles(ease, models, windows, monkeypatch):
    cut(village()[0], (0, 30, 99))
    Path("out").mkdir()
    Path("out/t00.laz").write_text("mine")  # so that the tiles stay
    words = "predict", "tiles", "-o", "out", "--model", models["tiled"]
    ease(*words, ok=False)
    tiles = len(windows)
    assert "3 already done" in ease(*words, ok=False).stdout and len(windows) == tiles
    for module in ("resume", "plan"):
        monkeypatch.setattr(f"ease.predict.files.{module}.code_checksum", lambda: 1)
    assert "already" not in ease(*words, ok=False).stdout and len(windows) == 2 * tiles


def test_codes_corrected_in_place_outlast_a_repeat(ease, classifier):
    cut(village(side=32)[0], (0, 16, 99))
    ease("predict", "tiles", "-o", "tiles", *classifier)
    data = laspy.read("tiles/t00.laz")
    data.classification[:50] = 6
    data.write("tiles/t00.laz")
    corrected = Path("tiles/t00.laz").read_bytes()
    assert "4 already done" in ease("predict", "tiles", "-o", "tiles", *classifier).stdout
    assert Path("tiles/t00.laz").read_bytes() == corrected


@pytest.mark.parametrize("classify", [True, False])
def test_codes_corrected_in_an_output_are_never_replaced(ease, classifier, classify):
    write_tile("a.laz", village(side=32)[0], point_format=1)
    words = "predict", "a.laz", "-o", "out.laz", *classifier[: 2 + classify]
    for _ in range(2):
        ease(*words)
    data = laspy.read("out.laz")
    data.classification[:50] = 6
    data.write("out.laz")
    corrected = Path("out.laz").read_bytes()
    assert "changes of yours" in ease(*words, ok=False).stderr
    assert Path("out.laz").read_bytes() == corrected
