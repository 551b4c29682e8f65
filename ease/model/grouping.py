"""Voxels merged into small groups that do not cross predicted edges.

A mask drawn on groups is smoother than one drawn on voxels, and several times cheaper.
"""

import numpy as np
import torch
from numba import njit
from torch import Tensor

from ease.geometry.superpoints import merge_segments
from ease.model.outputs import SceneFeatures

_LEAST_VOXELS = 3


def group_voxels(
    scene: SceneFeatures, traits: Tensor, wanted: Tensor, threshold: float
) -> tuple[Tensor, int]:
    """Each voxel's group, and how many there are. The last one holds the voxels not `wanted`.

    Neighbours merge if their `traits` agree and neither is an edge.
    """
    edge = torch.zeros(len(traits)) if scene.edge_logits is None else scene.edge_logits.sigmoid()
    kept = wanted.cpu().numpy()
    node = np.where(kept, kept.cumsum() - 1, -1).astype(np.int32)
    # The first 13 offsets name every pair of neighbours once.
    earlier = (scene.neighbours[:13] - scene.first_row).cpu().contiguous().numpy()
    pairs, weights = _weigh_pairs(
        earlier, node, traits.float().cpu().contiguous().numpy(), edge.float().cpu().numpy()
    )
    groups = merge_segments(int(kept.sum()), pairs, weights, threshold, _LEAST_VOXELS)
    last = int(groups.max(initial=-1)) + 1
    return torch.from_numpy(np.append(groups, last)[node]).to(traits.device, torch.int64), last + 1


@njit(cache=True, nogil=True, fastmath=True)
def _weigh_pairs(
    neighbours: np.ndarray, node: np.ndarray, traits: np.ndarray, edge: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    pairs = np.empty((neighbours.size, 2), np.int32)
    weights = np.empty(neighbours.size, np.float32)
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
            weights[count] = np.sqrt(squares) * (0.25 + max(edge[voxel], edge[other]))
            count += 1
    return pairs[:count], weights[:count]
