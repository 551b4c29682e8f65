"""Whole objects from pieces, guided by the edge head.

Centre votes cannot span a very long building or sofa, so masks cut it up and leave gaps. Pieces of
one class are joined wherever the edge head sees no border between them.
"""

from dataclasses import dataclass

import numpy as np

from ease.core.types import BACKGROUND, Instances, Segmentation
from ease.geometry.superpoints import merge_segments
from ease.model.outputs import Groups

_VOXELS_SAY = 0.3  # their share in deciding a class; the queries have the rest


@dataclass(frozen=True)
class Pieces:
    of_group: np.ndarray  # int32 [groups], or BACKGROUND
    chance: np.ndarray  # [pieces, classes]: what their queries say
    scores: np.ndarray  # [pieces]


def join_pieces(pieces: Pieces, groups: Groups, sizes: np.ndarray, join_below: float) -> Instances:
    """Objects as lists of groups, best first. `sizes` counts each group's voxels."""
    voxel_chance = groups.chance[:, :-1].cpu().numpy()
    # A group that no mask took, but that surely belongs to some object, is a piece with no score.
    left_over = (pieces.of_group < 0) & (voxel_chance.sum(1) > 0.5)
    piece = np.where(left_over, len(pieces.scores) + left_over.cumsum() - 1, pieces.of_group)
    count = len(pieces.scores) + int(left_over.sum())
    taken = np.flatnonzero(piece >= 0)
    evidence = voxel_chance[taken]
    masked = ~left_over[taken]
    evidence[masked] = (
        _VOXELS_SAY * evidence[masked] + (1 - _VOXELS_SAY) * pieces.chance[piece[taken][masked]]
    )
    evidence = _sums(evidence * sizes[taken, None], piece[taken], count)
    size = np.bincount(piece[taken], sizes[taken], count)

    joined = _join_across_faint_borders(piece, evidence.argmax(1), groups, join_below)
    objects = int(joined.max(initial=-1)) + 1
    evidence = _sums(evidence, joined, objects)
    # A piece's score is about its share of its object, so the scores of an object's pieces add up.
    piece_doubt = np.log1p(-pieces.scores.clip(max=0.999))
    doubt = np.bincount(joined[: len(piece_doubt)], piece_doubt, objects)
    class_chance = evidence.max(1) / np.bincount(joined, size, objects).clip(1)
    scores = -np.expm1(doubt) * np.sqrt(class_chance)

    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)]
    rank = np.full(objects, BACKGROUND, np.int32)
    rank[order] = np.arange(len(order))
    classes = evidence.argmax(1)[order].astype(np.int32)
    owner = np.append(rank[joined], np.int32(BACKGROUND))[piece]
    return Segmentation(owner, classes, scores[order].astype(np.float32), ()).as_instances()


def _join_across_faint_borders(
    piece: np.ndarray, classes: np.ndarray, groups: Groups, join_below: float
) -> np.ndarray:
    """Each piece's object. A border is faint if its mean edge probability is under `join_below`."""
    first, second = piece.take(groups.contacts).T
    low, high = np.minimum(first, second), np.maximum(first, second)
    between = np.flatnonzero((low >= 0) & (low != high))
    keys, border = np.unique(low[between] * len(classes) + high[between], return_inverse=True)
    # One imagined contact with a sure edge keeps a chance touch from joining two objects.
    strength = (np.bincount(border, groups.contact_edge[between]) + 1) / (np.bincount(border) + 1)
    pairs = np.stack(np.divmod(keys, max(len(classes), 1)), 1).astype(np.int32)
    pairs = pairs[(strength < join_below) & (classes[pairs[:, 0]] == classes[pairs[:, 1]])]
    return merge_segments(len(classes), pairs, np.zeros(len(pairs), np.float32), 1.0, 0)


def _sums(rows: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    return np.stack([np.bincount(group, column, count) for column in rows.T], 1)
