"""Lidar with ASPRS classes and no objects, through the real commands."""

import json
import re
from pathlib import Path

import laspy
import numpy as np

from ease.datasets.label_sets import label_sets
from tests.datasets.test_own_folders import prepared
from tests.training.boxes import TINY

PREPARE = ("prepare", "mine", "--source", "scans", "--class-field", "classification")


def write_tile(path, vegetation=5, ground=2):
    """Ground, two roofs that touch, one apart, a canopy, a car, noise and a withheld patch."""
    cell = np.stack(np.meshgrid(*[np.arange(0, 4, 0.4)] * 2, [0]), -1).reshape(-1, 3)
    corners = [(2, 2, 5), (6, 2, 7), (20, 2, 5), (2, 20, 9), (12, 12, 1.5), (9, 9, 15), (20, 20, 3)]
    xyz = np.vstack([cell * 8, cell * 8 + [1.6, 1.6, 0], *(cell + corner for corner in corners)])
    las = laspy.create(point_format=6)
    las.header.scales = [0.01] * 3
    las.xyz = xyz
    las.classification = np.repeat([ground, ground, 6, 6, 6, vegetation, 1, 18, 6], len(cell))
    las.withheld = np.arange(len(xyz)) >= 8 * len(cell)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    las.write(path)


def allowed_at(height, name):
    dataset = prepared()
    info = dataset.info
    scene = dataset.load(next(entry for entry in info.scenes if name in entry.name))
    (label,) = set(scene.label[np.abs(scene.cloud.xyz[:, 2] - height) < 0.1])
    allowed = label_sets(info, info.classes, info.surfaces).allowed[label]
    return set(np.array([*info.classes, *info.surfaces, "none"])[allowed])


def test_prepare_train_and_score(ease):
    write_tile("scans/train/full.laz")
    write_tile("scans/train/plain.laz", vegetation=1)
    write_tile("scans/train/bare.laz", ground=1)
    write_tile("scans/val/full.laz")
    said = ease(*PREPARE, "--workers", 1, "--up", "z", "--units", "m")
    assert said.stderr.count("noise or withheld") == 1 and "bare.laz, which has no" in said.stderr
    for row in ("building +600 +300", "vegetation +100 +100", "unclassified +300 +100"):
        assert re.search(row, said.stdout)
    assert {(s.points, s.class_instances) for s in prepared().info.scenes} == {(700, (2, 0, 0))}
    assert allowed_at(9, "full") == {"tree", "shrub"}
    assert allowed_at(1.5, "full") == {"bridge", "wire", "none"}
    assert allowed_at(9, "plain") == {"tree", "shrub", "bridge", "wire", "none"}

    Path("tiny.toml").write_text(TINY)
    ease("train", "--dataset", "mine", "--recipe", "tiny.toml", "--max-steps", 1)
    ease("eval", "--dataset", "mine", "--json", "scores.json", "--report", "report.html")
    iou = json.loads(Path("scores.json").read_text())["iou"]
    assert list(iou) == ["building", "ground"]
    table = Path("report.html").read_text("utf-8").partition('id="iou"')[2].partition("</table>")[0]
    assert re.findall(r">([\d.]+)</td>", table)[1:] == [f"{value:.1f}" for value in iou.values()]

    for path in Path("scans").rglob("*.laz"):
        write_tile(path, ground=1)
    assert "--instance-field" in ease(*PREPARE, ok=False).stderr
    assert len(prepared().info.scenes) == 3
