from zipfile import ZipFile

import numpy as np
import pytest
from scipy.spatial import cKDTree

pytest.importorskip("embreex")

from ease.core.errors import EaseError
from ease.core.types import BACKGROUND, UNSCORED, PointCloud, Scene
from ease.simulate.indoor import (
    BACKGROUND_KINDS,
    CLASSES,
    casework,
    catalogue,
    damage,
    fittings,
    groups,
    kernels,
    simulate,
    structure,
)
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.labels import LABEL_OF, SMALLEST_OBJECT, number_objects
from ease.simulate.indoor.paints import Paint
from ease.simulate.indoor.room import Room
from ease.simulate.indoor.scanner import Sensor, scan
from ease.simulate.indoor.shapes import Item, span

GREY = Paint(*[0.5] * 6)


@pytest.fixture(scope="module")
def scenes():
    return [simulate(seed, catalogue={}) for seed in range(40)]


def test_a_seed_decides_the_scene(scenes):
    again = simulate(3, catalogue={})
    assert np.array_equal(again.cloud.xyz, scenes[3].cloud.xyz)
    assert np.array_equal(again.cloud.rgb, scenes[3].cloud.rgb)
    assert np.array_equal(again.instance, scenes[3].instance)
    assert len({len(scene.cloud) for scene in scenes}) == len(scenes)


def test_scenes_keep_the_label_contract(scenes):
    for scene in scenes:
        instance, label = scene.instance, scene.label
        assert 3000 <= len(scene.cloud) <= 110_000
        assert scene.cloud.xyz.dtype == np.float32 and np.isfinite(scene.cloud.xyz).all()
        assert scene.cloud.rgb.dtype == np.uint8
        assert np.bincount(instance[instance >= 0]).min() >= SMALLEST_OBJECT
        pairs = np.unique(instance[instance >= 0] * 100 + label[instance >= 0])
        assert len(pairs) == instance.max() + 1
        assert (pairs % 100 < len(CLASSES)).all()
        assert (label[instance == BACKGROUND] >= len(CLASSES)).all()
        assert np.isin(label[instance == UNSCORED], range(len(CLASSES))).all()


def test_every_label_occurs(scenes):
    seen = set().union(*(np.unique(scene.label).tolist() for scene in scenes))
    assert seen == set(range(len(CLASSES) + len(BACKGROUND_KINDS)))


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("floor", -0.05, 0.05), ("chair", 0.35, 0.7), ("counter", 0.75, 1), ("picture", 1.2, 1.9)],
)
def test_things_are_at_their_usual_heights(scenes, name, low, high):
    heights = [scene.cloud.xyz[scene.label == LABEL_OF[name], 2] for scene in scenes]
    assert low < np.median(np.concatenate(heights)) < high


def test_the_scanner_sees_only_the_outside_of_a_closed_box():
    d = Dice(0, {})
    scene = Item("floor").box((0, 4), (0, 4), (-0.1, 0), GREY)
    scene.put(Item("cabinet").box(span(1), span(1), (0, 0.5), GREY), 2, 2)
    sensor = Sensor("hand-held", 5, 0.1, 0, 0, 0, 0, 0)
    hits = scan(d, scene.mesh(), [Room(d, scene, (0, 4), (0, 4), 2.5)], sensor)
    outside = (np.abs(hits.xyz - (2, 2, 0)) - 0.5).max(1)
    on_box = scene.mesh().owner[hits.triangle] == 1
    assert on_box.sum() > 2000
    assert np.abs(outside[on_box]).max() < 1e-3
    assert outside.min() > -1e-3
    assert np.allclose(hits.normals[~on_box], (0, 0, 1))


def test_blur_matches_brute_force():
    rng = np.random.default_rng(0)
    cells = np.unique(rng.integers(1, 9, (200, 3)), axis=0)
    grid = np.zeros((10, 10, 10), np.int32)
    grid[tuple(cells.T)] = np.arange(len(cells)) + 1
    values = rng.random((len(cells), 2), np.float32)
    table = kernels.neighbours((cells + 0.5).astype(np.float32), grid, 1.0)
    near = cKDTree(cells).query_ball_point(cells, 1, p=np.inf)
    assert np.allclose(kernels.blur(values, table), [values[rows].mean(0) for rows in near])


def test_placed_furniture_stays_inside_and_apart():
    d, scene = Dice(1, {}), Item()
    room = Room(d, scene, (0, 4), (0, 3), 2.5)
    block = Item("cabinet").box(span(0.9), span(0.5), (0, 1), GREY)
    placed = sum(place(block) for place in [room.against_wall, room.on_floor] * 15)
    corners = scene.mesh().corners.reshape(placed, -1, 3)[..., :2]
    low, high = corners.min(1) + 0.04, corners.max(1) - 0.04
    assert 6 < placed < 30
    assert (low > 0).all() and (high < (4, 3)).all()
    assert ((low[:, None] < high) & (low < high[:, None])).all(2).sum() == placed


def test_an_l_shaped_kitchen_has_one_counter_and_one_sink():
    kitchen = fittings.Fitted(Dice(2, {})).corner(2.5, 1.8)
    labels = [kitchen.labels[owner] for owner in np.unique(kitchen.mesh().owner)]
    assert labels.count(LABEL_OF["counter"]) == labels.count(LABEL_OF["sink"]) == 1


def test_barely_seen_objects_keep_their_class_and_ghosts_belong_to_nothing():
    owner = np.repeat([7, 2, 7, 0], [SMALLEST_OBJECT, SMALLEST_OBJECT - 1, 5, 90])
    names = ["chair", "lamp", "clutter", "stairs"]
    label = np.repeat(
        [LABEL_OF[name] for name in names], [SMALLEST_OBJECT, SMALLEST_OBJECT - 1, 5, 90]
    )
    scene = number_objects(Scene(PointCloud(np.zeros((len(owner), 3), np.float32)), owner, label))
    found = [set(scene.instance[label == LABEL_OF[name]]) for name in names]
    assert found == [{0}, {UNSCORED}, {BACKGROUND}, {BACKGROUND}]
    assert np.array_equal(scene.label, label)


def test_only_clutter_lies_under_the_floor(scenes):
    damaged = [damage.damage(Dice(seed, {}), scenes[0]) for seed in range(60)]
    below = np.concatenate([scene.label[scene.cloud.xyz[:, 2] < -0.2] for scene in damaged])
    assert set(below) == {LABEL_OF["clutter"]}
    assert any(LABEL_OF["floor"] not in scene.label for scene in damaged)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("reshape", [structure.cut_corner, structure.add_slope])
def test_furniture_stays_on_the_inner_side_of_a_slanted_wall(reshape, seed):
    scene = Item()
    room = Room(Dice(seed, {}), scene, (0, 5), (0, 4), 2.6)
    reshape(room, room.walls[seed % 4])
    shell = scene.mesh().corners.reshape(-1, 3)
    block = Item("cabinet").box(span(0.6), span(0.5), (0, 1.9), GREY)
    assert sum(place(block) for place in [room.against_wall, room.on_floor] * 10) > 8
    corners = scene.mesh().corners.reshape(-1, 3)[len(shell) :]
    normal = np.linalg.svd(shell - shell.mean(0))[2][-1]
    normal *= np.sign(((2.5, 2, 0) - shell.mean(0)) @ normal)
    assert ((corners - shell.mean(0)) @ normal).min() > -0.04


def test_a_hutch_stands_on_its_desk_as_a_part_of_it():
    hutch = casework.hutch(Dice(0, {}), 1.2)
    mesh = hutch.mesh()
    assert hutch.labels[0] == LABEL_OF["desk"] and hutch.labels.count(LABEL_OF["desk"]) == 1
    assert mesh.corners[mesh.owner == 0, :, 2].min() == 0


def test_shelves_and_screens_are_no_part_of_their_desk(monkeypatch):
    names, hutches, hutch = set(), [], casework.hutch
    monkeypatch.setattr(casework, "hutch", lambda d, width: hutches.append(d) or hutch(d, width))
    for d in (Dice(seed, {}) for seed in range(30)):
        group = groups.workplace(d, Item("chair").box(*[span(0.4)] * 3, GREY), 1)
        mesh = group.mesh()
        assert group.labels[0] == LABEL_OF["desk"]
        assert (mesh.corners[mesh.owner == 0, :, 2].max() < 0.85) == (d not in hutches)
        assert mesh.corners[..., 2].max() > 1.2
        names.update(group.labels)
    assert {LABEL_OF["screen"], LABEL_OF["bookshelf"]} <= names


def test_noise_is_smooth_and_centred():
    xyz = np.random.default_rng(0).uniform(-9, 9, (5000, 3)).astype(np.float32)
    values = kernels.noise(xyz, 2.0, 3.0)
    assert abs(values.mean()) < 0.02 and values.std() > 0.1 and np.abs(values).max() <= 0.5
    assert np.abs(kernels.noise(xyz + np.float32(0.001), 2.0, 3.0) - values).max() < 0.01


def test_missing_furniture_names_the_package(tmp_path):
    with pytest.raises(EaseError, match="apt install sweethome3d-furniture"):
        catalogue.load_catalogue(tmp_path)


def test_a_library_is_converted_to_metres_with_z_up(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "user_cache_path", lambda name: tmp_path / "cache")
    entry = {"name": "Oak chair", "category": "Office", "model": "/a/a.obj"}
    entry |= {"width": 40, "depth": 50, "height": 90}
    with ZipFile(tmp_path / "one.sh3f", "w") as archive:
        listing = "".join(f"{key}#1={value}\n" for key, value in entry.items())
        archive.writestr("PluginFurnitureCatalog.properties", listing)
        archive.writestr("a/a.mtl", "newmtl red\nKd 1 0 0\n")
        # One triangle whose top corner is at the back, in a Y-up frame that faces +z.
        archive.writestr("a/a.obj", "mtllib a.mtl\nusemtl red\nv 0 0 1\nv 1 0 1\nv 0 1 0\nf 1 2 3")
    (chair,) = catalogue.load_catalogue(tmp_path)["chair"]
    expected = [(-0.2, 0.25, 0), (0.2, -0.25, 0.9), (0.2, 0.25, 0)]
    assert np.allclose(sorted(chair.corners[0].tolist()), expected)
    assert np.allclose(chair.colours, (1, 0, 0))
    assert len(list((tmp_path / "cache").iterdir())) == 1
