import math

import numpy as np
import pytest

from ease.core.types import BACKGROUND, UNSCORED, PointCloud, Scene
from ease.simulate.aerial import (
    BACKGROUND_KINDS,
    CLASSES,
    delivery,
    plants,
    sensors,
    simulate,
    stations,
    works,
)
from ease.simulate.aerial.buildings import Style, wing
from ease.simulate.aerial.layouts import LAYOUTS, WORKS
from ease.simulate.aerial.rays import NOTHING, RayHits, cast
from ease.simulate.aerial.shapes import World
from ease.simulate.aerial.site import (
    BRIDGE,
    BUILDING,
    CLUTTER,
    GROUND,
    NOISE,
    SHRUB,
    STEEP,
    TREE,
    Plot,
    Site,
)
from ease.simulate.aerial.terrain import MapGrid, Terrain, make_terrain
from ease.simulate.aerial.tiles import MAX_POINTS
from ease.simulate.aerial.truth import MIN_POINTS, label_points

GRID = MapGrid(24)
GREY = np.full(3, 128.0)
NADIR = np.zeros(2)


def bare_site(seed=0, height=0.0):
    terrain = Terrain(GRID)
    terrain.height += height
    return Site(np.random.default_rng(seed), terrain)


def house(site, x, y):
    wing(site, Plot(x, y, 0, 10, 5), 4, Style("gable", 0.7, 0.2, GREY, GREY))


def scan(site):
    xyz, _, owner, growth, _ = sensors.lidar(site, 10)
    return xyz, owner, *label_points(site, xyz, owner, growth)


@pytest.fixture(scope="module")
def scenes():
    return [simulate(seed) for seed in range(30)]


def test_a_seed_gives_one_tile(scenes):
    again = simulate(3)
    assert np.array_equal(again.cloud.xyz, scenes[3].cloud.xyz)
    assert np.array_equal(again.cloud.rgb, scenes[3].cloud.rgb)
    assert np.array_equal(again.instance, scenes[3].instance)
    assert len({scene.cloud.xyz.tobytes() for scene in scenes}) == len(scenes)


def test_tiles_are_valid_scenes(scenes):
    for scene in scenes:
        xyz, rgb, instance, label = scene.cloud.xyz, scene.cloud.rgb, scene.instance, scene.label
        assert (xyz.dtype, rgb.dtype) == (np.float32, np.uint8)
        assert instance.dtype == label.dtype == np.int32
        assert xyz.shape == rgb.shape == (len(instance), 3)
        assert (
            np.isfinite(xyz).all()
            and np.abs(xyz[:, :2]).max() < 92
            and 0 < len(xyz) < 1.02 * MAX_POINTS
        )
        owned = instance >= 0
        assert (np.bincount(instance[owned]) >= MIN_POINTS).all()
        assert len(set(zip(instance[owned], label[owned], strict=True))) == max(
            instance.max() + 1, 0
        )
        assert np.array_equal(instance == BACKGROUND, label >= len(CLASSES))
        assert (instance[label == UNSCORED] == UNSCORED).all()


def test_every_class_and_kind_of_background_occurs(scenes):
    names = CLASSES + BACKGROUND_KINDS
    assert set(np.concatenate([scene.label for scene in scenes])) == {UNSCORED, *range(len(names))}
    assert [names[i] for i in (BUILDING, TREE, GROUND)] == ["building", "tree", "ground"]


@pytest.mark.parametrize("build", [*LAYOUTS, *WORKS], ids=lambda build: build.__name__)
@pytest.mark.parametrize(
    ("sensor", "half_side", "density"),
    [(sensors.lidar, 60, 0.3), (sensors.photogrammetry, 12, 8)],
)
def test_every_layout_can_be_scanned(build, sensor, half_side, density):
    rng = np.random.default_rng(1)
    site = Site(rng, make_terrain(rng, MapGrid(half_side), wildness=0.3))
    build(site)
    xyz, _, owner, growth, _ = sensor(site, density)
    _, label = label_points(site, xyz, owner, growth)
    assert np.isfinite(xyz).all() and len(label) > 500


@pytest.mark.parametrize("seed", range(8))
def test_rays_enter_a_block_where_small_steps_do(seed):
    site = bare_site(seed)
    rng = site.rng
    plot = Plot(*rng.uniform(-2, 2, 2), rng.uniform(0, 7), 9, 6)
    pitch, end_pitch = rng.choice([0.6, 2, STEEP], 2)
    grade, tilt = rng.uniform(-0.3, 0.3, 2)
    shape = {"pitch": pitch, "end_pitch": end_pitch, "grade": grade, "tilt": tilt}
    site.block(site.new(CLUTTER), plot, 4, 7, GREY, **shape)
    starts, slant = rng.uniform(-8, 8, (400, 2)), rng.uniform(-0.5, 0.5, 2)

    z = np.arange(11, 0, -0.005)
    x, y = starts[:, :1] + slant[0] * z - plot.x, starts[:, 1:] + slant[1] * z - plot.y
    local = (x + 1j * y) * np.exp(-1j * plot.angle)
    above = z - 4 - grade * local.real - tilt * local.imag
    roof = np.minimum(pitch * (3 - abs(local.imag)), end_pitch * (4.5 - abs(local.real)))
    inside = (above > 0) & (above < np.minimum(roof, 3))
    expected = np.where(inside.any(1), z[inside.argmax(1)], 0)

    assert inside.any(1).sum() > 30
    found = cast(World(site), rng, starts, slant).z[:, -1]
    assert (abs(found - expected) > 0.01).sum() <= 1  # a step can pass over a corner


def test_slanted_rays_land_on_sloping_ground():
    site = bare_site(height=0.8 * GRID.axis[:, None] - 0.3 * GRID.axis)
    starts, slant = site.rng.uniform(-10, 10, (200, 2)), np.array([-0.6, 0.4])
    z = cast(World(site), site.rng, starts, slant).z[:, -1]
    assert z == pytest.approx((starts + z[:, None] * slant) @ [0.8, -0.3], abs=0.01)


def test_foliage_thins_light_exponentially():
    site = bare_site()
    site.puff(site.new(TREE), np.array([[0, 0, 10.0]]), 2, 1.5, 0.4, GREY)
    hits = cast(World(site), site.rng, np.tile([1.2, 0], (20_000, 1)), NADIR)
    chord = 2 * 1.5 * math.sqrt(1 - (1.2 / 2) ** 2)
    assert (hits.surface[:, -1] == 0).mean() == pytest.approx(math.exp(-0.4 * chord), abs=0.015)


def test_returns_respect_the_dead_zone_and_their_limit():
    z = np.array([[20, 19.5, 18, NOTHING, 0], [20, 15, 10, 5, 0], [0.5, *[NOTHING] * 3, 0]])
    rays, slots = sensors.echoes(RayHits(z, np.zeros(z.shape, int)), dead_zone=1, most=3)
    assert rays.tolist() == [0, 0, 0, 1, 1, 1, 2]
    assert z[rays, slots].tolist() == [20, 18, 0, 20, 15, 0, 0.5]


def test_lidar_sees_through_a_canopy_and_photogrammetry_does_not():
    site = bare_site()
    layers = np.array([[0, 0, 12.0], [0, 0, 16.0]])
    site.puff(site.new(TREE), layers, 60, 1.5, 0.7, GREY)
    assert (sensors.lidar(site, 10).owner == 0).mean() > 0.1
    assert (sensors.photogrammetry(site, 10).owner == 0).mean() < 0.001


def test_attached_houses_are_one_building():
    site = bare_site()
    for x, y in ((-10, 0), (0, 0), (0, 9)):
        house(site, x, y)
    _, owner, instance, _ = scan(site)
    assert [set(instance[owner == each]) for each in (1, 2, 3)] == [{0}, {0}, {1}]


def test_a_link_outside_the_tile_joins_nothing():
    site = bare_site()
    for x, y in ((22, 0), (22, 10), (30, 5)):
        house(site, x, y)
    assert scan(site)[2].max() == 1


def test_a_tree_under_another_is_not_scored():
    site = bare_site()
    oak = plants.Species("broadleaf", GREY, 0.2, 1, 0.5, 1)
    for x, height, radius in ((0, 25, 8), (1, 6, 2.5), (18, 6, 2.5)):
        plants.tree(site, oak, x, 0, height, radius)
    xyz, owner, instance, label = scan(site)
    assert (owner == 2).sum() >= MIN_POINTS and set(label[owner == 2]) == {TREE}
    assert [set(instance[owner == each]) for each in (1, 2, 3)] == [{0}, {UNSCORED}, {1}]
    assert xyz[owner == 1, 2].max() == pytest.approx(25, abs=1.5)


def test_a_street_of_three_metres_parts_two_rows():
    site = bare_site()
    for x in (-10, 0, 10):
        house(site, x, -4)
        house(site, x, 4)
    xyz, owner, instance, _ = scan(site)
    assert np.array_equal(instance[owner > 0], xyz[owner > 0, 1] > 0)


def test_growth_is_labelled_by_its_height():
    site = bare_site()
    site.terrain.growth[:] = 1
    xyz, _, instance, label = scan(site)
    for kind, low, high in ((GROUND, 0, 0.15), (UNSCORED, 0.15, 0.3), (SHRUB, 0.3, 1)):
        assert low - 0.05 < np.median(xyz[label == kind, 2]) < high
    assert set(instance[label == SHRUB]) == {UNSCORED}


def test_roofs_echo_early_mostly_at_their_edges_and_the_ground_never():
    site = bare_site(seed=1)
    site.block(site.new(BUILDING), Plot(0, 0, 0, 20, 20), 0, 8, GREY)
    xyz, _, owner, _, early = sensors.lidar(site, 20)
    out, on_roof = np.abs(xyz[:, :2]).max(1), xyz[:, 2] > 7.7
    assert early[on_roof & (out > 9.8)].mean() > 0.1 > early[on_roof & (out < 8)].mean()
    assert not early[owner == 0].any()
    assert sensors.photogrammetry(site, 8).early_echo is None


def test_a_scanner_on_the_ground_sees_a_wall_and_not_behind_it():
    site = bare_site()
    site.block(site.new(BUILDING), Plot(11, 0, 0, 2, 10), 0, 6, GREY)
    site.puff(site.new(TREE), np.array([[-9, 0, 4.0]]), 2, 2, 1e4, GREY)
    xyz, surface = stations.look_around(World(site), site.rng, np.array([0, 0, 2.0]), 40_000)
    assert set(surface) == {0, 2, 3}
    ground, wall, ball = (xyz[surface == each] for each in (0, 2, 3))
    assert ground[:, 2] == pytest.approx(0, abs=1e-6)
    assert not ((ground[:, 0] > 10) & (abs(ground[:, 1]) < 0.5 * ground[:, 0])).any()
    assert wall[:, 0] == pytest.approx(10 + wall[:, 2] / STEEP)
    assert np.ptp(wall[:, 1:], axis=0) == pytest.approx([10, 6], abs=0.5)
    assert np.linalg.norm(ball - (-9, 0, 4), axis=1) == pytest.approx(2, abs=0.01)
    assert np.ptp(ball[:, 1]) > 3.6


@pytest.mark.parametrize("seed", range(6))
def test_a_bridge_spans_lower_ground(seed):
    site = bare_site(seed)
    works.bridge(site)
    xyz, _, _, label = scan(site)
    deck = xyz[label == BRIDGE]
    assert np.quantile(deck[:, 2] - site.terrain.height_at(deck), 0.75) > 1.4


@pytest.mark.parametrize("seed", range(10))
def test_strays_are_few_and_clear_of_the_ground(seed):
    site = bare_site(seed, height=0.3 * GRID.axis)
    xyz, _, instance, label = scan(site)
    scene = delivery.add_strays(site, Scene(PointCloud(xyz), instance, label))
    strays = scene.cloud.xyz[scene.label == NOISE]
    over = strays[:, 2] - 0.3 * strays[:, 1]
    assert 0 < len(strays) < 0.016 * len(xyz) and abs(over).min() > 0.8 and over.min() > -30.1
    assert np.array_equal(scene.cloud.xyz[: len(xyz)], xyz)
    level = delivery.normalise_heights(site, scene)
    assert abs(level.cloud.xyz[level.label == GROUND, 2]).max() < 0.5


def test_a_real_tree_is_planted_as_one_instance_of_its_own_shape():
    site = bare_site()
    crown = site.rng.uniform((-2, -2, 6), (2, 2, 10), (3000, 3)).astype(np.float32)
    plants.real_tree(site, crown, np.array([5, 5, 0]), 10, 2.4)
    xyz, _, instance, label = scan(site)
    tree = xyz[label == TREE]
    assert set(instance[label == TREE]) == {0}
    assert tree[:, :2].mean(0) == pytest.approx([5, 5], abs=0.7)
    assert tree[:, 2].min() > 5 and tree[:, 2].max() == pytest.approx(10, abs=0.6)
