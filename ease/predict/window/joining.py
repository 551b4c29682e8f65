"""Whole objects from pieces, guided by the edge head.

Centre votes cannot span a very long building or sofa, so masks cut it up and leave gaps. Pieces of
one class are joined wherever the edge head sees no border between them.
"""

from dataclasses import dataclass

import numpy as np

from ease.core.types import BACKGROUND, Instances, Segmentation
from ease.geometry.graphs import graph_components
from ease.geometry.voxels import group_sum
from ease.model.outputs import VoxelGroups
from ease.settings import Inference

_SURELY_OBJECT = 0.5
_HIGHEST_SCORE = 0.999  # keeps the logarithm finite


@dataclass(frozen=True)
class Pieces:
    of_group: np.ndarray  # int32 [groups], or BACKGROUND
    probs: np.ndarray  # [pieces, classes]: what their queries say
    scores: np.ndarray  # [pieces]


def join_pieces(
    pieces: Pieces, groups: VoxelGroups, sizes: np.ndarray, rules: Inference
) -> Instances:
    """Objects as lists of groups, best first. `sizes` counts each group's voxels."""
    voxel_probs = groups.probs[:, :-1].cpu().numpy()  # [groups, classes]
    # A group that no mask took, but that surely belongs to some object, is a piece with no score.
    left_over = (pieces.of_group < 0) & (voxel_probs.sum(1) > _SURELY_OBJECT)
    piece = np.where(left_over, len(pieces.scores) + left_over.cumsum() - 1, pieces.of_group)
    count = len(pieces.scores) + int(left_over.sum())
    taken = np.flatnonzero(piece >= 0)
    evidence = voxel_probs[taken]  # [taken groups, classes]
    masked = ~left_over[taken]
    of_queries, share = pieces.probs[piece[taken][masked]], rules.class_from_voxels
    evidence[masked] = share * evidence[masked] + (1 - share) * of_queries
    evidence = group_sum(evidence * sizes[taken, None], piece[taken], count)  # [pieces, classes]
    size = np.bincount(piece[taken], sizes[taken], count)

    joined = _join_across_faint_borders(piece, evidence.argmax(1), groups, rules.join_below)
    objects = int(joined.max(initial=-1)) + 1
    evidence = group_sum(evidence, joined, objects)  # [objects, classes]
    # A piece's score is about its share of its object, so the scores of an object's pieces add up.
    piece_doubt = np.log1p(-pieces.scores.clip(max=_HIGHEST_SCORE))
    doubt = np.bincount(joined[: len(piece_doubt)], piece_doubt, objects)
    class_probs = evidence.max(1) / np.bincount(joined, size, objects).clip(1)
    scores = -np.expm1(doubt) * np.sqrt(class_probs)

    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)]
    rank = np.full(objects, BACKGROUND, np.int32)
    rank[order] = np.arange(len(order))
    classes = evidence.argmax(1)[order].astype(np.int32)
    owner = np.append(rank[joined], np.int32(BACKGROUND))[piece]
    return Segmentation(owner, classes, scores[order].astype(np.float32), ()).as_instances()


def _join_across_faint_borders(
    piece: np.ndarray, classes: np.ndarray, groups: VoxelGroups, join_below: float
) -> np.ndarray:
    """Each piece's object. A border is faint if its mean edge probability is under `join_below`."""
    first, second = piece.take(groups.contacts).T  # each [contacts]
    low, high = np.minimum(first, second), np.maximum(first, second)
    between = np.flatnonzero((low >= 0) & (low != high))
    keys, border = np.unique(low[between] * len(classes) + high[between], return_inverse=True)
    # One imagined contact with a sure edge keeps a chance touch from joining two objects.
    strength = (np.bincount(border, groups.contact_edge[between]) + 1) / (np.bincount(border) + 1)
    pairs = np.stack(np.divmod(keys, max(len(classes), 1)), 1).astype(np.int32)
    pairs = pairs[(strength < join_below) & (classes[pairs[:, 0]] == classes[pairs[:, 1]])]
    return graph_components(len(classes), pairs)
