"""`ease eval --predictions`: results in files, from any tool."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ease.core.types import Instances, PointCloud
from ease.datasets.benchmarks.submission import write_submission
from ease.datasets.store import Dataset
from ease.io import open_cloud, write_cloud, write_copy
from ease.io.stamp import FORMAT_VERSION, Stamp
from standins.raw_downloads import write_scannet

# Ground, three trees, a house, and points that are not known: 100 of each, along a line.
TRUE_IDS, TRUE_CLASSES = np.repeat([[-1, 0, 1, 2, 3, -2], [2, 0, 0, 0, 1, -2]], 100, axis=1)
XYZ = np.arange(600.0)[:, None] * [1, 0.5, 0]
# A false tree on a fifth of the ground, one tree found, two joined, the house, and the unknown.
FOUND = np.repeat([-1, 0, 1, 2, 3, 4], [80, 20, 100, 200, 100, 100])
FOUND_NAMES = ("house", "tree", "ground")
FOUND_CLASSES, SCORES = np.array([1, 1, 1, 0, 1, 2])[FOUND], np.float32([3, 9, 5, 8, 7, 0])[FOUND]
EVAL = ("eval", "--truth", "truth", "--instance-field", "object", "--class-field", "label")
TREES = {
    "objects": 3,
    "predicted": 3,
    "precision": 100 / 3,
    "recall": 100 / 3,
    "f1": 100 / 3,
    "count_error": 0,
    "point_iou": 100 * 300 / 320,
}


@pytest.fixture(autouse=True)
def folders(ease):
    write_cloud(Path("truth/a.ply"), PointCloud(XYZ), {"object": TRUE_IDS, "label": TRUE_CLASSES})
    Path("truth/classes.txt").write_text("tree\nhouse\nground")
    fields = {"instance": FOUND, "class": FOUND_CLASSES, "score": SCORES / 10}
    stamp = Stamp(FORMAT_VERSION, classes=FOUND_NAMES)
    write_copy(open_cloud("truth/a.ply"), Path("truth/out/a.laz"), fields, stamp=stamp)


def score(ease, *words):
    ease(*words, "--json", "scores.json")
    return json.loads(Path("scores.json").read_text())


def test_figures_worked_out_on_paper(ease):
    words = *EVAL, "--predictions", "truth/out", "--min-points", 10
    scores = score(ease, *words)
    assert scores["detection"]["classes"]["tree"] == pytest.approx(TREES)
    assert scores["detection"]["mean"]["f1"] == pytest.approx(200 / 3)
    assert scores["detection"]["any_class"]["recall"] == 50
    assert scores["classes"]["tree"]["ap50"] == pytest.approx(100 / 3)
    assert scores["iou"] == {"tree": 93.75, "house": 100, "ground": 80}
    sure = score(ease, *words, "--min-score", 0.9)["detection"]
    assert sure["classes"]["tree"]["precision"] == 100
    assert sure["mean"]["count_error"] == pytest.approx((200 / 3 + 100) / 2)
    assert score(ease, *words[:-1], 101)["mean"]["ap"] is None


def test_another_tool_s_fields_order_and_marker(ease):
    Path("truth/out").rename("out")
    order = np.random.default_rng(0).permutation(len(XYZ))
    fields = {"treeID": np.where(FOUND < 0, -9, FOUND), "kind": FOUND_CLASSES, "p": SCORES}
    write_cloud(
        Path("tool/a.las"), PointCloud(XYZ[order]), {k: v[order] for k, v in fields.items()}
    )
    Path("tool/classes.txt").write_text("\n".join(FOUND_NAMES))
    words = [*EVAL, "--predictions", "tool", "--min-points", 10]
    assert "--predicted-instance-field" in ease(*words, ok=False).stderr
    words += ["--predicted-instance-field", "treeID"]
    assert "--predicted-background -9" in ease(*words, ok=False).stderr
    words += ["--predicted-background", -9]
    assert "no classes" in ease(*words).stderr
    theirs = score(ease, *words, "--predicted-class-field", "kind", "--predicted-score-field", "p")
    assert theirs == score(ease, *EVAL, "--predictions", "out", "--min-points", 10)


def test_two_sets_of_results_without_torch():
    write_cloud(Path("shifted/a.ply"), PointCloud(XYZ + 500), {"instance": TRUE_IDS})
    words = [*EVAL, "--predictions", "truth/out", "--compare", "shifted", "--json", "both.json"]
    code = "import sys; sys.modules['torch'] = None; from ease_cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert "A: truth/out" in done.stdout and "B: shifted" in done.stdout, done.stderr
    assert "equals the truth" in done.stderr
    assert json.loads(Path("both.json").read_text())["compared"]["any_class"]["ap"] == 100


def test_results_that_do_not_fit_get_one_line(ease):
    Path("truth/out").rename("out")
    write_cloud(Path("part/a.ply"), PointCloud(XYZ[:500]), {"instance": FOUND[:500]})
    write_cloud(Path("other/b.ply"), PointCloud(XYZ), {"instance": FOUND})
    for options, cause in [
        (["--predictions", "part"], "lacks 100 of the 600 points"),
        (["--predictions", "other"], "no result named like truth/a.ply"),
        (["--predictions", "typo"], "--predictions"),
        (["--predictions", "out", "--report", "a.html"], "for a model"),
        (["--predictions", "out", "--dataset", "a"], "either"),
        ([], "--predictions"),
    ]:
        said = ease(*EVAL, *options, ok=False).stderr
        assert cause in said and said.count("\n") == 1
    own = ease("eval", "--truth", "out", "--predictions", "out", "--instance-field", "instance")
    assert "no sign of a correction" in own.stderr


def test_a_submission_against_a_prepared_benchmark(ease):
    write_scannet(Path("data/raw/scannet"))
    ease("prepare", "scannet", "--workers", 1)
    dataset = Dataset.open(Path("data"), "scannet")

    def twice(entry):
        """Each true object, and a weaker copy of it."""
        scene = dataset.load(entry)
        members = [np.flatnonzero(scene.instance == i) for i in range(entry.instances)] * 2
        scores = np.repeat([0.9, 0.1], entry.instances)
        classes = [scene.label[rows[0]] for rows in members]
        return entry.name, entry.points, Instances.from_lists(members, classes, scores)

    scenes = map(twice, dataset.scenes("val"))
    write_submission(Path("masks.zip"), "scannet", dataset.info.classes, scenes)
    words = "eval", "--dataset", "scannet", "--predictions"
    scores = score(ease, *words, "masks.zip")
    assert scores["mean"]["ap"] == scores["detection"]["mean"]["f1"] == 100
    shutil.unpack_archive("masks.zip", "masks")
    assert score(ease, *words, "masks") == scores
    listing = next(Path("masks").glob("*.txt"))
    Path("masks/short.txt").write_text("0\n1\n")
    for line, cause in [
        ("short.txt 3 1", "has 2 lines"),
        ("../truth/classes.txt 3 1", "within"),
        ("short.txt chair", "MASK_FILE"),
    ]:
        listing.write_text(line)
        assert cause in ease(*words, "masks", ok=False).stderr
    listing.unlink()
    assert listing.name in ease(*words, "masks", ok=False).stderr


def test_agrees_with_an_independent_scorer(ease, test_data):
    truth, oracle = test_data / "real/trees", runpy.run_path(str(test_data / "real/score.py"))
    files = oracle["clouds"](truth)[:2]
    Path("trees").mkdir()
    for path in [*files, truth / "classes.txt"]:
        shutil.copy(path, "trees")
    ease("predict", "trees", "-o", "found", "--table", "--model", "aerial")
    ours = score(ease, *EVAL[:2], "trees", *EVAL[3:], "--predictions", "found", "--min-points", 10)
    theirs = oracle["summary"]([oracle["load"](path, Path("found")) for path in files], 10)
    figures = ours["any_class"]["ap50"], ours["any_class"]["ap25"], ours["mean"]["ap50"]
    figures += (ours["detection"]["mean"]["point_iou"],)
    assert figures == pytest.approx(list(theirs.values())[:4], abs=0.1)
