import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from ease.core.errors import EaseError
from ease.core.types import Instances
from ease.datasets.benchmarks import number_table
from ease.datasets.benchmarks.catalogue import BENCHMARKS
from ease.datasets.benchmarks.submission import write_submission
from ease.datasets.store import Dataset
from standins import raw_downloads

RAW = Path("data/raw")


@pytest.fixture
def prepare(ease):
    def run(name, *options):
        notes = ease("prepare", name, "--workers", 1, *options).stderr
        return Dataset.open(Path("data"), name), notes

    return run


def object_classes(dataset, scene_info):
    scene = dataset.load(scene_info)
    ids, first = np.unique(scene.instance, return_index=True)
    return sorted(dataset.info.classes[label] for label in scene.label[first[ids >= 0]])


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_missing_download_says_where_to_get_it_and_put_it(ease, name):
    message = ease("prepare", name, ok=False).stderr
    assert "http" in message
    assert str(RAW / name) in message


def test_class_lists_have_their_official_sizes():
    assert [len(each.info.classes) for each in BENCHMARKS.values()] == [18, 198, 13, 14]
    groups = BENCHMARKS["scannet200"].info.scoring.groups
    assert {name: len(g) for name, g in groups.items()} == {"head": 64, "common": 68, "tail": 66}
    assert BENCHMARKS["scannet200"].submission_ids[:2] == (2, 4)


@pytest.mark.parametrize(("name", "extra"), [("scannet", []), ("scannet200", ["ceiling"])])
def test_scannet(prepare, name, extra):
    root = raw_downloads.write_scannet(RAW / "scannet")
    path = root / "scans/scene0011_00/scene0011_00.aggregation.json"
    groups = json.loads(path.read_text())["segGroups"]
    groups[-1]["label"] = "ceiling"
    path.write_text(json.dumps({"segGroups": groups * 2}))
    with (root / "scannetv2-labels.combined.tsv").open("a") as table:
        table.write("4\tchair\t7\r\n")
    dataset, _ = prepare(name)

    splits = [[s.name[5:9] for s in dataset.scenes(split)] for split in ("train", "val", "test")]
    assert splits == [["0000", "0001"], ["0011"], ["0707"]]
    (val,) = dataset.scenes("val")
    assert object_classes(dataset, val) == ["cabinet", *extra, "chair", "chair", "table"]
    scene = dataset.load(val)
    assert scene.instance.max() + 1 == val.instances
    floor = scene.label == len(dataset.info.classes) + 1
    assert floor.sum() == 1600
    assert np.array_equal(scene.cloud.normals[floor], np.tile([0, 0, 1], (1600, 1)))
    written = np.concatenate([part.xyz for part in raw_downloads.room(11)])
    assert np.allclose(scene.cloud.xyz + scene.cloud.origin, written, atol=1e-6)
    test = dataset.load(dataset.scenes("test")[0])
    assert (test.instance == -2).all()
    assert test.superpoint.max() + 1 == 22  # one for each flat patch


@pytest.mark.parametrize("lost", ["*.tsv", "scans/*/*00.aggregation.json"])
def test_scannet_names_a_missing_file(ease, lost):
    path = next(raw_downloads.write_scannet(RAW / "scannet", ["scene0000_00"]).glob(lost))
    path.unlink()
    assert path.name in ease("prepare", "scannet", ok=False).stderr


@pytest.mark.parametrize("aligned", [False, True])
def test_s3dis(prepare, aligned):
    release = raw_downloads.write_s3dis(RAW / "s3dis", areas=(1, 5), aligned=aligned)
    objects = release / "Area_5/office_1/Annotations"
    floor = objects / "floor_1.txt"
    lines = floor.read_bytes().splitlines(keepends=True)
    lines[6] = lines[6].replace(b" 140", b"\x00140")
    lines[999] = lines[999].replace(b" 150", b" 1\x100")
    floor.write_bytes(b"".join(lines))
    shutil.copy(objects / "wall_6.txt", objects / "wall_6 (1).txt")
    next(objects.glob("table*")).rename(objects / "stairs_1.txt")
    dataset, notes = prepare("s3dis")

    assert f"{floor}, line 7:" in notes
    assert f"{floor}, line 1000:" in notes
    (train,), (val,) = dataset.scenes("train", 5), dataset.scenes("val", 5)
    assert (train.name, val.name) == ("Area_1_office_1", "Area_5_office_1")
    assert val.points == train.points - 2
    assert object_classes(dataset, val) == [
        "bookcase",
        "chair",
        "chair",
        "clutter",
        "floor",
        "wall",
    ]
    colours = dataset.load(train).cloud.rgb / 255
    assert np.allclose(dataset.info.colour_statistics(5), [colours.mean(0), colours.std(0)])
    with pytest.raises(EaseError, match="--fold"):
        dataset.scenes("train")


def test_stpls3d_blocks(prepare):
    release = raw_downloads.write_stpls3d(RAW / "stpls3d", scenes=(1, 5, 26), blocks=2)
    path = release / "5_points_GTv3.txt"
    with path.open("a") as file:
        file.write("-240,-190,10,1,2,3,0,-100\n-240,-240,10,1,2,3,17,3\n-240,-240,10,1,2,3,0,3\n")
    dataset, notes = prepare("stpls3d")

    assert [(s.name, s.instances) for s in dataset.scenes("train")] == [("1_points_GTv3", 8)]
    assert [s.name for s in dataset.scenes("test")] == ["26_points_GTv3_00", "26_points_GTv3_01"]
    assert [s.name for s in dataset.scenes("val")] == ["5_points_GTv3_00", "5_points_GTv3_02"]
    assert "left out 2 blocks" in notes
    rows = np.loadtxt(path, delimiter=",")
    for left, block in zip((-250, -200), dataset.scenes("val"), strict=True):
        inside = (rows[:, 0] >= left) & (rows[:, 0] <= left + 50) & (rows[:, 1] <= -200)
        scene = dataset.load(block)
        assert np.allclose(scene.cloud.xyz + scene.cloud.origin, rows[inside, :3], atol=1e-5)
        assert np.array_equal(scene.label == 14, rows[inside, 6] == 0)
        assert object_classes(dataset, block) == [
            "building",
            "high vegetation",
            "vehicle",
            "vehicle",
        ]


def test_stpls3d_refuses_a_test_scene_with_a_lost_point(ease):
    path = raw_downloads.write_stpls3d(RAW / "stpls3d", scenes=[26]) / "26_points_GTv3.txt"
    path.write_text("1,2,3\n" + path.read_text())
    assert "line 1" in ease("prepare", "stpls3d", ok=False).stderr


def test_line_numbers_run_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(number_table, "_BLOCK_BYTES", 30)
    path, notes = tmp_path / "table.txt", []
    path.write_text("\ufeff" + "1 2\r\n" * 40 + "\n3 nan\n" + "1 2\n" * 5 + "7", newline="")
    rows = np.concatenate(list(number_table.read_blocks(path, 2, None, notes.append)))
    assert rows.tolist() == [[1, 2]] * 45
    assert [note.split("line ")[1][:2] for note in notes] == ["42", "48"]
    with pytest.raises(EaseError, match="3 numbers"):
        list(number_table.read_blocks(path, 3, None, notes.append))


@pytest.mark.parametrize(
    ("dataset", "names", "suffix", "class_id"),
    [
        ("scannet", ["bed", "desk"], "", "14"),
        ("scannet200", ["bed", "mattress"], "", "1191"),
        ("stpls3d", ["bike", "building"], "_inst_nostuff", "1"),
    ],
)
def test_submission(tmp_path, dataset, names, suffix, class_id):
    found = Instances.from_lists([np.array([1, 3]), np.array([0])], [1, 0], [0.5, 0.25])
    scenes = [("a", 4, found), ("b", 2, Instances.from_lists([], [], []))]
    write_submission(tmp_path / "out.zip", dataset, names, iter(scenes))
    with ZipFile(tmp_path / "out.zip") as archive:
        first, _ = archive.read(f"a{suffix}.txt").decode().splitlines()
        mask, number, score = first.split(" ")
        assert (mask, number, float(score)) == (f"predicted_masks/a{suffix}_000.txt", class_id, 0.5)
        assert archive.read(mask) == b"0\n1\n0\n1\n"
        assert archive.read(archive.read(f"b{suffix}.txt").decode().split()[0]) == b"0\n0\n"


@pytest.mark.parametrize("dataset", ["s3dis", "stpls3d"])
def test_submission_refuses_other_classes_and_datasets(tmp_path, dataset):
    with pytest.raises(EaseError):
        write_submission(tmp_path / "out.zip", dataset, ["chair"], [])
    assert not list(tmp_path.iterdir())
