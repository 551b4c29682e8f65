import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.distance import pdist

from ease.export.figure import compose
from ease.export.palette import NOTHING, SURFACES, class_colours, instance_colours
from ease.export.render import OBLIQUE, TOP, render, without_ceiling
from ease.export.segmented import Segmented
from ease.export.sunlight import point_spacing, sunlight
from ease.export.thinning import thin
from tests.export.pixels import red_blue_and_painted
from tests.export.surfaces import land, room
from tests.export.village import ORIGIN, sheet, village, write_raw, write_segmented

RED, BLUE = (255, 0, 30), (0, 60, 255)


def draw(red, blue, view):
    rgb = np.repeat(np.uint8([RED, BLUE]), [len(red), len(blue)], axis=0)
    return red_blue_and_painted(render(np.vstack([red, blue]) + ORIGIN, rgb, view, (160, 160)))


def test_top_view_is_a_map_with_the_highest_points_in_front():
    roof, ground = sheet(10, 15, 20, 20, 3), sheet(0, 0, 20, 20, 0)
    red, blue, _ = draw(roof, ground, TOP)
    assert red[10:35, 90:150].all() and blue[50:150, 10:150].all()
    assert not draw(roof - [0, 0, 6], ground, TOP)[0].any()


def test_oblique_view_has_z_up():
    red, blue, _ = draw(sheet(0, 0, 4, 4, 10), sheet(0, 0, 4, 4, 0), OBLIQUE)
    assert np.nonzero(red)[0].max() < np.nonzero(blue)[0].min()


def test_stray_and_missing_points_do_not_shrink_the_scene():
    strays = np.array([[-5e5, -5e6, 0], [np.nan, 0, 0]])
    assert draw(sheet(0, 0, 20, 20, 0), strays, TOP)[0].mean() > 0.4


@given(st.lists(st.tuples(*[st.floats(-1e6, 1e6)] * 3), max_size=5))
def test_any_few_points_can_be_drawn(points):
    xyz = np.array(points).reshape(-1, 3)
    picture = render(xyz, np.zeros((len(xyz), 3), np.uint8), OBLIQUE, (40, 30))
    assert picture.size == (40, 30)
    assert (np.asarray(picture).min() < 255) == bool(points)


def test_neighbouring_ids_and_classes_look_different():
    for colours in (instance_colours(np.arange(-1, 2000)), class_colours(np.arange(-1, 200))):
        assert tuple(colours[0]) == NOTHING
        assert np.linalg.norm(np.diff(colours.astype(int), axis=0), axis=1).min() > 50


def test_accents_are_drawn_and_long_names_stay_inside():
    def legend(label):
        return compose([("", Image.new("RGB", (420, 10), "white"))], 1, [(label, RED)])

    assert len({legend(letter).tobytes() for letter in "eéêøłж"}) == 6
    assert (np.asarray(legend("long\nname " * 500))[:, -20:] == 255).all()


def test_only_a_ceiling_is_lifted():
    xyz, instance = village()
    assert without_ceiling(xyz, instance >= 0).all()
    roofed = np.vstack([xyz, sheet(0, 0, 50, 36, 15, step=0.5)])
    is_object = np.pad(instance >= 0, (0, len(roofed) - len(xyz)))
    assert np.array_equal(without_ceiling(roofed, is_object), roofed[:, 2] < 15)


def test_ground_under_a_roof_is_in_shadow():
    xyz = np.random.default_rng(0).permutation(
        np.vstack([sheet(-20, -20, 20, 20, 0), sheet(-6, -6, 6, 6, 4)])
    )
    assert point_spacing(xyz) == pytest.approx(0.25, rel=0.2)
    light = sunlight(np.float32(xyz), np.ones(len(xyz), bool), 0.25)
    under = (np.abs(xyz) < 2).all(axis=1)
    assert light[under].mean() < 0.5 < 0.8 < light[xyz[:, 2] == 4].mean()


def test_png_shows_classes_in_proportion(ease, village_laz):
    ease("export", village_laz, "-o", "all.png", "--colour", "class")
    with Image.open("all.png") as picture:
        _, blue, painted = red_blue_and_painted(picture.crop((0, 120, picture.width // 2, 810)))
    assert blue.sum() / painted.sum() == pytest.approx(60 / 424, abs=0.02)
    ease("export", village_laz, "-o", "none.png", "--min-score", 1)
    with Image.open("none.png") as picture:
        assert picture.info["Software"] == "ease"
        assert picture.height > 1400 and not red_blue_and_painted(picture)[2].any()


def test_thinning_is_even_and_spares_small_objects(tmp_path):
    xyz = sheet(0, 0, 100, 100, 0)
    instance = np.full(len(xyz), -1)
    instance[::3000] = np.arange(len(instance[::3000]))  # objects of one point each
    cloud = write_segmented(write_raw(tmp_path / "raw.las", xyz), tmp_path / "big.las", instance)
    sample = thin(Segmented.open(cloud), 4000)
    assert 3800 < len(sample.xyz) <= 4000
    assert sample.summary == f"160,801 points, thinned to {len(sample.xyz):,}"
    assert len(set(sample.rows) - {-1}) == instance.max() + 1
    counts, *_ = np.histogram2d(*sample.xyz[:2000, :2].T, bins=2)
    assert counts == pytest.approx(500, rel=0.2)


def test_an_indoor_models_classes_and_surfaces_all_differ():
    colours = np.vstack([class_colours(np.arange(-1, 35)), *SURFACES.values()]).astype(int)
    assert pdist(colours).min() > 18


def test_surfaces_have_fixed_colours_and_are_no_objects(tmp_path):
    segmented = Segmented.open(land(tmp_path / "land.ply"))
    sample = thin(segmented, 100_000)
    assert segmented.class_counts() == [(0, "building", 1), (1, "tree", 1)]
    assert segmented.surface_names(sample.surfaces) == {1: "tree, in no object", 2: "ground"}
    assert not sample.ceiling.points.any()
    height = (sample.xyz[:, 2] - sample.xyz[:, 2].min()).round()
    assert (sample.colours["class"][height == 0] == SURFACES["ground"]).all()

    def from_grey(colouring, z):
        return np.linalg.norm(sample.colours[colouring][height == z].mean(0) - NOTHING)

    assert from_grey("class", 3) > from_grey("class", 20) > from_grey("instance", 20) > 0
    assert from_grey("instance", 0) < from_grey("class", 0) / 2

    only = thin(Segmented.open(tmp_path / "land.ply", ["ground"]), 100_000)
    assert set(only.surfaces) == {-1, 2} and set(only.rows) == {-1}


def test_noise_does_not_set_the_extent(ease, tmp_path):
    painted = []
    for noise in (0, 2000):
        cloud = land(tmp_path / f"{noise}.ply", noise)
        ease("export", cloud, "-o", f"{noise}.png", "--colour", "class")
        with Image.open(f"{noise}.png") as picture:
            painted.append(red_blue_and_painted(picture.crop((0, 120, picture.width, 810)))[1])
    assert painted[0].sum() > 10_000
    assert (painted[0] ^ painted[1]).sum() < 0.02 * painted[0].sum()


@pytest.mark.parametrize("classes", [[], ["chair"], ["ceiling"]])
@pytest.mark.parametrize("ceiling", [(0, 0, 5, 4), (0, 0, 1, 4)])
@pytest.mark.parametrize("surfaces", [True, False])
def test_a_ceiling_can_always_be_lifted(tmp_path, classes, ceiling, surfaces):
    classes = classes if surfaces or classes != ["ceiling"] else ["table"]
    sample = thin(Segmented.open(room(tmp_path / "room.ply", ceiling, surfaces), classes), 100_000)
    assert np.array_equal(sample.ceiling.points, sample.xyz[:, 2] > sample.xyz[:, 2].min() + 2)
    in_the_way = classes != ["ceiling"] and (surfaces or ceiling[2] == 5)
    assert sample.ceiling.lifted.any() == in_the_way
