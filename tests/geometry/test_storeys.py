import numpy as np
import pytest

from ease.geometry.storeys import storey_of_points
from standins.raw_downloads import patch

X, Y, Z = np.eye(3)


def level(height, side=6):
    return patch(height * Z, side * X, side * Y, 0.05).reshape(-1, 3)


def room(floor, height):
    walls = [patch(floor * Z, 6 * along, height * Z, 0.05).reshape(-1, 3) for along in (X, Y)]
    return np.concatenate([level(floor), level(floor + 0.75, 4), *walls, level(floor + height)])


@pytest.mark.parametrize("void", [0.3, 0.6, 1.3])
def test_a_storey_starts_at_its_floor_and_not_at_the_ceiling_below_or_a_table(void):
    rooms = [room(index * (2.6 + void), 2.6) for index in range(3)]
    expected = np.repeat(range(3), list(map(len, rooms)))
    assert np.array_equal(storey_of_points(np.concatenate(rooms), 2.1), expected)


def test_a_tall_hall_is_one_storey():
    assert not storey_of_points(room(0, 7), 2.1).any()


def test_a_small_room_upstairs_is_a_storey():
    hall = np.concatenate([room(0, 2.6) + step for step in (0 * X, 6 * X, 6 * Y)])
    loft = room(2.9, 2.4) * [0.4, 0.4, 1]
    expected = np.repeat([0, 1], [len(hall), len(loft)])
    assert np.array_equal(storey_of_points(np.concatenate([hall, loft]), 2.1), expected)
