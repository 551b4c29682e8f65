"""The neighbour search against brute force, and the table kernels against plain torch."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from ease.geometry.neighbours import nearest_neighbours
from ease.model.decoders.offset_tables import add_tables, sum_by_bin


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


def test_inference_and_training_read_the_tables_alike():
    torch.manual_seed(0)
    logits, tables = torch.randn(3, 7, 70), (torch.randn(3, 7, 12), torch.randn(3, 70, 12))
    bins = (torch.randint(4, (3, 7, 70)) + torch.tensor([0, 4, 8])[:, None, None]).short()
    visible = torch.rand(7, 70) < 0.5
    quick = add_tables(logits.clone(), *tables, bins, visible)
    plain = add_tables(logits.requires_grad_().clone(), *tables, bins, visible)
    torch.testing.assert_close(quick, plain)
    sums = (sum_by_bin(each.softmax(2), bins, visible, 12) for each in (quick, plain))
    torch.testing.assert_close(*sums)
