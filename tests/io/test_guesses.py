import numpy as np
import pytest

from ease.geometry.frame import TURNS
from ease.geometry.guess import guess_setting, guess_up, looks_smaller_than_metres
from ease.geometry.summary import summarise_cloud
from ease.io import open_cloud
from ease.simulate import aerial


def box(size, corner=(0, 0, 0), lid=True, density=300):
    random, faces = np.random.default_rng(0), []
    for axis, end in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)] + [(2, 1)] * lid:
        points = random.random((int(density * np.prod(size) / size[axis]), 3))
        points[:, axis] = end
        faces.append(points * size + corner)
    return np.concatenate(faces) + random.normal(0, 0.003, (sum(map(len, faces)), 3))


def room(size, ceiling):
    return np.concatenate([box(size, lid=ceiling), box((0.9, 0.6, 0.7), (0.5, 0.3, 0))])


@pytest.mark.parametrize("ceiling", [False, True])
@pytest.mark.parametrize("size", [(5, 4, 2.5), (3.5, 6, 2.4)])
def test_a_room_is_found_upright_or_y_up(size, ceiling):
    summary = summarise_cloud(room(size, ceiling))
    assert guess_up(summary) == "z"
    assert guess_up(summary.transformed(TURNS["y"].T)) == "y"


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
    missed = np.concatenate([xyz + shift, np.zeros((len(xyz) // 10, 3))])
    assert np.allclose(summarise_cloud(missed).size, [5, 4, 2.5], atol=0.1)


def test_real_scans_are_left_as_they_are(test_data):
    outdoors = sorted((test_data / "real").glob("*/*.laz"))
    for path in outdoors + sorted((test_data / "real/tabletop/val").glob("*.ply")):
        summary = open_cloud(path).statistics.summary
        assert guess_up(summary) == "z" and not looks_smaller_than_metres(summary)
        assert guess_setting(summary)[0] == ("aerial" if path in outdoors else "indoor")
