import math

import numpy as np
import pytest

from ease.core.types import BACKGROUND, UNSCORED
from ease.simulate.aerial import BACKGROUND_KINDS, CLASSES, plants, sensors, simulate
from ease.simulate.aerial.buildings import Style, wing
from ease.simulate.aerial.layouts import LAYOUTS
from ease.simulate.aerial.rays import NOTHING, Hits, World
from ease.simulate.aerial.site import BUILDING, CLUTTER, GROUND, STEEP, TREE, Plot, Site
from ease.simulate.aerial.terrain import AXIS, SIDE, TILE, Terrain, make_terrain
from ease.simulate.aerial.truth import MIN_POINTS, label_points

GREY = np.full(3, 128.0)
NADIR = np.zeros(2)


def bare_site(seed=0, height=0.0):
    flat = np.zeros((SIDE, SIDE))
    terrain = Terrain(flat + height, np.full((SIDE, SIDE, 3), 100.0), flat.copy(), flat + 1)
    return Site(np.random.default_rng(seed), terrain)


def house(site, x, y):
    wing(site, Plot(x, y, 0, 10, 5), 4, Style("gable", 0.7, 0.2, GREY, GREY))


def scan(site):
    xyz, _, owner = sensors.lidar(site)
    return xyz, owner, *label_points(site, xyz, owner)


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
        assert np.isfinite(xyz).all() and np.abs(xyz[:, :2]).max() < TILE + 1.5
        owned = instance >= 0
        assert np.bincount(instance[owned]).min() >= MIN_POINTS
        assert len(set(zip(instance[owned], label[owned], strict=True))) == instance.max() + 1
        assert np.array_equal(instance == BACKGROUND, label >= len(CLASSES))
        assert np.array_equal(instance == UNSCORED, label == UNSCORED)


def test_every_class_and_kind_of_background_occurs(scenes):
    names = CLASSES + BACKGROUND_KINDS
    assert set(np.concatenate([scene.label for scene in scenes])) == {UNSCORED, *range(len(names))}
    assert [names[i] for i in (BUILDING, TREE, GROUND)] == ["building", "tree", "ground"]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
@pytest.mark.parametrize("sensor", [sensors.lidar, sensors.photogrammetry])
def test_every_layout_can_be_scanned(layout, sensor):
    rng = np.random.default_rng(1)
    site = Site(rng, make_terrain(rng, wildness=LAYOUTS[layout][1]))
    layout(site)
    xyz, _, owner = sensor(site)
    _, label = label_points(site, xyz, owner)
    assert np.isfinite(xyz).all()
    assert (label == GROUND).any() and np.isin(label, (BUILDING, TREE)).any()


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
    found = World(site).cast(rng, starts, slant).z[:, -1]
    assert (abs(found - expected) > 0.01).sum() <= 1  # a step can pass over a corner


def test_slanted_rays_land_on_sloping_ground():
    site = bare_site(height=0.8 * AXIS[:, None] - 0.3 * AXIS)
    starts, slant = site.rng.uniform(-10, 10, (200, 2)), np.array([-0.6, 0.4])
    z = World(site).cast(site.rng, starts, slant).z[:, -1]
    assert z == pytest.approx((starts + z[:, None] * slant) @ [0.8, -0.3], abs=0.01)


def test_foliage_thins_light_exponentially():
    site = bare_site()
    site.puff(site.new(TREE), np.array([[0, 0, 10.0]]), 2, 1.5, 0.4, GREY)
    hits = World(site).cast(site.rng, np.tile([1.2, 0], (20_000, 1)), NADIR)
    chord = 2 * 1.5 * math.sqrt(1 - (1.2 / 2) ** 2)
    assert (hits.surface[:, -1] == 0).mean() == pytest.approx(math.exp(-0.4 * chord), abs=0.015)


def test_returns_respect_the_dead_zone_and_their_limit():
    z = np.array([[20, 19.5, 18, NOTHING, 0], [20, 15, 10, 5, 0], [0.5, *[NOTHING] * 3, 0]])
    rays, slots = sensors.echoes(Hits(z, np.zeros(z.shape, int)), dead_zone=1, most=3)
    assert rays.tolist() == [0, 0, 0, 1, 1, 1, 2]
    assert z[rays, slots].tolist() == [20, 18, 0, 20, 15, 0, 0.5]


def test_lidar_sees_through_a_canopy_and_photogrammetry_does_not():
    site = bare_site()
    layers = np.array([[0, 0, 12.0], [0, 0, 16.0]])
    site.puff(site.new(TREE), layers, 60, 1.5, 0.7, GREY)
    assert (sensors.lidar(site).owner == 0).mean() > 0.1
    assert (sensors.photogrammetry(site).owner == 0).mean() < 0.001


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
    xyz, owner, instance, _ = scan(site)
    assert (owner == 2).sum() >= MIN_POINTS
    assert [set(instance[owner == each]) for each in (1, 2, 3)] == [{0}, {UNSCORED}, {1}]
    assert xyz[owner == 1, 2].max() == pytest.approx(25, abs=1.5)
