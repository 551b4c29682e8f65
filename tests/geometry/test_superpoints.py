import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ease.core.types import PointCloud
from ease.geometry.neighbours import nearest_neighbours
from ease.geometry.normals import mesh_normals, point_normals
from ease.geometry.superpoints import merge_segments, mesh_superpoints, with_superpoints
from standins.raw_downloads import room


def plain_merge(count, edges, weights, threshold, min_size):
    segment, limit = np.arange(count), np.full(count, threshold)
    for absorbing in (False, True):
        for edge in np.argsort(weights, kind="stable"):
            a, b = segment[edges[edge]]
            sizes = np.sum(segment == a), np.sum(segment == b)
            if a != b and (
                min(sizes) < min_size if absorbing else weights[edge] <= limit[[a, b]].min()
            ):
                segment[segment == b] = a
                limit[a] = weights[edge] + threshold / sum(sizes)
    return segment


@given(st.integers(1, 40), st.integers(0, 120), st.integers(1, 6), st.integers(0, 99))
def test_merging_equals_a_plain_version(count, edge_count, min_size, seed):
    rng = np.random.default_rng(seed)
    graph = count, rng.integers(count, size=(edge_count, 2)), rng.random(edge_count, np.float32)
    found, expected = merge_segments(*graph, 0.5, min_size), plain_merge(*graph, 0.5, min_size)
    assert np.array_equal(found[:, None] == found, expected[:, None] == expected)
    assert set(found) == set(range(found.max() + 1))


def test_a_folded_sheet_is_cut_at_the_fold():
    u, v = np.indices((41, 20)).reshape(2, -1)
    xyz = np.stack([np.maximum(u - 20, 0), v, np.maximum(20 - u, 0)], axis=1).astype(np.float32)
    a = np.flatnonzero((u < 40) & (v < 19))
    faces = np.stack([a, a + 20, a + 21, a, a + 21, a + 1, a, a, a], axis=1).reshape(-1, 3)
    normals = mesh_normals(xyz, faces)
    assert (normals[u > 20] == [0, 0, 1]).all()
    assert (normals[u < 20] == [1, 0, 0]).all()
    segment = mesh_superpoints(xyz, faces[faces[:, 0] != faces[:, 1]])
    assert len(set(segment[u < 20])) == len(set(segment[u > 20])) == 1
    assert segment[0] != segment[-1]


def test_point_normals_equal_the_least_eigenvector():
    xyz = np.random.default_rng(0).random((300, 3), np.float32)
    neighbours = nearest_neighbours(xyz)
    expected = [np.linalg.eigh(np.cov(xyz[rows].T))[1][:, 0] for rows in neighbours]
    assert np.allclose(np.abs(np.sum(point_normals(xyz, neighbours) * expected, axis=1)), 1)


def test_bare_points_are_cut_between_objects():
    parts = room(0, step=0.025)
    rows = np.concatenate([part.rows() for part in parts])
    owner = np.repeat(range(len(parts)), [len(part.xyz) for part in parts])
    bare = PointCloud(rows[:, :3].astype(np.float32), rows[:, 3:].astype(np.uint8))
    cloud, segment = with_superpoints(bare)
    shared = np.zeros((segment.max() + 1, len(parts)))
    np.add.at(shared, (segment, owner), 1)
    assert shared.max(axis=1).sum() > 0.97 * len(cloud)
    assert len(shared) < len(cloud) / 40
    assert np.median(cloud.normals[owner == 0, 2]) == pytest.approx(1)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_tiny_clouds(count):
    cloud, segment = with_superpoints(PointCloud(np.zeros((count, 3), np.float32)))
    assert segment.tolist() == [0] * count
    assert np.isfinite(cloud.normals).all()
