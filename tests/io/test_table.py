import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

from ease.geometry.frame import TURNS, Frame
from ease.io.table import TableBuilder

PLAIN = Frame(np.eye(3), np.zeros(3), "z")


def table_of(xyz, instance, frame=PLAIN):
    builder = TableBuilder(frame)
    builder.compact_above = 10
    for rows in np.array_split(np.arange(len(xyz)), 3):
        builder.add(xyz[rows], instance[rows], np.zeros(len(rows), int), np.full(len(rows), 0.3))
    return builder.finish(("thing",))


@given(st.integers(0, 10**6), st.booleans())
def test_hulls_and_boxes_match_brute_force(seed, on_lattice):
    random = np.random.default_rng(seed)
    xyz = random.normal(size=(300, 3)) @ random.normal(size=(3, 3)) * 5
    xyz, instance = xyz.round() if on_lattice else xyz, random.choice([-1, 0, 3, 4], 300)
    table = table_of(xyz, instance)
    assert table.instance.tolist() == [0, 3, 4]
    angles = np.exp(1j * np.radians(np.arange(0, 90, 0.05)))[:, None]
    for row, number in enumerate(table.instance):
        points = xyz[instance == number]
        hull = ConvexHull(points[:, :2])
        x, y = table.hulls[row].T
        assert (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2 == pytest.approx(hull.volume)
        assert len(x) == len(hull.vertices)
        assert np.allclose(table.centroid[row], points.mean(axis=0))
        flat = (points - table.box_centre[row]) @ [1, 1j, 0]
        least = (np.ptp((flat * angles).real, axis=1) * np.ptp((flat * angles).imag, axis=1)).min()
        assert 0.99 * least <= table.box_size[row, :2].prod() <= least + 1e-9
        turned = flat * np.exp(-1j * np.radians(table.box_yaw[row]))
        reach = np.abs([turned.real, turned.imag, points[:, 2] - table.box_centre[row, 2]])
        assert np.allclose(reach.max(axis=1), table.box_size[row] / 2)


def test_points_and_lines_have_boxes_too():
    xyz = np.array(
        [[1.0, 1, 1], [0, 0, 0], [3, 4, 0], [6, 8, 0], [5, 5, 0], [5, 5, 2], [np.nan] * 3]
    )
    table = table_of(xyz, np.array([0, 1, 1, 1, 2, 2, 2]))
    assert list(map(len, table.hulls)) == [1, 2, 1]
    assert np.allclose(table.box_size, [[0, 0, 0], [10, 0, 0], [0, 0, 2]])


def test_rows_are_in_the_files_own_axes_and_units():
    corners = np.array([[x, y, z] for x in (100, 104) for y in (0, 3) for z in (7, 9)], float)
    frame = Frame(TURNS["y"] * 0.3048, np.array([90.0, 0, 0]), "y")
    (row,) = table_of(corners, np.zeros(8, int), frame).rows()
    box = [*[102, 1.5, 8] * 2, 4, 2, 3, 0]
    inventory = [100, 3, 7, 0, 0.9144, round(8 * 0.3048**2, 4), 1]
    assert list(row.values()) == [0, "thing", 0.3, 8, *box, *inventory]


@pytest.mark.parametrize("distance", [10, 200_000])
def test_a_slanting_line_keeps_its_length_despite_rounding(distance):
    random = np.random.default_rng(0)
    along, yaw = random.uniform(0, 2, (50, 9)), random.uniform(-89, 89, 50)
    flat = along * np.exp(1j * np.radians(yaw))[:, None] + distance * (1 + 1j)
    xyz = np.stack([flat.real, flat.imag, along], axis=-1).reshape(-1, 3)
    table = table_of(xyz, np.arange(50).repeat(9))
    assert np.allclose(table.box_size, np.ptp(along, axis=1)[:, None] * [1, 0, 1])
    assert np.allclose(table.box_yaw, yaw)
