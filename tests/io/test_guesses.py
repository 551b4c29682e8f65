from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ease.core.errors import EaseError
from ease.geometry.frame import TURNS, parse_up
from ease.geometry.gravity import guess_up
from ease.geometry.guess import guess_setting, looks_smaller_than_metres
from ease.geometry.summary import summarise_cloud
from ease.io import open_cloud, read_cloud
from ease.io.placement import place
from ease.simulate import aerial
from tests.io.clouds import box, room

EXAMPLES = Path(__file__).parents[2] / "examples"
TILTS = Rotation.from_euler("x", [[7], [20], [122]], degrees=True).as_matrix()
TUMBLES = Rotation.random(3, np.random.default_rng(0)).as_matrix()


def example(name):
    return read_cloud(EXAMPLES / name, "z").xyz.astype(float)


def degrees_off(xyz, turn):
    """Of the direction that is found once Z has become the last row of `turn`."""
    return np.degrees(np.arccos(min(1, parse_up(guess_up(summarise_cloud(xyz @ turn))) @ turn[2])))


@pytest.mark.parametrize("ceiling", [False, True])
@pytest.mark.parametrize("size", [(5, 4, 2.5), (3.5, 6, 2.4)])
def test_a_room_is_found_along_any_axis(size, ceiling):
    summary = summarise_cloud(room(size, ceiling))
    for axis, turn in TURNS.items():
        may_refuse = ceiling and axis.startswith("-")  # a closed box is much the same upside down
        assert guess_up(summary.transformed(turn.T)) in [axis, *[None] * may_refuse]


@pytest.mark.parametrize("lowest", [-1, 0.15], ids=["floor", "no floor"])
def test_a_room_is_found_at_any_angle(lowest):
    xyz = example("room.ply")
    for turn in *TILTS, *TUMBLES:
        assert degrees_off(xyz[xyz[:, 2] > lowest], turn) < 1


def test_a_depth_frame_of_a_seat_on_a_floor_is_levelled():
    floor = np.random.default_rng(0).uniform([-2, 0, 0], [2, 3.5, 0.005], (30_000, 3))
    seat = box((0.5, 0.5, 0.45), (-0.2, 1.3, 0), base=False, density=3000)
    back = box((0.5, 0.04, 0.45), (-0.2, 1.76, 0.45), density=1500)
    camera = Rotation.from_euler("x", -122, degrees=True).as_matrix()
    xyz = np.vstack([floor, seat, back]) - [0, 0, 1.3]
    seen = xyz @ camera
    assert degrees_off(xyz[(np.abs(seen[:, :2]) < [0.6, 0.45] * seen[:, 2:]).all(1)], camera) < 1


def test_a_nearly_level_room_and_rooms_on_two_levels_are_left_alone():
    nearly = Rotation.from_euler("y", 2, degrees=True).apply(room())
    for xyz in nearly, *(np.vstack([room(), room() + step]) for step in ([5, 0, 1], [3, 4, 3])):
        assert guess_up(summarise_cloud(xyz)) == "z"


@pytest.mark.parametrize("slope", [0.1, 0.3, 0.7])
@pytest.mark.parametrize("side", [12, 200])
def test_a_slope_is_not_levelled(slope, side):
    x, y = np.random.default_rng(0).uniform(0, side, (2, 30_000))
    bare = np.column_stack([x, y, slope * x + side / 100 * np.sin(9 * y / side)])
    tile = example("tile.laz")
    for xyz in bare, tile + np.outer(tile[:, 1], [0, 0, slope]):
        assert guess_up(summarise_cloud(xyz)) == "z"


def test_a_landscape_is_found_y_up():
    assert guess_up(summarise_cloud(example("tile.laz") @ TURNS["y"])) == "y"


def test_a_shape_that_does_not_tell_is_refused_until_up_is_given():
    cube = summarise_cloud(box((3, 3, 3)) @ TUMBLES[0])
    with pytest.raises(EaseError, match="--up"):
        place("cube", cube)
    assert np.allclose(place("cube", cube, "0,3,4").frame.matrix[2], [0, 0.6, 0.8])


@pytest.mark.parametrize("up", ["w", "0,0,0", "1,2", "nan,0,1", "1,inf,0", ""])
def test_a_bad_up_is_refused(up):
    with pytest.raises(EaseError, match="--up must be"):
        parse_up(up)


@pytest.mark.parametrize(("units", "metres"), [("ft", 0.3048), ("cm", 0.01), ("mm", 0.001)])
@pytest.mark.parametrize("turn", [np.eye(3), TURNS["y"], TUMBLES[0]])
def test_a_room_in_other_units_is_refused_until_they_are_given(units, metres, turn):
    summary = summarise_cloud(example("room.ply") @ turn / metres)
    with pytest.raises(EaseError, match="--units"):
        place("room", summary)
    assert place("room", summary, units=units).summary.size[2] < 3.5


def test_a_small_cloud_in_float32_map_coordinates_has_lost_its_precision():
    on_map = np.array([512_000, 5_432_000, 300])
    with pytest.raises(EaseError, match="lost its precision"):
        place("room", summarise_cloud((room() + on_map).astype("f4").astype("f8")))
    for xyz in room() + on_map, (example("tile.laz") + on_map).astype("f4").astype("f8"):
        assert place("cloud", summarise_cloud(xyz)).frame.up == "z"


def test_clouds_that_suit_neither_model_are_named():
    rng = np.random.default_rng(0)
    blob = rng.normal(0, 1, (20_000, 3))
    statue = blob / np.linalg.norm(blob, axis=1, keepdims=True) * [0.5, 0.4, 1.2]
    for xyz, words in [
        (box((0.4, 0.3, 0.3), density=9000), "smaller than a room"),
        (np.outer(rng.random(5000), [30, 10, 1]), "a line"),
        (rng.random((3000, 3)) * [900, 900, 3], "points per square metre"),
        *((xyz, "no floor or ground") for xyz in (blob, 10 * blob, statue)),
    ]:
        setting, reason = guess_setting(summarise_cloud(xyz))
        assert setting is None and words in reason


def test_a_dense_forest_plot_is_outdoors():
    rng = np.random.default_rng(0)
    parts = [rng.random((60_000, 3)) * [14, 14, 0.1]]
    for x, y in rng.uniform(1, 13, (15, 2)):
        angle, z = rng.uniform(0, [7, 14], (4000, 2)).T
        parts += [np.column_stack([x + 0.2 * np.cos(angle), y + 0.2 * np.sin(angle), z])]
        parts += [rng.normal([x, y, 13], [1, 1, 1.5], (2000, 3))]
    placement = place("plot", summarise_cloud(np.vstack(parts)))
    assert (placement.frame.up, guess_setting(placement.summary)[0]) == ("z", "aerial")


@pytest.mark.parametrize("with_ground", [True, False])
def test_a_forest_from_a_tripod_stays_upright_and_suits_neither_model(with_ground):
    rng = np.random.default_rng(0)
    parts = [rng.random((60_000 * with_ground, 3)) * [12, 12, 0.1]]
    for x, y in rng.uniform(1, 11, (15, 2)):
        angle, z = rng.uniform(0, [7, 14], (6000, 2)).T
        parts += [np.column_stack([x + 0.1 * np.cos(angle), y + 0.1 * np.sin(angle), z])]
        parts += [rng.normal([x, y, 12], [0.7, 0.7, 2.5], (60_000, 3))]
    placement = place("plot", summarise_cloud(np.vstack(parts)))
    model, reason = guess_setting(placement.summary)
    assert (placement.frame.up, model) == ("z", None)
    assert "forest" in reason


def test_one_sweep_of_a_spinning_scanner_suits_neither_model():
    down, around = np.meshgrid(np.radians(np.linspace(2, 25, 32)), np.linspace(0, 6.28, 1000))
    reach = 1.8 / np.tan(down.ravel())
    x, y = reach * np.cos(around.ravel()), reach * np.sin(around.ravel())
    shortened = np.minimum(1, 12 / np.abs(y).clip(1))  # by the houses on both sides
    xyz = np.column_stack([x, y, np.full(len(x), -1.8)]) * shortened[:, None]
    model, reason = guess_setting(summarise_cloud(xyz))
    assert model is None and "sweep" in reason


@pytest.mark.parametrize("size", [(20, 1.2, 2.7), (12, 2.3, 2.8), (3, 1.8, 2.6)])
def test_a_narrow_room_is_not_laid_on_its_side(size):
    assert guess_up(summarise_cloud(room(size, ceiling=True))) == "z"


@pytest.mark.parametrize("storeys", [1, 4])
def test_a_building_of_rooms_is_indoors(storeys):
    corners = [(x, y, 3 * z) for x in range(0, 24, 4) for y in (0, 5, 10) for z in range(storeys)]
    summary = summarise_cloud(
        np.concatenate([box((3.8, 4.8, 2.7), c, density=90) for c in corners])
    )
    assert (guess_up(summary), guess_setting(summary)[0]) == ("z", "indoor")
    assert not looks_smaller_than_metres(summary)


def test_landscapes_are_aerial_upright_and_in_metres():
    for seed in range(5):
        summary = summarise_cloud(aerial.simulate(seed).cloud.xyz.astype(float))
        assert (guess_up(summary), guess_setting(summary)[0]) == ("z", "aerial")
        assert looks_smaller_than_metres(summary.transformed(100 * np.eye(3)))


def test_a_mountain_is_not_mistaken_for_centimetres_but_a_room_is_caught():
    x, y = np.random.default_rng(0).uniform(0, 500, (2, 300_000))
    assert not looks_smaller_than_metres(summarise_cloud(np.column_stack([x, y, 0.8 * x])))
    summary = summarise_cloud(room((5, 4, 2.5), ceiling=False))
    verdicts = [
        looks_smaller_than_metres(summary.transformed(k * np.eye(3))) for k in (1, 100, 1e3)
    ]
    assert verdicts == [False, True, True]


def test_the_sample_moves_with_the_cloud_and_ignores_strays_and_missed_returns():
    xyz, shift = room((5, 4, 2.5), ceiling=False), np.array([6e5, 5e6, 90])
    strays = np.concatenate([xyz + shift, [shift - 1000], [shift + np.array([900, -1, 0])]])
    assert np.allclose(
        summarise_cloud(strays).anchor - shift, summarise_cloud(xyz).anchor, atol=1e-8
    )
    for away in shift, [28, 0, 0]:
        missed = np.concatenate([xyz + away, np.zeros((len(xyz) // 10, 3))])
        assert np.allclose(summarise_cloud(missed).size, [5, 4, 2.5], atol=0.1)


def test_real_scans_are_left_as_they_are(test_data):
    for path in sorted((test_data / "real").glob("*/*.laz")):
        placement = place(path.name, open_cloud(path).statistics.summary)
        assert (placement.frame.up, guess_setting(placement.summary)[0]) == ("z", "aerial")


def test_real_table_tops_suit_neither_model_and_are_caught_in_centimetres(test_data):
    for path in sorted((test_data / "real/tabletop/val").glob("*.ply"))[::4]:
        summary = open_cloud(path).statistics.summary
        assert guess_setting(place(path.name, summary).summary)[0] is None
        with pytest.raises(EaseError, match="--units"):
            place(path.name, summary.transformed(100 * np.eye(3)))
