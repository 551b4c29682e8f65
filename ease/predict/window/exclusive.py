"""Inference for the seeded decoder, where several queries answer for each object."""

import numpy as np
from numba import njit

from ease.core.types import BACKGROUND
from ease.geometry.sorting import stable_order
from ease.model.outputs import NetworkOutput
from ease.model.sample import Sample
from ease.predict.window.candidates import Candidates, point_units
from ease.predict.window.joining import Pieces, join_pieces
from ease.settings import Inference


def exclusive_candidates(sample: Sample, output: NetworkOutput, rules: Inference) -> Candidates:
    """Merge the queries that found the same object, give each group to one, and join the pieces."""
    last, groups = output.layers[-1], output.groups
    assert last.mask_logits is not None and last.quality is not None and groups is not None
    logits = last.mask_logits.float().cpu().numpy()  # [queries, groups]
    sizes = groups.of_voxel.bincount(minlength=logits.shape[1]).float().cpu().numpy()  # [groups]
    probs = last.class_logits.float().softmax(1)[:, :-1].cpu().numpy()  # [queries, classes]
    query_scores = probs.sum(1) * last.quality.float().cpu().numpy()  # [queries]

    leaders, blend = _merge_duplicates(logits > 0, sizes, query_scores, rules.duplicate_overlap)
    owner, scores = _claim_units(logits, sizes, blend, query_scores[leaders])
    pieces = Pieces(owner, blend @ probs, scores)
    found = join_pieces(pieces, groups, sizes, rules)
    return Candidates(found, point_units(sample, output))


def _merge_duplicates(
    masks: np.ndarray, sizes: np.ndarray, scores: np.ndarray, most_overlap: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each object's best query, and [objects, queries] weights that average its queries."""
    query, unit = np.divmod(np.flatnonzero(masks), masks.shape[1])
    by_unit = stable_order(unit)
    shared = _shared_sizes(query[by_unit], unit[by_unit], sizes, len(masks))  # [queries, queries]
    volume = shared.diagonal()
    iou = shared / np.maximum(volume[:, None] + volume - shared, 1)
    free, leaders, blends = volume > 0, [], []
    for leader in np.argsort(-scores, kind="stable"):
        if free[leader]:
            same = free & (iou[leader] >= most_overlap)
            leaders.append(leader)
            blends.append(same * ((scores * iou[leader]) ** 2 + 1e-12))
            free &= ~same
    blend = np.array(blends, np.float32).reshape(len(leaders), len(scores))
    return np.array(leaders, int), blend / blend.sum(1, keepdims=True)


@njit(cache=True, nogil=True)
def _shared_sizes(query: np.ndarray, unit: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """How much each two queries' masks share, from their members listed unit by unit."""
    shared = np.zeros((count, count), np.float32)
    start = 0
    for entry in range(len(unit)):
        if unit[entry] != unit[start]:
            start = entry
        shared[query[entry], query[entry]] += sizes[unit[entry]]
        for earlier in range(start, entry):
            shared[query[entry], query[earlier]] += sizes[unit[entry]]
            shared[query[earlier], query[entry]] += sizes[unit[entry]]
    return shared


@njit(cache=True, nogil=True, fastmath=True)
def _claim_units(
    logits: np.ndarray, sizes: np.ndarray, blend: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's object, and each object's score times the mean probability of its mask.

    Units lost to a stronger object count as 0.
    """
    objects, units = len(blend), len(sizes)
    owner = np.full(units, BACKGROUND, np.int32)
    strongest = np.zeros(units, np.float32)
    mask = np.empty(units, np.float32)
    claimed = np.zeros(objects, np.float32)
    for found in range(objects):
        for unit in range(units):
            mask[unit] = 0
        for query in range(len(logits)):
            weight = blend[found, query]
            for unit in range(units if weight > 0 else 0):
                mask[unit] += weight * logits[query, unit]
        for unit in range(units):
            if mask[unit] > 0:
                claimed[found] += sizes[unit]
                claim = scores[found] / (1 + np.exp(-mask[unit]))
                if claim > strongest[unit]:
                    owner[unit] = found
                    strongest[unit] = claim
    certainty = np.zeros(objects, np.float32)
    for unit in range(units):
        winner = owner[unit]
        if winner >= 0:
            certainty[winner] += strongest[unit] * sizes[unit] / claimed[winner]
    return owner, certainty
