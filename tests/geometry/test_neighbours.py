import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ease.geometry.neighbours import nearest_neighbours


@pytest.mark.parametrize("count", [1, 2, 16, 17, 49, 1500])
@pytest.mark.parametrize("kind", ["cloud", "plane", "lattice", "strays", "one spot"])
def test_neighbours_are_the_nearest_in_order(count, kind):
    xyz = np.random.default_rng(count).normal(size=(count, 3))
    xyz = {
        "cloud": xyz,
        "plane": xyz * [1, 1, 0],
        "lattice": (3 * xyz).round(),
        "strays": xyz**9,
        "one spot": xyz * 0,
    }[kind].astype(np.float32)
    rows, distances = nearest_neighbours(xyz), cdist(xyz, xyz)
    assert np.diff(np.sort(rows)).all()
    np.testing.assert_allclose(np.take_along_axis(distances, rows, 1), np.sort(distances)[:, :16])
