import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from ease.geometry.components import connected_parts
from ease.geometry.graphs import graph_components


def together(part):
    return part[:, None] == part


@pytest.mark.parametrize("seed", range(8))
def test_parts_are_those_of_all_pairs(seed):
    random = np.random.default_rng(seed)
    xyz = random.uniform(-6, 6, (500, 3)).astype(np.float32) * np.float32([1, 1, seed % 2])
    distance = 1.2 if seed % 2 else 0.55
    linked = cdist(xyz, xyz) <= distance
    count, truth = connected_components(linked)
    assert 10 < count < 400
    for found in connected_parts(xyz, distance), graph_components(500, np.argwhere(linked)):
        assert np.array_equal(together(found), together(truth))
        assert np.array_equal(np.unique(found), np.arange(count))
