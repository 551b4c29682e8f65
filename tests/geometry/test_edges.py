import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ease.core.errors import EaseError
from ease.geometry.edges import EdgeRule, edge_labels


def brute_force(xyz, instance, label, k, tau):
    xyz = xyz.astype(np.float64)
    owner = np.where(instance >= 0, instance, -10 - label)
    edge = np.zeros(len(xyz), bool)
    for i in np.flatnonzero(instance != -2):
        differs = np.delete((owner != owner[i]) & (instance != -2), i)
        distance = np.delete(((xyz - xyz[i]) ** 2).sum(axis=1), i)
        edge[i] = differs[np.lexsort((differs, distance))[:k]].sum() > tau
    return edge


def cloud(shape, count, rng):
    xyz = rng.random((count, 3))
    region = (xyz[:, 0] * 3).astype(int) + 3 * (xyz[:, 1] > 0.5)
    if shape == "lattice":
        xyz = np.round(xyz * 8)
    elif shape == "duplicates":
        xyz = np.round(xyz * 1.2)
    elif shape == "plane":
        xyz[:, 2] = 0
    elif shape == "outliers":
        xyz[::50] *= 1e6
    elif shape == "uneven":
        xyz = xyz**8
    elif shape == "speckled":
        region = rng.integers(0, 6, count)
    instance = np.array([0, 7, -1, -1, -1, -2], np.int32)[region]
    return xyz.astype(np.float32), instance, np.array([0, 0, 1, 2, -1, -2], np.int32)[region]


@pytest.mark.parametrize(
    "shape", ["cube", "lattice", "duplicates", "plane", "outliers", "uneven", "speckled"]
)
@pytest.mark.parametrize(("k", "tau"), [(20, 5), (3, 0), (70, 30)])
def test_equals_a_brute_force_count(shape, k, tau):
    points = cloud(shape, 900, np.random.default_rng(k))
    assert np.array_equal(edge_labels(*points, EdgeRule(k, tau)), brute_force(*points, k, tau))


@given(st.integers(0, 120), st.integers(1, 30), st.integers(0, 29), st.integers(0, 99))
def test_small_clouds_and_any_rule(count, k, tau, seed):
    points = cloud("lattice", count, np.random.default_rng(seed))
    expected = brute_force(*points, k, tau % k)
    assert np.array_equal(edge_labels(*points, EdgeRule(k, tau % k)), expected)


def test_kinds_of_background_differ_without_any_object():
    xyz, _, label = cloud("cube", 400, np.random.default_rng(0))
    instance, label = np.full(400, -1), label.clip(-1)
    edge = edge_labels(xyz, instance, label)
    assert edge.any()
    assert np.array_equal(edge, brute_force(xyz, instance, label, 20, 5))


def test_a_rule_that_can_mark_nothing_is_refused():
    with pytest.raises(EaseError, match="tau"):
        EdgeRule(10, 10)
