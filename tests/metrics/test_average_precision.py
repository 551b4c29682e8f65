import json
import pickle

import numpy as np
import pytest

from ease.core.types import Instances, PointCloud, Scene
from ease.metrics.average_precision import AP_THRESHOLDS, curves
from ease.metrics.confusion import confusion
from ease.metrics.overlaps import find_overlaps
from ease.metrics.scoring import Scoring
from ease.metrics.summary import mean_of_folds, summarise

VOID = Scoring(100, background_is_void=True)


def overlaps(bounds, classes, predictions, scoring=VOID, **options):
    """Objects and predictions are runs of points; a negative class is no object."""
    label = np.repeat(classes, np.diff(bounds)).astype(np.int32)
    instance = np.where(label < 0, label, np.repeat(np.arange(len(classes)), np.diff(bounds)))
    scene = Scene(PointCloud(np.zeros((len(label), 3), np.float32)), instance, label)
    found = Instances.from_lists(
        [np.arange(p[0], p[1]) for p in predictions],
        [p[2] for p in predictions],
        [p[3] for p in predictions],
    )
    return find_overlaps(scene, found, scoring, **options)


def test_equals_the_benchmark_script(test_data):
    for case in json.loads((test_data / "oracles/average_precision.json").read_text()):
        scenes = [overlaps(**scene) for scene in case["scenes"]]
        assert case["thresholds"] == pytest.approx([*AP_THRESHOLDS, 0.25])
        for column, threshold in enumerate([*AP_THRESHOLDS, 0.25]):
            found = curves(scenes, case["num_classes"], threshold, case["min_points"])
            expected = [row[column] for row in case["ap"]]
            assert [c and c.area for c in found] == pytest.approx(expected, abs=1e-9)


FIRST, SECOND, WRONG = (0, 200, 0), (200, 400, 0), (400, 600, 0)


@pytest.mark.parametrize(
    ("second_class", "predictions", "ap50"),
    [
        (1, [], 0),
        (1, [(*FIRST, 0.9)], 1),
        (0, [(*FIRST, 0.9)], 0.5),
        (1, [(*FIRST, 0.9), (*FIRST, 0.8)], 1),
        (1, [(*WRONG, 0.9), (*FIRST, 0.8)], 0.25),
        (1, [(*WRONG, 0.9), (*FIRST, 0.9)], 0.75),
        (0, [(*FIRST, 0.9), (*WRONG, 0.8), (*SECOND, 0.7)], 19 / 24),
        (1, [(0, 100, 0, 0.9)], 0),
    ],
)
def test_cases_worked_out_on_paper(second_class, predictions, ap50):
    scene = overlaps([0, 200, 400, 600], [0, second_class, 1], predictions)
    assert summarise([scene], "ab", VOID).classes["a"].ap50 == pytest.approx(100 * ap50)


@pytest.mark.parametrize(
    ("marker", "void", "ap"), [(-1, True, 100), (-1, False, 25), (-2, False, 100)]
)
def test_predictions_on_background_count_unless_it_is_void(marker, void, ap):
    scoring = Scoring(100, void)
    scene = overlaps([0, 200, 400], [0, marker], [(*SECOND, 0.9), (*FIRST, 0.8)], scoring)
    assert summarise([scene], "a", scoring).mean.ap == pytest.approx(ap)


def test_any_class_groups_and_confusion():
    scoring = Scoring(100, groups={"head": (0, 2), "tail": (2,)})
    predictions = [(0, 200, 1, 0.9), (0, 200, 0, 0.8), (200, 400, 1, 0.7)]
    scene = pickle.loads(pickle.dumps(overlaps([0, 200, 400], [0, 1], predictions, scoring)))
    summary = summarise([scene], "abc", scoring)
    assert summary.any_class.ap == 100
    assert summary.mean.ap == pytest.approx(62.5)
    assert summary.classes["c"].ap is None
    assert (summary.groups["head"].ap, summary.groups["tail"].ap) == (100, None)
    assert confusion([scene], 3, 100).tolist() == [[0, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]]


def test_coverage_worked_out_on_paper():
    scoring = Scoring(100, coverage=True)
    predictions = [(0, 100, 0, 0.9), (100, 250, 1, 0.8), (100, 400, 1, 0.1), (400, 500, 1, 0.7)]
    room = overlaps([0, 100, 400, 500], [0, 1, 1], predictions, scoring, min_score=0.5)
    summary = summarise([room], "ab", scoring)
    assert summary.coverage.precision == 75  # the unclaimed points are a false piece of class 0
    assert summary.coverage.recall == 100  # an IoU of exactly 0.5 counts
    assert summary.coverage.coverage == 87.5
    assert summary.coverage.weighted_coverage == 81.25

    nothing = summarise([overlaps([0, 100, 400], [0, 1], [], scoring)], "ab", scoring)
    both = mean_of_folds([summary, nothing])
    assert both.coverage.recall == 50
    assert both.mean.ap50 == summary.mean.ap50 / 2
