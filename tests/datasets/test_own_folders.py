"""Folders, class lists and markers as people keep them, through `ease prepare`."""

import sys
from pathlib import Path

import laspy
import numpy as np
import pytest

from ease.core.types import PointCloud
from ease.datasets.store import Dataset
from ease.io import write_cloud

PREPARE = ("prepare", "mine", "--source", "scans", "--instance-field", "id", "--workers", 1)
OBJECT = np.repeat([-1, 0, 1, 2], [300, 40, 40, 40])
KIND = np.array([0, 1, 1, -1])[OBJECT]


def plot_points():
    """Three small things on 10 m of ground."""
    unit = np.random.default_rng(0).random((len(OBJECT), 3))
    things = unit * [1, 1, 3] + (2 + 2 * OBJECT[:, None]) * [1, 1, 0]
    return np.where(OBJECT[:, None] < 0, unit * [10, 10, 0], things)


def write_plots(*names, ids=OBJECT):
    for name in names:
        write_cloud(Path("scans", name), PointCloud(plot_points()), {"id": ids, "kind": KIND})


def write_las(path, ids, **fields):
    las = laspy.create(point_format=6)
    las.header.scales = [0.001] * 3
    las.add_extra_dim(laspy.ExtraBytesParams("id", ids.dtype))
    las.xyz, las.id = plot_points(), ids
    for name, values in fields.items():
        las[name] = values
    Path(path).parent.mkdir(exist_ok=True)
    las.write(path)


def prepare(ease, *options, ok=True):
    return ease(*PREPARE, "--up", "z", "--units", "m", *options, ok=ok).stderr


def prepared():
    return Dataset.open(Path("data"), "mine")


def splits():
    return {scene.name: scene.split for scene in prepared().info.scenes}


@pytest.mark.parametrize(
    "text",
    [
        "# species\npine\nfir",
        "id,name\n0,pine\n1,fir",
        "1. fir\n0. pine",
        "species\n0 pine\n1 fir",
        '"Class ID";"Name";\n"0";"pine";\n;;\n"1";"fir";',
        "name\tid\nfir\t1\npine\t0",
        "-1: nothing\n0 - pine\n1) fir",
    ],
)
def test_class_lists_are_read_as_meant(ease, text):
    write_plots("a.ply")
    Path("scans/classes.txt").write_text(text)
    prepare(ease, "--class-field", "kind")
    assert prepared().info.classes == ("pine", "fir")
    assert prepared().info.scenes[0].class_instances == (1, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("species\npine\nfir", "line 1"),
        ("Our trees\n0 pine\n1 fir", "line 1"),
        ("id,name,colour\n0,pine,red\n1,fir,blue", "two columns"),
    ],
)
def test_an_unclear_class_list_is_asked_about(ease, text, cause):
    write_plots("a.ply")
    Path("scans/classes.txt").write_text(text)
    assert cause in prepare(ease, "--class-field", "kind", ok=False)


def test_names_may_hold_numbers(ease):
    write_plots("a.ply")
    Path("scans/classes.txt").write_text("type 1\n1.5 m pole")
    prepare(ease, "--class-field", "kind")
    assert prepared().info.classes == ("type 1", "1.5 m pole")


def test_zero_as_background_is_noticed_beside_a_nan(ease):
    write_plots("a.ply", ids=np.append(np.nan, OBJECT[1:] + 1))
    assert "--background 0" in prepare(ease, ok=False)


def test_markers_that_differ_between_files(ease):
    write_plots("a.ply", "b.ply", ids=np.where(OBJECT < 0, -1, OBJECT + 1))
    write_plots("c.ply", ids=OBJECT + 1)
    assert "c.ply: id 0 spans" in prepare(ease, ok=False)
    write_plots("d.ply", ids=np.where(OBJECT < 0, 65535, OBJECT + 1))
    assert "--background 65535" in prepare(ease, "--background", 0, ok=False)
    both = "--background", 0, "--background", 65535
    assert "renumber" not in prepare(ease, *both)
    assert {scene.instances for scene in prepared().info.scenes} == {3}
    write_plots("e.ply")
    assert "1 of 5 files, such as scans/e.ply" in prepare(ease, *both)


@pytest.mark.parametrize(
    ("ids", "none"),
    [
        ([1.0, 2.0, 3.0], sys.float_info.max),
        ([412345.000125, 412345.000126, 412399.5], sys.float_info.min),
        ([-7e200, 3e-310, 1e300], sys.float_info.max),
        ([2**62 + 1, 2**62 + 2, -(2**62)], -1),
        (np.float32([1, 2, 3]), np.float32("inf")),
    ],
)
def test_ids_as_lidr_saves_them(ease, ids, none):
    write_las("scans/a.las", np.append(ids, none)[OBJECT])
    prepare(ease)
    scene = prepared().load(prepared().info.scenes[0])
    assert np.array_equal(scene.instance, np.append(np.argsort(np.argsort(ids)), -1)[OBJECT])


def test_a_measurement_is_no_id(ease):
    write_las("scans/a.las", np.linspace(0, 9, len(OBJECT)))
    assert "whole numbers" in prepare(ease, ok=False)


def test_linked_and_nested_split_folders(ease):
    write_plots("site/Training/a.ply", "site/val/b.ply", "testing/c.ply", "d.ply", "../far/e.ply")
    Path("scans/val").symlink_to("../far")
    Path("far/loop").symlink_to("../scans")
    Path("scans/notes.docx").write_text("")
    said = prepare(ease)
    assert splits() == {"site/Training/a": "train", "site/val/b": "val", "val/e": "val"}
    left_out = [line for line in said.splitlines() if line.startswith("Left out 1 file ")]
    assert [Path(line.split(": ")[1]).name for line in left_out] == ["notes.docx", "c.ply", "d.ply"]
    Path("scans/train").symlink_to("../far")
    assert "same file" in prepare(ease, ok=False)


def test_a_file_keeps_its_split(ease):
    seen = {}
    for step in range(12):
        write_plots(f"plot{step}.ply")
        if step == 6:
            Path("scans/plot0.ply").unlink()
        if step == 9:
            write_plots("plot0.ply")
        prepare(ease)
        assert all(seen.setdefault(name, split) == split for name, split in splits().items())
        if step == 3:
            Path("data/mine/splits.json").unlink()  # as an earlier version left it
    assert list(splits().values()).count("val") == 2


def test_no_background_at_all(ease):
    ids = (plot_points()[:, 0] // 4).astype(int)
    write_plots("a.ply", ids=ids)
    assert "No point is background" in prepare(ease)
    assert "No point is background" not in prepare(ease, "--background", 0)


def test_noise_is_counted_once_unless_classification_holds_the_labels(ease):
    codes, withheld = np.array([7, 18, 18, 2])[OBJECT], np.arange(len(OBJECT)) < 5
    for name in "ab":
        write_las(f"scans/{name}.las", OBJECT, classification=codes)
    assert "Left out" not in prepare(ease, "--class-field", "classification")
    assert {scene.class_instances for scene in prepared().info.scenes} == {(1, 2)}
    for name in "ab":
        write_las(f"scans/{name}.las", OBJECT, classification=7 * (OBJECT == 0), withheld=withheld)
    said = prepare(ease)
    assert said.count("Left out 90 points that the files mark as noise or withheld") == 1
    assert "position" not in said
