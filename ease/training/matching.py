"""Which query answers for which instance, in every scene of a padded batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from ease.core.types import UNSCORED
from ease.model.outputs import Prediction
from ease.model.ragged import Ragged, send
from ease.settings import Loss

IMPOSSIBLE = -1e4  # a logit or a log probability; an infinite one would spoil the gradients
_LEAST_TOTAL = 1e-9


@dataclass(frozen=True)
class TrueInstances:
    """The true instances, padded."""

    rows: Ragged
    classes: Tensor  # int64 [scenes, instances]
    centres: Tensor  # [scenes, instances, 3]
    masks: Tensor  # [scenes, instances, units]: zeros and ones
    unscored: Tensor | None  # bool [scenes, units]: padding too; None if every unit counts
    scored_units: Tensor  # [scenes]: how many, and at least 1


@dataclass(frozen=True)
class Match:
    """Flat pairs of a query and an instance, each numbered within its scene."""

    scene: Tensor  # int64 [pairs]
    queries: Tensor  # int64 [pairs]
    instances: Tensor  # int64 [pairs]
    shares: Tensor  # [pairs]: sums to one in a scene, with the same part for every instance
    importance: Tensor  # [pairs]: the shares, scaled to a mean of one in a scene
    counted: Tensor  # bool [scenes, queries]: false for padding, and if neither right nor wrong


def match_inside(seed_instance: Tensor, query_rows: Ragged, truth: TrueInstances) -> Match:
    """Every query answers for the instance that it starts in. `seed_instance` is flat."""
    under = query_rows.mask(query_rows.pad(seed_instance), UNSCORED)  # [scenes, queries]
    scene, queries = (under >= 0).nonzero(as_tuple=True)
    instances = under[scene, queries]
    ones = torch.ones_like(scene, dtype=torch.float32)  # [pairs]
    of_instance = shares_within(ones, truth.rows.starts[scene] + instances, truth.rows.total)
    shares = shares_within(of_instance, scene, len(under))
    importance = shares / shares_within(ones, scene, len(under))
    return Match(scene, queries, instances, shares, importance, under != UNSCORED)


@torch.no_grad()
def match_hungarian(
    layers: Sequence[Prediction], query_rows: Ragged, truth: TrueInstances, weights: Loss
) -> list[Match]:
    """The cheapest one-to-one pairs in each layer, for one copy to the host and one back."""
    costs = torch.stack([_costs(prediction, truth, weights) for prediction in layers])
    # A non-finite cost must reach the loss, where the step is skipped, rather than raise here.
    host_costs = costs.nan_to_num(0, 0, 0).cpu().numpy()  # [layers, scenes, queries, instances]
    sizes = list(zip(query_rows.sizes, truth.rows.sizes, strict=True))

    def assign(layer_costs: np.ndarray) -> np.ndarray:
        real = (cost[:q, :i] for cost, (q, i) in zip(layer_costs, sizes, strict=True))
        return np.concatenate([linear_sum_assignment(cost) for cost in real], 1)

    pairs = send(np.stack([assign(each) for each in host_costs]), costs.device)  # [layers, 2, n]
    pair_rows = Ragged([min(size) for size in sizes], costs.device)
    scene, ones = pair_rows.scene, costs.new_ones(pair_rows.total)
    shares = ones / pair_rows.counts[scene]
    return [
        Match(scene, queries, instances, shares, ones, query_rows.real)
        for queries, instances in pairs
    ]


def _costs(prediction: Prediction, truth: TrueInstances, weights: Loss) -> Tensor:
    """float32 [scenes, queries, instances]."""
    assert prediction.mask_logits is not None
    logits, masks = prediction.mask_logits.float(), truth.masks.mT
    if truth.unscored is not None:
        logits = logits.masked_fill(truth.unscored[:, None], IMPOSSIBLE)
    probs = logits.sigmoid()  # [scenes, queries, units]
    # BCE against a mask of zeros and ones is softplus(logit) - logit * mask.
    bce = functional.softplus(logits).sum(2, True) - logits @ masks
    bce = bce / truth.scored_units[:, None, None]
    dice = dice_loss(probs @ masks, probs.sum(2, True), masks.sum(1, True))
    class_probs = prediction.class_logits.float().softmax(2)  # [scenes, queries, classes + 1]
    cost = weights.bce * bce + weights.dice * dice
    cost -= weights.classes * class_probs.gather(2, truth.classes[:, None].expand_as(cost))
    if prediction.centres is not None:
        cost += weights.centre * torch.cdist(prediction.centres.float(), truth.centres, p=1)
    return cost


def dice_loss(shared: Tensor, predicted: Tensor, true: Tensor) -> Tensor:
    return 1 - (2 * shared + 1) / (predicted + true + 1)


def shares_within(weights: Tensor, group: Tensor, count: int) -> Tensor:
    """The weights, scaled to sum to one in each of `count` groups that has any."""
    totals = weights.new_zeros(count).index_add_(0, group, weights)
    return weights / totals[group].clamp(min=_LEAST_TOTAL)
