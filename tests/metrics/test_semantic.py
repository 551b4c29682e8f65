import numpy as np
import pytest
from sklearn.metrics import jaccard_score

from ease.metrics.semantic import class_ious, class_overlaps


@pytest.mark.parametrize("seed", range(3))
def test_iou_equals_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    label, predicted = rng.integers(-2, 3, 500), rng.integers(-1, 3, 500)
    exact, unscored, background = np.eye(3, 4), np.ones(4), [0, 0, 0, 1]
    allowed = np.vstack([exact, unscored, background]).astype(bool)
    scored = label != -2
    expected = jaccard_score(label[scored], predicted[scored], labels=range(3), average=None)
    assert class_ious(class_overlaps(label, predicted, allowed)) == pytest.approx(100 * expected)


def test_a_vague_label_counts_only_against_classes_outside_it():
    allowed = np.array([[1, 0, 0], [0, 1, 1]], bool)
    overlaps = class_overlaps(np.array([0, 1, 1, 1]), np.array([0, 0, 1, -1]), allowed)
    assert class_ious(overlaps) == [50, None]
