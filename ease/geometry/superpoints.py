"""Small smooth patches of surface, by Felzenszwalb and Huttenlocher's graph clustering."""

from dataclasses import replace

import numba
import numpy as np

from ease.core.types import PointCloud
from ease.geometry.graphs import find_root, numbered_sets
from ease.geometry.neighbours import nearest_neighbours
from ease.geometry.normals import (
    face_cross_products,
    mesh_normals,
    point_normals,
    sum_at_vertices,
    unit,
)
from ease.geometry.sorting import stable_order
from ease.geometry.voxels import voxelise

_THRESHOLD, _MIN_SIZE = 0.01, 20  # ScanNet's own
_POINT_SPACING = 0.02  # metres; ScanNet's meshes are about this fine
_POINT_LINKS = 6  # graph edges from each point


def with_superpoints(cloud: PointCloud) -> tuple[PointCloud, np.ndarray]:
    """The cloud with normals, its own if it has them, and each point's superpoint."""
    if cloud.faces is not None and len(cloud.faces):
        superpoint = mesh_superpoints(cloud.xyz, cloud.faces)
        normals = mesh_normals(cloud.xyz, cloud.faces)
    else:
        superpoint, normals = point_superpoints(cloud.xyz)
    return replace(cloud, normals=normals if cloud.normals is None else cloud.normals), superpoint


def mesh_superpoints(xyz: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The segments that ScanNet's Segmentator gives."""
    corners = np.bincount(faces.ravel(), minlength=len(xyz)).clip(1)
    sums = sum_at_vertices(unit(face_cross_products(xyz, faces)), faces, len(xyz))
    normals = (sums / corners[:, None]).astype(np.float32)  # shorter where the surface bends
    edges = faces[:, [0, 1, 0, 2, 2, 1]].reshape(-1, 2)  # [3 * faces, 2]
    start, end = edges.T
    end_normals = normals.take(end, axis=0)
    weights = 1 - _dot(normals.take(start, axis=0), end_normals)
    convex = _dot(end_normals, xyz.take(end, axis=0) - xyz.take(start, axis=0)) > 0
    weights = np.where(convex, weights * weights, weights)
    return merge_segments(len(xyz), edges, weights, _THRESHOLD, _MIN_SIZE)


def point_superpoints(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Superpoints and normals of bare points. Dense scans are thinned, so sizes match a mesh's."""
    voxels = voxelise(xyz, _POINT_SPACING)
    centres = voxels.mean(xyz)
    neighbours = nearest_neighbours(centres)  # [centres, k], each itself first
    normals = point_normals(centres, neighbours)
    linked = neighbours[:, 1 : _POINT_LINKS + 1]
    start, end = np.arange(len(centres), dtype=np.int32).repeat(linked.shape[1]), linked.ravel()
    weights = 1 - np.abs(_dot(normals.take(start, axis=0), normals.take(end, axis=0)))
    edges = np.stack([start, end], axis=1)
    segments = merge_segments(len(centres), edges, weights, _THRESHOLD, _MIN_SIZE)
    return segments[voxels.of_point], normals.take(voxels.of_point, axis=0)


def merge_segments(
    count: int, edges: np.ndarray, weights: np.ndarray, threshold: float, min_size: int
) -> np.ndarray:
    """Cluster a graph's `count` nodes, and return each one's segment, numbered from 0.

    From the lightest edge up, two segments merge unless the edge outweighs either one's heaviest
    inner edge by more than `threshold` / its size. Then segments under `min_size` join a neighbour.
    Negative weights count as zero, and equal ones keep their order.
    """
    weights = np.where(weights > 0, weights, 0).astype(np.float32, copy=False)
    order = stable_order(weights.view(np.int32))  # such floats sort as their bits do
    edges = edges.astype(np.int32, copy=False).take(order, axis=0)
    return _merge(count, edges, weights[order], np.float32(threshold), min_size)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)


@numba.njit(cache=True, nogil=True)
def _merge(
    count: int, edges: np.ndarray, weights: np.ndarray, threshold: np.float32, min_size: int
) -> np.ndarray:
    parent, size = np.empty(count, np.int32), np.empty(count, np.int32)
    limit = np.empty(count, np.float32)
    for node in range(count):
        parent[node], size[node], limit[node] = node, 1, threshold
    for absorbing in (False, True):
        for edge in range(len(edges)):
            a, b = find_root(parent, edges[edge, 0]), find_root(parent, edges[edge, 1])
            small = min(size[a], size[b]) < min_size
            light = weights[edge] <= min(limit[a], limit[b])
            if a != b and (small if absorbing else light):
                a, b = (a, b) if size[a] >= size[b] else (b, a)
                parent[b] = a
                size[a] += size[b]
                limit[a] = weights[edge] + threshold / np.float32(size[a])
    return numbered_sets(parent)
