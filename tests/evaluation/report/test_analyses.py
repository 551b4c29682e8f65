import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import auc, precision_recall_curve, precision_score, recall_score

from ease.core.types import Instances, PointCloud, Scene
from ease.evaluation.report.charts import probability_map
from ease.evaluation.report.edges import EdgeCounts
from ease.evaluation.report.inspection import Inspection, classes_under_masks
from ease.evaluation.report.queries import MOST_QUERIES, QuerySample
from ease.evaluation.report.views import matching_ids
from ease.metrics.overlaps import find_overlaps
from ease.metrics.scoring import Scoring
from tests.evaluation.report.puppets import Thing, slabs

SEEDS = st.integers(0, 10_000)


def labelled(instance, label, edge=None):
    return Scene(PointCloud(np.zeros((len(instance), 3), np.float32)), instance, label, edge)


@given(SEEDS)
def test_a_query_takes_the_class_of_the_object_it_overlaps_most(seed):
    rng = np.random.default_rng(seed)
    unit = rng.integers(0, 12, 200)
    instance = np.where(rng.random(200) < 0.8, unit // 2, 0) * 2 - 2  # with gaps in the ids
    masks = rng.random((10, 13)) < 0.2
    expected = []
    for inside in masks[:, unit]:
        ious = {
            each: (inside & (instance == each)).sum() / (inside | (instance == each)).sum()
            for each in np.unique(instance[instance >= 0])
        }
        best = max(ious, key=ious.get)
        expected.append(best + 7 if ious[best] > 0.25 else -1)
    assert classes_under_masks(masks, unit, labelled(instance, instance + 7)).tolist() == expected


@given(SEEDS)
def test_the_query_sample_is_bounded_even_and_independent_of_order(seed):
    rng = np.random.default_rng(seed)
    parts = []
    for count in rng.integers(600, 1500, 5):
        classes, lots = rng.choice(3, count, p=[0.6, 0.39, 0.01]), rng.random(count)
        parts.append(QuerySample(np.column_stack([classes, lots]), classes, lots))
    forwards = backwards = QuerySample()
    for one, other in zip(parts, parts[::-1], strict=True):
        forwards, backwards = forwards.merged(one), other.merged(backwards)
    assert np.array_equal(forwards.features, backwards.features)
    assert np.array_equal(forwards.features.T, [forwards.classes, forwards.lots])
    common, next_common, rare = np.bincount(forwards.classes)
    assert common + next_common + rare == MOST_QUERIES and abs(common - next_common) <= 1
    assert rare == sum((part.classes == 2).sum() for part in parts)


def test_the_embedding_keeps_distinct_classes_apart():
    rng = np.random.default_rng(0)
    classes = np.arange(90) % 3
    features = rng.normal(size=(90, 16)) + 12 * np.eye(16)[classes]
    flat = QuerySample(features, classes, rng.random(90)).embedding()
    nearest = np.linalg.norm(flat[:, None] - flat, axis=2).argsort(1)[:, 1]
    assert np.array_equal(classes[nearest], classes)
    assert np.abs(flat - 0.5).max() == pytest.approx(0.5)
    assert QuerySample(0 * features, classes, rng.random(90)).embedding() is None


def test_edge_figures_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    probability, instance = rng.random(20_000), rng.integers(-2, 2, 20_000)
    probability[:2] = 0, 1
    edge, scored = rng.random(20_000) < probability**2, instance != -2
    counts = EdgeCounts.of(labelled(instance, instance, edge), probability)
    truth, said = edge[scored], probability[scored]
    precision, recall, _ = precision_recall_curve(truth, said)
    assert counts.curve.area == pytest.approx(auc(recall, precision), abs=0.002)
    expected = precision_score(truth, said > 0.5), recall_score(truth, said > 0.5)
    assert counts.at_one_half == pytest.approx(expected)


def test_the_probability_map_groups_queries_by_true_class():
    probs = np.eye(3)[[2, 0, 1, 0]]  # no object, "b", "a", "b"
    scene = slabs([Thing(0, 0), Thing(1, 0)])
    seen = Inspection(scene, np.empty((4, 0)), probs, np.array([-1, 1, 0, 1]), None)
    made = probability_map(seen, ("b", "a"), ("a", "b"))
    assert (made.rows, made.groups) == (["b", "a"], [(0, 1), (1, 2), (-1, 1)])
    dark = np.asarray(made.picture).max(2) < 128
    assert dark.tolist() == [[0, 1, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]]


def test_only_the_best_mask_of_an_object_shares_its_colour():
    instance = np.repeat([0, 1], 4)
    masks = [np.arange(4, 8), np.arange(4, 7), np.arange(1), np.arange(3)]
    found = Instances.from_lists(masks, [0] * 4, [0.9, 0.8, 0.7, 0.6])
    ids = matching_ids(find_overlaps(labelled(instance, 0 * instance), found, Scoring()))
    assert (ids[0], ids[3], len(set(ids))) == (1, 0, 4)
