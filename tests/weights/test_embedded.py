"""The shipped models, the examples and the README's first command."""

import csv
import os
import runpy
import shutil
import subprocess
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import ease as library
from ease.core.types import PointCloud
from ease.io import open_cloud
from ease.metrics.overlaps import find_overlaps
from ease.metrics.scoring import Scoring
from ease.metrics.summary import summarise
from ease.model.file import EMBEDDED, embedded_path, load_model
from ease.simulate import aerial, indoor

EXAMPLES = Path(__file__).parents[2] / "examples"
UNSEEN_SEEDS = range(555_000_000, 555_000_006)


@pytest.mark.parametrize("name", EMBEDDED)
def test_an_embedded_model_is_small_and_has_the_prior_and_the_edge_head(name):
    model = load_model(name, "cpu")
    assert embedded_path(name).stat().st_size <= 12_000_000
    simulator = import_module(f"ease.simulate.{name}")
    assert model.class_names == simulator.CLASSES
    assert {*model.surface_names} == {*simulator.BACKGROUND_KINDS} - {"clutter"}
    assert model.settings.network.prior != "off"
    assert model.settings.network.edge_head


@pytest.mark.parametrize("colour", [True, False])
@pytest.mark.parametrize("name", EMBEDDED)
def test_unseen_simulated_scenes_are_segmented_well_with_and_without_colour(name, colour):
    segmenter, scoring = library.Segmenter.load(name), Scoring(min_points=30)
    overlaps = []
    for seed in UNSEEN_SEEDS:
        scene = indoor.simulate(seed, catalogue={}) if name == "indoor" else aerial.simulate(seed)
        found = segmenter.predict(scene.cloud if colour else PointCloud(scene.cloud.xyz))
        overlaps.append(find_overlaps(scene, found.as_instances(), scoring))
    assert summarise(overlaps, segmenter.class_names, scoring).any_class.ap50 > 60


@pytest.mark.parametrize(
    ("example", "out", "model", "expected"),
    [("room.ply", "room.laz", "indoor", "chair"), ("tile.laz", "tile.ply", "aerial", "building")],
)
def test_predict_picks_the_model_whatever_the_format(ease, example, out, model, expected):
    assert f"the {model} model" in ease("predict", EXAMPLES / example, "-o", out, "--table").stderr
    with Path(out).with_suffix(".csv").open() as table:
        assert Counter(row["class"] for row in csv.DictReader(table))[expected] >= 2
    first = open_cloud(Path(out)).read_fields("instance")["instance"]
    assert f"the {model} model" in ease("predict", out, "-o", out).stderr
    again = open_cloud(Path(out)).read_fields("instance")["instance"]
    assert np.mean((first >= 0) == (again >= 0)) > 0.95


@pytest.mark.parametrize("lid", [False, True])
def test_a_room_upstairs_has_the_same_objects_as_on_the_ground_floor(lid):
    room, segmenter = library.read_cloud(EXAMPLES / "room.ply"), library.Segmenter.load("indoor")
    room = room.take(np.flatnonzero(room.xyz[:, 2] - room.xyz[:, 2].min() < 2.5))
    floor = room.take(np.flatnonzero(room.xyz[:, 2] - room.xyz[:, 2].min() < 0.15))
    parts = [(room, 0), (room, 3), (room, 6)] + [(floor, 2.6), (floor, 8.6)] * lid
    xyz = np.concatenate([part.xyz + np.float32([0, 0, lift]) for part, lift in parts])
    stacked = segmenter.predict(PointCloud(xyz, np.concatenate([part.rgb for part, _ in parts])))
    alone = segmenter.predict(room).point_classes
    for classes in stacked.point_classes[: 3 * len(room)].reshape(3, -1):
        assert np.mean((classes == alone)[alone >= 0]) > 0.8


def test_a_building_far_longer_than_any_vote_is_one_object():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 1, (2, 60_000)) * [[140], [40]]
    on_roof = (np.abs(x - 70) < 55) & (np.abs(y - 20) < 6)
    z = np.where(on_roof, 11 - 0.6 * np.abs(y - 20), 0) + rng.normal(0, 0.03, len(x))
    found = library.Segmenter.load("aerial").predict(PointCloud(np.column_stack([x, y, z])))
    [(instance, points)] = Counter(found.instance[on_roof]).most_common(1)
    assert points > 0.95 * on_roof.sum()
    assert found.class_names[found.classes[instance]] == "building"
    assert np.mean(found.instance[~on_roof] >= 0) < 0.01


@pytest.mark.parametrize(
    ("script", "word"), [("count_objects", "chair"), ("tree_heights", "tree of")]
)
def test_the_example_scripts_run(script, word, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script])
    runpy.run_path(EXAMPLES / f"{script}.py")
    assert word in capsys.readouterr().out


def test_help_has_an_example_for_every_command_and_imports_no_torch(ease):
    commands = ["prepare", "edges", "embed-texts", "train", "eval", "predict", "export", "import"]
    for command in commands:
        assert "Example" in ease(command, "--help").stdout
    check = "import sys, ease_cli.main; sys.exit('torch' in sys.modules or 'numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_read_only_install_compiles_once_and_says_so(tmp_path):
    """A file where `__pycache__` should be stops even root from writing beside the sources."""
    for package in ("ease", "ease_cli"):
        skip = shutil.ignore_patterns("__pycache__")
        shutil.copytree(EXAMPLES.parent / package, tmp_path / package, ignore=skip)
    for module in list(tmp_path.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    command = [sys.executable, "-m", "ease_cli", "predict", EXAMPLES / "room.ply", "-o", "out.ply"]
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "home"))
    environment = os.environ | homes | {"NUMBA_CACHE_DIR": ""}
    first, second = (
        subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True)
        for _ in range(2)
    )
    assert b"Compiling" in first.stderr
    assert b"Compiling" not in second.stderr
    assert list((tmp_path / "home").rglob("*.nbi"))
