"""Voxels merged into small groups that do not cross predicted edges.

A mask drawn on groups is smoother than one drawn on voxels, and several times cheaper.
"""

import numpy as np
import torch
from numba import njit
from torch import Tensor

from ease.geometry.superpoints import merge_segments
from ease.model.layers import pool
from ease.model.outputs import Groups, SceneFeatures

_LEAST_VOXELS = 3
_UNKNOWN_EDGE = 0.5  # without an edge head


def group_voxels(
    scene: SceneFeatures, chance: Tensor, votes: Tensor, wanted: Tensor, threshold: float
) -> Groups:
    """Neighbours merge if their classes and votes agree and neither is an edge."""
    edge = (
        votes.new_full((len(votes),), _UNKNOWN_EDGE)
        if scene.edge_logits is None
        else scene.edge_logits.sigmoid()
    )
    traits = torch.cat([chance, votes], 1).float()
    kept = wanted.cpu().numpy()
    node = np.where(kept, kept.cumsum() - 1, -1).astype(np.int32)
    # The first 13 offsets name every pair of neighbours once.
    earlier = (scene.neighbours[:13] - scene.first_row).cpu().contiguous().numpy()
    pairs, weights, pair_edge = _weigh_pairs(
        earlier, node, traits.cpu().numpy(), edge.float().cpu().numpy()
    )
    group = merge_segments(
        int(kept.sum()), pairs, weights, threshold, _LEAST_VOXELS if threshold else 0
    )
    background = int(group.max(initial=-1)) + 1
    of_voxel = torch.from_numpy(np.append(group, background)[node]).to(votes.device, torch.int64)
    pairs = group.take(pairs)
    apart = np.flatnonzero(pairs[:, 0] != pairs[:, 1])
    group_chance = pool(traits, of_voxel, background + 1)[:, :-3]
    return Groups(of_voxel, group_chance, pairs.take(apart, axis=0), pair_edge[apart])


@njit(cache=True, nogil=True, fastmath=True)
def _weigh_pairs(
    neighbours: np.ndarray, node: np.ndarray, traits: np.ndarray, edge: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pairs = np.empty((neighbours.size, 2), np.int32)
    weights = np.empty(neighbours.size, np.float32)
    pair_edge = np.empty(neighbours.size, np.float32)
    count = 0
    for voxel in range(len(traits)):
        for offset in range(len(neighbours) if node[voxel] >= 0 else 0):
            other = neighbours[offset, voxel]
            if other < 0 or node[other] < 0:
                continue
            squares = np.float32(0)
            for channel in range(traits.shape[1]):
                step = traits[voxel, channel] - traits[other, channel]
                squares += step * step
            pairs[count, 0], pairs[count, 1] = node[voxel], node[other]
            pair_edge[count] = max(edge[voxel], edge[other])
            weights[count] = np.sqrt(squares) * (0.25 + pair_edge[count])
            count += 1
    return pairs[:count], weights[:count], pair_edge[:count]
