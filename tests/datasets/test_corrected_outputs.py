"""Predict, correct in another program, prepare and fine-tune."""

from pathlib import Path

import numpy as np
import pytest
from plyfile import PlyData, PlyElement

from ease.core.types import PointCloud
from ease.io import open_cloud, write_cloud, write_copy
from ease.io.stamp import FORMAT_VERSION, Stamp
from ease.model.file import read_header
from ease.simulate.aerial import simulate
from tests.datasets.test_own_folders import OBJECT, plot_points, prepared

NAMES = ("building", "tree", "shrub", "ground", "wire")
BUILDING, TREE, SHRUB, GROUND, WIRE = range(5)
PREPARE = ("prepare", "mine", "--source", "scans", "--workers", 1, "--up", "z", "--units", "m")
OURS = ("--instance-field", "instance", "--class-field", "class")
RAW = "no sign of a correction"


def write_output(path, **record):
    """As a model with surfaces writes it. The first ten points are a shrub's, in no object."""
    write_cloud(Path("raw.ply"), PointCloud(plot_points()))
    classes = np.array([BUILDING, TREE, TREE, GROUND])[OBJECT]
    classes[:10] = SHRUB
    fields = {"instance": OBJECT, "class": classes, "score": np.float32([0.9, 0.8, 0.7, 0])[OBJECT]}
    stamp = Stamp(FORMAT_VERSION, **{"classes": NAMES} | record)
    write_copy(open_cloud("raw.ply"), Path(path), fields, stamp=stamp)


def resave(path, change=lambda rows, prefix: rows, record=True, prefix="scalar_"):
    """As CloudCompare may: floats, another prefix, and a header of its own."""
    data = PlyData.read(path, mmap=False)
    rows = data["vertex"].data
    rows = rows.astype([(name.replace("scalar_", prefix), "f4") for name in rows.dtype.names])
    comments = ["Created by CloudCompare", *(data.comments if record else ())]
    PlyData([PlyElement.describe(change(rows, prefix).copy(), "vertex")], comments=comments).write(
        path
    )


def test_predictions_in_place_do_not_replace_the_truth(ease):
    write_cloud(Path("scans/a.ply"), PointCloud(plot_points()), {"instance": OBJECT})
    ease("predict", "scans/a.ply", "-o", "scans/a.ply", "--model", "aerial", *PREPARE[-4:])
    for _ in range(2):
        said = ease(*PREPARE, "--instance-field", "instance", ok=False).stderr
        assert "--instance-field instance_original" in said
        resave("scans/a.ply", lambda rows, _: rows[::-1][5:])
    assert RAW not in ease(*PREPARE, "--instance-field", "instance_original").stderr
    assert prepared().info.scenes[0].instances == 3


@pytest.mark.parametrize("name", ["a.ply", "a.laz"])
def test_names_and_surfaces_come_from_the_record(ease, name):
    write_output(f"scans/{name}")
    assert RAW in ease(*PREPARE, *OURS).stderr
    info = prepared().info
    assert (info.classes, info.surfaces) == (NAMES[:GROUND], NAMES[GROUND:])
    scene = prepared().load(info.scenes[0])
    assert np.array_equal(scene.label, open_cloud(f"scans/{name}").read_fields("class")["class"])
    assert np.array_equal(scene.instance, np.append([-2] * 10, OBJECT[10:]))


def test_surfaces_may_have_any_names(ease):
    write_output("scans/a.ply", classes=("wall", "arbre", "haie", "sol", "fil"), surfaces=2)
    ease(*PREPARE, *OURS)
    info = prepared().info
    assert (info.classes, info.surfaces) == (("wall", "arbre", "haie"), ("sol", "fil"))


def set_ids(where, value):
    def change(rows, prefix):
        rows[f"{prefix}instance"][where] = value
        return rows[::-1]  # cutting and merging reorders the points

    return change


@pytest.mark.parametrize(
    ("change", "raw", "objects"),
    [
        (lambda rows, _: rows[20:-5], True, (1, 2, 0)),
        (set_ids(OBJECT == 1, 2), False, (1, 1, 0)),
        (set_ids(slice(-20, None), 7), False, (1, 3, 0)),
        (set_ids(OBJECT == 0, -1), False, (0, 2, 0)),
        (set_ids(slice(10, 70), 1), False, (1, 2, 0)),
    ],
    ids=["cropped", "joined", "split", "deleted", "grown"],
)
@pytest.mark.parametrize("prefix", ["scalar_", "scalar_scalar_"])
def test_corrections_are_told_from_crops(ease, change, raw, objects, prefix):
    write_output("scans/a.ply")
    resave("scans/a.ply", change, prefix=prefix)
    assert (RAW in ease(*PREPARE, *OURS).stderr) == raw
    (entry,) = prepared().info.scenes
    assert entry.class_instances == objects
    assert (prepared().load(entry).instance == -2).sum() == (0 if raw else 10)


def test_lost_names_and_an_object_with_no_class(ease):
    write_output("scans/a.ply")
    resave("scans/a.ply", set_ids(slice(10, 40), 9), record=False)
    assert "--classes-of" in ease(*PREPARE, *OURS, ok=False).stderr
    write_output("scans/b.ply")
    said = ease(*PREPARE, *OURS).stderr
    assert "1 of 7 objects have no object class" in said and "In 1 of 2 files" in said
    assert prepared().info.surfaces == NAMES[GROUND:]


def test_the_loop_keeps_the_model_s_classes(ease):
    cloud = simulate(1).cloud
    near = np.argsort(np.abs(cloud.xyz[:, :2] - np.median(cloud.xyz[:, :2], axis=0)).max(axis=1))
    write_cloud(Path("tile.ply"), PointCloud(cloud.xyz[near[:8000]]))
    ease("predict", "tile.ply", "-o", "scans/a.ply", "--model", "aerial", *PREPARE[-4:])
    assert open_cloud("scans/a.ply").stamp.surfaces == len(read_header("aerial").surface_names)
    resave("scans/a.ply", set_ids(slice(50), -1), record=False)
    ease(*PREPARE, *OURS, "--classes-of", "aerial")
    words = "--dataset", "mine", "--init", "aerial", "--max-steps", 1, "--set", "train.batch=1"
    assert "afresh" not in ease("train", *words).stderr
    before, after = map(read_header, ("aerial", "runs/mine/model.safetensors"))
    assert (after.class_names, after.surface_names) == (before.class_names, before.surface_names)
