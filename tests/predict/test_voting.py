"""The vote among views, on a worked example."""

import numpy as np
import pytest

from ease.core.types import Instances
from ease.predict.window.voting import view_matrix, vote


def view(*objects):
    members, classes, scores = zip(*objects, strict=True) if objects else ([], [], [])
    return Instances.from_lists([np.array(each) for each in members], classes, scores)


def test_the_majority_decides_points_class_and_score():
    found = vote(
        [
            view((range(10), 0, 0.9), (range(20, 25), 2, 0.8)),
            view((range(1, 12), 1, 0.6)),
            view((range(1, 11), 1, 0.6)),
            view(),
        ],
        30,
    )
    assert [each.tolist() for each in found] == [[*range(1, 11)], [*range(20, 25)]]
    assert found.classes.tolist() == [1, 2]
    assert found.scores == pytest.approx([2.1 / 4, 0.8 / 4])


def test_views_that_find_nothing_give_nothing():
    assert len(vote([view()] * 3, 5)) == 0


@pytest.mark.parametrize("views", [3, 8])
def test_views_differ_and_keep_lengths_and_the_up_axis(views):
    matrices = [view_matrix(index, views) for index in range(views)]
    assert np.array_equal(matrices[0], np.eye(3))
    assert len(np.unique(np.round(matrices, 3), axis=0)) == views
    for matrix in matrices:
        assert np.allclose(matrix @ matrix.T, np.eye(3)) and matrix[2, 2] == 1
