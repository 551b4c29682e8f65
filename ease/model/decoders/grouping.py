"""Voxels merged into small groups that do not cross predicted edges.

A mask drawn on groups is smoother than one drawn on voxels, and several times cheaper.
"""

import numpy as np
import torch
from numba import njit
from torch import Tensor

from ease.geometry.superpoints import merge_segments
from ease.model.layers import pool
from ease.model.outputs import BatchFeatures, VoxelGroups

_LEAST_VOXELS = 3
_UPPER_HALF = -(1 << 16)  # of a float32
_UNKNOWN_EDGE = 0.5  # without an edge head
_EARLIER_OFFSETS = 13  # of the 27: they name every pair of neighbours once
_WEIGHT_WITHOUT_EDGE = 0.25  # so that unlike voxels stay apart even where no edge is seen


def group_voxels(
    scene: BatchFeatures, probs: Tensor, votes: Tensor, wanted: Tensor, threshold: float
) -> VoxelGroups:
    """In one scene, neighbours merge if their classes and votes agree and neither is an edge.

    `probs` is [voxels, classes] and `votes` [voxels, 3]. Voxels not `wanted` form the last group.
    """
    if scene.edge_logits is None:
        edge = votes.new_full((len(votes),), _UNKNOWN_EDGE)
    else:
        edge = scene.edge_logits.sigmoid()  # [voxels]
    descriptors = torch.cat([probs, votes], 1).float()  # [voxels, classes + 3]
    kept = wanted.cpu().numpy()
    node = np.where(kept, kept.cumsum() - 1, -1).astype(np.int32)  # [voxels]
    neighbours = scene.neighbours[:_EARLIER_OFFSETS]  # [13, voxels]
    pairs, weights, pair_edge = _weigh_pairs(
        neighbours.cpu().contiguous().numpy(),
        node,
        descriptors.cpu().numpy(),
        edge.float().cpu().numpy(),
    )
    weights.view(np.int32)[:] &= _UPPER_HALF  # at bfloat16's precision, they sort in one pass
    least = _LEAST_VOXELS if threshold else 0
    group = merge_segments(int(kept.sum()), pairs, weights, threshold, least)  # [nodes]
    background = int(group.max(initial=-1)) + 1
    of_voxel = torch.from_numpy(np.append(group, background)[node]).to(votes.device, torch.int64)
    pairs = group.take(pairs)  # [pairs, 2]: groups
    apart = np.flatnonzero(pairs[:, 0] != pairs[:, 1])
    group_probs = pool(probs, of_voxel, background + 1)  # [groups, classes]
    return VoxelGroups(of_voxel, group_probs, pairs.take(apart, axis=0), pair_edge[apart])


@njit(cache=True, nogil=True, fastmath=True)
def _weigh_pairs(
    neighbours: np.ndarray, node: np.ndarray, descriptors: np.ndarray, edge: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pairs = np.empty((neighbours.size, 2), np.int32)
    weights = np.empty(neighbours.size, np.float32)
    pair_edge = np.empty(neighbours.size, np.float32)
    count = 0
    for voxel in range(len(descriptors)):
        for offset in range(len(neighbours) if node[voxel] >= 0 else 0):
            other = neighbours[offset, voxel]
            if other < 0 or node[other] < 0:
                continue
            squares = np.float32(0)
            for channel in range(descriptors.shape[1]):
                step = descriptors[voxel, channel] - descriptors[other, channel]
                squares += step * step
            pairs[count, 0], pairs[count, 1] = node[voxel], node[other]
            pair_edge[count] = max(edge[voxel], edge[other])
            weights[count] = np.sqrt(squares) * (_WEIGHT_WITHOUT_EDGE + pair_edge[count])
            count += 1
    return pairs[:count], weights[:count], pair_edge[:count]
