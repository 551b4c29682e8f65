"""Inference for the seeded decoder, where several queries answer for each object."""

import numpy as np
import torch
from torch import Tensor

from ease.data.sample import Sample
from ease.inference.candidates import Candidates, point_units
from ease.model.outputs import NetworkOutput
from ease.settings import Inference
from ease.types import Instances


def exclusive_candidates(sample: Sample, output: NetworkOutput, rules: Inference) -> Candidates:
    """Merge the queries that found the same object, then give each unit to one object."""
    last = output.layers[-1]
    assert last.mask_logits is not None and last.quality is not None
    unit_of_voxel = output.unit_of_voxel
    if unit_of_voxel is None:
        unit_of_voxel = torch.arange(len(sample.coords), device=sample.coords.device)
    sizes = unit_of_voxel.bincount().float()
    masks = last.mask_logits.float().sigmoid()
    chance = last.class_logits.float().softmax(1)[:, :-1]
    scores = chance.sum(1) * last.quality.float()

    blend, scores = _merge_duplicates(masks.round(), sizes, scores, rules.duplicate_overlap)
    masks, chance = blend @ masks, blend @ chance
    inside = masks.round()
    claims = torch.cat([masks.new_full((1, len(sizes)), 1e-9), masks * inside * scores[:, None]])
    owner = claims.max(0).indices - 1
    won = torch.bincount(owner + 1, sizes, len(claims))[1:]
    certainty = (masks * inside) @ sizes / (inside @ sizes).clamp(min=1)
    class_chance, classes = (chance / chance.sum(1, keepdim=True).clamp(min=1e-9)).max(1)
    scores = scores * certainty * class_chance.sqrt() * won / (inside @ sizes).clamp(min=1)

    order = scores.argsort(descending=True, stable=True)
    order, owners = order[won[order] > 0].cpu(), owner.cpu().numpy()
    members = [np.flatnonzero(owners == index) for index in order.tolist()]
    found = Instances.from_lists(members, classes.cpu()[order].numpy(), scores.cpu()[order].numpy())
    return Candidates(found, point_units(sample, output))


def _merge_duplicates(
    masks: Tensor, sizes: Tensor, scores: Tensor, most_overlap: float
) -> tuple[Tensor, Tensor]:
    """[objects, queries] weights that average each object's queries, and its best score."""
    shared = ((masks * sizes) @ masks.T).cpu().numpy()
    volume, score = shared.diagonal(), scores.cpu().numpy()
    iou = shared / np.maximum(volume[:, None] + volume - shared, 1)
    free, leaders, blends = volume > 0, [], []
    for query in np.argsort(-score, kind="stable"):
        if free[query]:
            same = free & (iou[query] >= most_overlap)
            weights = same * (score * iou[query]) ** 2 + 1e-12 * same
            leaders.append(query)
            blends.append(weights / weights.sum())
            free &= ~same
    blend = np.array(blends, np.float32).reshape(len(leaders), len(score))
    return torch.from_numpy(blend).to(masks.device), scores[leaders]
