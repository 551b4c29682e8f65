"""The embedded indoor model on simulated rooms that it never saw, however they are held."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import ease as library
from ease.core.types import PointCloud
from ease.predict.window import run
from ease.simulate import indoor
from tests.weights.agreement import agreement

EXAMPLE = Path(__file__).parents[2] / "examples/room.ply"
SEEDS = range(555_000_010, 555_000_014)
NAMES = indoor.CLASSES + indoor.BACKGROUND_KINDS


@pytest.fixture(scope="module")
def segmenter():
    return library.Segmenter.load("indoor", "cpu")


@pytest.fixture(scope="module")
def rooms(segmenter):
    scenes = [indoor.simulate(seed, catalogue={}) for seed in SEEDS]
    return [(scene, segmenter.predict(scene.cloud, "z", "m")) for scene in scenes]


@pytest.fixture(scope="module")
def example(segmenter):
    cloud = library.read_cloud(EXAMPLE)
    return PointCloud(cloud.xyz, cloud.rgb), segmenter.predict(cloud)


@pytest.mark.parametrize("name", ["wall", "floor"])
def test_walls_are_walls_and_floors_are_floors(rooms, name):
    is_true = np.concatenate([scene.label == NAMES.index(name) for scene, _ in rooms])
    named = np.concatenate([r.point_classes == r.class_names.index(name) for _, r in rooms])
    in_object = np.concatenate([found.instance >= 0 for _, found in rooms])
    assert (is_true & named).sum() / (is_true | named).sum() > 0.8
    assert in_object[is_true].mean() < 0.1


@pytest.mark.parametrize(
    "angles", [(10, 0, 0), (0, 20, 0), (0, 0, 180), (0, 0, -90), (130, 55, 70)], ids=str
)
def test_a_turned_room_has_the_same_objects(segmenter, example, angles):
    cloud, upright = example
    turn = Rotation.from_euler("zyx", angles, degrees=True).as_matrix()
    assert agreement(upright.instance, segmenter.predict(cloud.transformed(turn)).instance) > 0.95


def test_a_reflection_under_the_floor_changes_little(segmenter, example):
    cloud, plain = example
    rows = np.append(np.arange(len(cloud)), np.arange(0, len(cloud), 25))
    mirrored = cloud.take(rows)
    floor = np.median(cloud.xyz[plain.point_classes == plain.class_names.index("floor"), 2])
    mirrored.xyz[len(cloud) :, 2] = 2 * floor - mirrored.xyz[len(cloud) :, 2]
    assert agreement(plain.instance, segmenter.predict(mirrored).instance[: len(cloud)]) > 0.85


def test_a_room_without_colour_has_most_of_the_same_objects(segmenter, example):
    cloud, coloured = example
    assert agreement(coloured.instance, segmenter.predict(replace(cloud, rgb=None)).instance) > 0.7


def test_a_plain_shape_is_no_furniture(segmenter):
    corners = 1.5 * np.vstack([np.eye(3), -np.eye(3)])
    faces = [(x, y, z) for x in (0, 3) for y in (1, 4) for z in (2, 5)]
    assert not len(segmenter.predict(PointCloud(corners, faces=faces)).scores)


@pytest.mark.parametrize(("colourless", "expected"), [("true", 2), ("false", 0)])
def test_half_the_views_may_see_no_colour(example, monkeypatch, colourless, expected):
    settings = ["inference.views=4", f"inference.colourless_views={colourless}"]
    seen, run_network = [], run.run_network
    monkeypatch.setattr(run, "run_network", lambda m, c: seen.append(c) or run_network(m, c))
    library.Segmenter.load("indoor", "cpu", settings).predict(example[0])
    assert (len(seen), sum(cloud.rgb is None for cloud in seen)) == (4, expected)
