"""The training loss, as named terms that are already weighted. All of it runs in float32."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ease.core.types import UNSCORED
from ease.model.outputs import NetworkOutput, Prediction, Seeds
from ease.model.sample import Sample, Targets
from ease.settings import Loss, Settings
from ease.training.matching import Match, dice_loss, match_hungarian, match_inside

Terms = Iterator[tuple[str, Tensor]]

_IMPOSSIBLE = -1e4  # a log probability; an infinite one would spoil the gradients


def loss_terms(
    outputs: Sequence[NetworkOutput], batch: Sequence[Sample], settings: Settings
) -> dict[str, Tensor]:
    """Each term is summed over decoder layers and averaged over scenes."""
    values: dict[str, list[Tensor]] = defaultdict(list)
    for output, sample in zip(outputs, batch, strict=True):
        for name, value in _scene_terms(output, sample, settings):
            values[name].append(value)
    summed = ("bce", "dice") if settings.loss.sum_masks_over_scenes else ()
    return {
        name: torch.stack(parts).sum()
        * (getattr(settings.loss, name) / (1 if name in summed else len(batch)))
        for name, parts in values.items()
    }


def _scene_terms(output: NetworkOutput, sample: Sample, settings: Settings) -> Terms:
    targets, weights = sample.targets, settings.loss
    assert targets is not None
    if output.edge_logits is not None:
        yield "edge", edge_loss(output.edge_logits, targets, weights.edge_positive)
    if output.seeds is not None:
        yield from _voxel_terms(output.seeds, sample.position, targets, settings.input.voxel_size)

    instance, scored = targets.unit_instance, None
    if sample.judged_units is not None:
        instance = instance[sample.judged_units]
    elif not weights.unscored_is_background:
        scored = instance != UNSCORED
        instance = instance[scored]
    ids = torch.arange(len(targets.classes), device=instance.device)
    masks = (ids[:, None] == instance).float()  # [instances, units]
    fixed = None  # the same in every layer, and finding it waits for the device
    if output.seeds is not None and weights.matching == "inside":
        fixed = match_inside(output.seeds.voxels, targets)
    for prediction in output.layers:
        assert prediction.mask_logits is not None
        logits = prediction.mask_logits.float()  # [queries, units]
        logits = logits if scored is None else logits[:, scored]
        match = fixed or match_hungarian(prediction, logits, masks, targets, weights)
        yield "classes", _class_loss(prediction.class_logits, match, targets, weights)
        if prediction.prior_logits is not None:
            yield "prior", _class_loss(prediction.prior_logits, match, targets, weights)
        if len(match.queries):
            yield from _pair_terms(prediction, logits, masks, match, targets, weights)


def edge_loss(logits: Tensor, targets: Targets, positive_weight: float) -> Tensor:
    each = functional.binary_cross_entropy_with_logits(
        logits,
        targets.voxel_edge,
        pos_weight=logits.new_full((), positive_weight),
        reduction="none",
    )
    return _weighted_mean(each, targets.voxel_scored.float())


def _voxel_terms(seeds: Seeds, position: Tensor, targets: Targets, voxel_size: float) -> Terms:
    instance = targets.unit_instance
    log_probs = seeds.class_logits.T.contiguous().log_softmax(0).T  # [voxels, outputs]
    if targets.label_sets is None:
        background = targets.classes.new_full((2,), log_probs.shape[1] - 1)
        classes = torch.cat([targets.classes, background])[instance]  # [voxels]
        each = functional.nll_loss(log_probs, classes, reduction="none")
    else:  # a label may allow several classes, whose probabilities then add up
        allowed = targets.label_sets[targets.unit_label]  # [voxels, outputs]
        each = -log_probs.masked_fill(~allowed, _IMPOSSIBLE).logsumexp(1)
    yield "semantic", _weighted_mean(each, targets.unit_weight)

    inside = (instance >= 0).nonzero()[:, 0]
    instance = instance[inside]
    wanted = targets.centres[instance] - position[inside]  # [voxels in objects, 3]
    # An error counts in proportion to the object's size.
    reach = wanted.new_zeros(len(targets.classes))
    reach = reach.index_add_(0, instance, wanted.norm(dim=1)) / instance.bincount()
    errors = (seeds.offsets.index_select(0, inside) - wanted).abs().mean(1)
    yield (
        "vote",
        _weighted_mean(errors / (reach[instance] + voxel_size), targets.unit_weight[inside]),
    )


def _class_loss(logits: Tensor, match: Match, targets: Targets, weights: Loss) -> Tensor:
    classes = targets.classes.new_full((len(logits),), logits.shape[1] - 1)
    classes[match.queries] = targets.classes[match.instances]
    importance = logits.new_full((len(logits),), weights.no_object, dtype=torch.float32)
    importance[match.queries] = match.shares * len(match.queries)
    if match.ignored is not None:
        importance = importance * ~match.ignored
    each = functional.cross_entropy(logits.float(), classes, reduction="none")
    return _weighted_mean(each, importance)


def _pair_terms(
    prediction: Prediction,
    logits: Tensor,
    masks: Tensor,
    match: Match,
    targets: Targets,
    weights: Loss,
) -> Terms:
    logits = logits.index_select(0, match.queries)  # [pairs, units]
    masks = masks.index_select(0, match.instances)  # [pairs, units]
    probs = logits.sigmoid()
    true_size = masks.sum(1)  # [pairs]
    bce = functional.binary_cross_entropy_with_logits(logits, masks, reduction="none")
    yield "bce", bce.mean(1) @ match.shares
    yield "dice", dice_loss((probs * masks).sum(1), probs.sum(1), true_size) @ match.shares
    if prediction.centres is not None:
        errors = prediction.centres[match.queries] - targets.centres[match.instances]
        yield "centre", errors.abs().sum(1) @ match.shares
    if prediction.quality is not None:
        drawn = probs.detach().round()
        shared = (drawn * masks).sum(1)  # [pairs]
        iou = shared / (drawn.sum(1) + true_size - shared).clamp(min=1)
        errors = (prediction.quality[match.queries] - iou) ** 2
        yield "quality", _weighted_mean(errors, match.shares * (iou > weights.quality_above))


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return values @ weights / weights.sum().clamp(min=1e-9)
