"""Which query answers for which instance."""

from dataclasses import dataclass

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from ease.core.types import UNSCORED
from ease.model.outputs import Prediction
from ease.model.sample import Targets
from ease.settings import Loss


@dataclass(frozen=True)
class Match:
    queries: Tensor  # int64 [pairs]
    instances: Tensor  # int64 [pairs]
    shares: Tensor  # [pairs]: sums to one, with the same part for every matched instance
    ignored: Tensor | None = None  # bool [all queries]: neither right nor wrong


def match_inside(seed_voxels: Tensor, targets: Targets) -> Match:
    """Every query answers for the instance that it starts in."""
    under = targets.unit_instance[seed_voxels]
    queries = (under >= 0).nonzero()[:, 0]
    instances = under[queries]
    shares = 1 / instances.bincount()[instances]
    return Match(queries, instances, shares / shares.sum(), under == UNSCORED)


@torch.no_grad()
def match_hungarian(
    prediction: Prediction, logits: Tensor, masks: Tensor, targets: Targets, weights: Loss
) -> Match:
    """The cheapest one-to-one pairs. `logits` and the true `masks` cover the same units."""
    probs = logits.sigmoid()  # [queries, units]
    # BCE against a mask of zeros and ones is softplus(logit) - logit * mask.
    bce = functional.softplus(logits).sum(1, True) - logits @ masks.T  # [queries, instances]
    bce = bce / max(masks.shape[1], 1)
    dice = dice_loss(probs @ masks.T, probs.sum(1, True), masks.sum(1))  # [queries, instances]
    class_probs = prediction.class_logits.float().softmax(1)  # [queries, classes + 1]
    cost = weights.bce * bce + weights.dice * dice
    cost -= weights.classes * class_probs[:, targets.classes]
    if prediction.centres is not None:
        cost += weights.centre * torch.cdist(prediction.centres.float(), targets.centres, p=1)
    # A non-finite cost must reach the loss, where the step is skipped, rather than raise here.
    pairs = linear_sum_assignment(cost.nan_to_num(0, 0, 0).cpu().numpy())
    queries, instances = (torch.from_numpy(rows).to(cost.device) for rows in pairs)
    return Match(queries, instances, cost.new_ones(len(queries)) / max(len(queries), 1))


def dice_loss(shared: Tensor, predicted: Tensor, true: Tensor) -> Tensor:
    return 1 - (2 * shared + 1) / (predicted + true + 1)
