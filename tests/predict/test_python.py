"""What docs/python.md promises."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ease as package
from ease.export.formats import export
from ease.geometry.frame import TURNS
from ease.io import open_cloud, write_cloud
from tests.predict.blobs import CLASSES, village

ROOT = Path(__file__).parents[2]


def test_a_result_saves_and_measures_what_the_command_does(ease, models, windows, truth):
    ease("predict", "village.ply", "-o", "out.laz", "--table", "--model", models["whole"])
    result = package.Segmenter.load(models["whole"]).predict("village.ply")
    result.save("saved.laz")
    assert Path("saved.laz").read_bytes() == Path("out.laz").read_bytes()
    assert result.table().to_csv() == Path("out.csv").read_bytes()
    Path("mine.ply").write_text("mine")
    with pytest.raises(package.EaseError, match="is yours"):
        result.save("mine.ply")
    with pytest.raises(package.EaseError, match="part of a result"):
        result.take(slice(None, None, -1)).table()


def test_an_array_keeps_its_own_coordinates(ease, models, windows):
    cloud, truth = village(side=32)
    xyz = cloud.xyz @ np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) * 100.0  # Y up, in centimetres
    given = package.PointCloud(xyz, cloud.rgb, origin=np.array([7e5, 0, 3e6]))
    result = package.Segmenter.load(models["whole"]).predict(given, up="y", units="cm")
    rows = result.table().rows()
    assert len(rows) == truth.max() + 1
    for row in rows:
        own = result.instance == row["instance"]
        assert row["centroid_z"] == pytest.approx(xyz[own, 2].mean() + 3e6, abs=0.01)
        assert row["height_m"] == pytest.approx(cloud.xyz[own, 2].max(), abs=0.05)
    result.save("out.ply")
    assert open_cloud("out.ply").class_names == CLASSES
    ease("export", "out.ply", "-o", "out.csv")
    assert Path("out.csv").read_text("utf-8").count("\n") == len(rows) + 1


def test_so_do_whole_numbers(ease, models, windows):
    cloud, truth = village(side=24)
    given = package.PointCloud(xyz := (cloud.xyz * 1000).astype(np.int64), cloud.rgb)
    package.Segmenter.load(models["whole"]).predict(given, up="z", units="mm").save("out.ply")
    assert np.array_equal(next(open_cloud("out.ply").chunks()).xyz, xyz)
    assert export("out.ply", "out.json") == truth.max() + 1
    with pytest.raises(package.EaseError, match="different lengths"):
        package.PointCloud([[0, 0, 0], [1, 1]])


def test_a_model_with_no_up_axis_sees_a_cloud_as_its_file_has_it(tmp_path, models, windows):
    room = package.read_cloud(ROOT / "examples/room.ply")
    write_cloud(path := tmp_path / "y_up.ply", room.transformed(TURNS["y"]))
    cloud, segmenter = package.read_cloud(path), package.Segmenter.load(models["tumbled"])
    assert np.ptp(cloud.xyz, axis=0) == pytest.approx(np.ptp(room.xyz, axis=0), abs=1e-3)
    for given in path, cloud, package.read_cloud(path, up=(0, 1, 0)):
        segmenter.predict(given)
    from_file, guessed, told = (seen.xyz for seen in windows)
    assert np.allclose(guessed, from_file, atol=1e-3) and np.allclose(told, cloud.xyz, atol=1e-3)


def test_candidates_and_features_keep_the_clouds_rows(models):
    cloud, segmenter = village(side=24)[0], package.Segmenter.load(models["whole"])
    padded = replace(
        cloud, xyz=np.vstack([[np.nan] * 3, cloud.xyz]), rgb=np.vstack([cloud.rgb[:1], cloud.rgb])
    )
    plain, shifted = (segmenter.candidates(each, "z") for each in (cloud, padded))
    assert len(plain) and np.array_equal(plain.points + 1, shifted.points)
    features = segmenter.features(padded, "z")
    assert np.isnan(features[0]).all() and features[1:].std(axis=0).any()
    assert np.array_equal(features[1:], segmenter.features(cloud, "z"))


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples/room.ply", "scan.ply")
    cloud, truth = village(side=24)
    for split in "train", "val":
        write_cloud(Path(f"labelled/{split}/{split}.ply"), cloud, {"instance": truth + 1})
    page = (ROOT / "docs/python.md").read_text("utf-8").replace("max_steps=200", "max_steps=1")
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, names)
    assert len(names["features"]) == len(names["edge"]) == len(names["cloud"])
    assert Path("runs/plots/model.safetensors").exists() and Path("marked.laz").exists()
