"""The training loss, as named terms that are already weighted. All of it runs in float32.

Every term is a sum over the scenes that were decoded together. Its weights make it a mean in each.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import torch
from torch import Tensor
from torch.nn import functional

from ease.core.types import UNSCORED
from ease.model.outputs import BatchOutput, Outputs, Prediction, Seeds
from ease.model.ragged import Ragged, pick
from ease.model.sample import Sample
from ease.model.targets import Targets, VoxelTargets
from ease.settings import Loss, Settings
from ease.training.matching import (
    IMPOSSIBLE,
    Match,
    TrueInstances,
    dice_loss,
    match_hungarian,
    match_inside,
    shares_within,
)

Terms = Iterator[tuple[str, Tensor]]


def loss_terms(outputs: Outputs, batch: Sequence[Sample], settings: Settings) -> dict[str, Tensor]:
    """Each term is summed over decoder layers and averaged over scenes."""
    values: dict[str, list[Tensor]] = defaultdict(list)
    remaining = iter(batch)
    with torch.autocast(batch[0].coords.device.type, enabled=False):
        for output in outputs.parts:
            samples = list(islice(remaining, len(output.voxel_rows)))
            for name, value in _terms(output, samples, settings.loss):
                values[name].append(value)
    summed = ("bce", "dice") if settings.loss.sum_masks_over_scenes else ()
    return {
        name: torch.stack(parts).sum()
        * (getattr(settings.loss, name) / (1 if name in summed else len(batch)))
        for name, parts in values.items()
    }


def _terms(output: BatchOutput, samples: Sequence[Sample], weights: Loss) -> Terms:
    targets = Targets.concatenated([sample.targets for sample in samples if sample.targets])
    if output.edge_logits is not None:
        yield "edge", _edge_loss(output.edge_logits, targets, weights.edge_positive)
    if output.seeds is not None and targets.voxels is not None:
        yield from _voxel_terms(output.seeds, targets.voxels)

    truth = _instances(output, samples, targets, weights)
    if output.seeds is not None and weights.matching == "inside":
        seed_instance = targets.unit_instance[output.seeds.voxels]
        matches = [match_inside(seed_instance, output.query_rows, truth)] * len(output.layers)
    else:
        matches = match_hungarian(output.layers, output.query_rows, truth, weights)
    for prediction, match in zip(output.layers, matches, strict=True):
        yield from _class_terms(prediction, match, truth, weights)
        yield from _pair_terms(prediction, match, truth, weights)


def _instances(
    output: BatchOutput, samples: Sequence[Sample], targets: Targets, weights: Loss
) -> TrueInstances:
    instance, units = targets.unit_instance, output.unit_rows
    if judged := [each.judged_units for each in samples if each.judged_units is not None]:
        instance = instance[output.voxel_rows.join(judged)]
    instance = units.mask(units.pad(instance), UNSCORED)  # [scenes, units]
    if judged or weights.unscored_is_background:
        unscored, scored_units = ~units.real if units.has_padding else None, units.counts
    else:
        unscored = instance == UNSCORED
        scored_units = units.longest - unscored.sum(1)

    rows = Ragged.of([sample.targets.classes for sample in samples if sample.targets])
    ids = torch.arange(rows.longest, device=instance.device)
    masks = (ids[:, None] == instance[:, None]).float()  # [scenes, instances, units]
    classes, centres = rows.pad(targets.classes), rows.pad(targets.centres)
    return TrueInstances(rows, classes, centres, masks, unscored, scored_units.clamp(min=1))


def _edge_loss(logits: Tensor, targets: Targets, positive_weight: float) -> Tensor:
    each = functional.binary_cross_entropy_with_logits(
        logits,
        targets.voxel_edge,
        pos_weight=logits.new_full((), positive_weight),
        reduction="none",
    )
    return each @ targets.edge_weight


def _voxel_terms(seeds: Seeds, targets: VoxelTargets) -> Terms:
    log_probs = seeds.class_logits.T.contiguous().log_softmax(0).T  # [voxels, outputs]
    if targets.label_sets is None:
        classes = targets.classes % log_probs.shape[1]
        each = functional.nll_loss(log_probs, classes, reduction="none")
    else:  # a label may allow several classes, whose probabilities then add up
        each = -log_probs.masked_fill(~targets.label_sets, IMPOSSIBLE).logsumexp(1)
    yield "semantic", each @ targets.class_weight
    yield "vote", (seeds.offsets - targets.offsets).abs().mean(1) @ targets.offset_weight


def _class_terms(
    prediction: Prediction, match: Match, truth: TrueInstances, weights: Loss
) -> Terms:
    matched, no_object = (match.scene, match.queries), prediction.class_logits.shape[2] - 1
    classes = torch.full_like(match.counted, no_object, dtype=torch.int64)  # [scenes, queries]
    classes[matched] = truth.classes[match.scene, match.instances]
    importance = match.counted.float() * weights.no_object  # [scenes, queries]
    importance[matched] = match.importance
    shares = functional.normalize(importance, p=1, dim=1).flatten()
    for name, logits in ("classes", prediction.class_logits), ("prior", prediction.prior_logits):
        if logits is not None:
            logits = logits.float().flatten(0, 1)
            each = functional.cross_entropy(logits, classes.flatten(), reduction="none")
            yield name, each @ shares


def _pair_terms(prediction: Prediction, match: Match, truth: TrueInstances, weights: Loss) -> Terms:
    def of_queries(values: Tensor) -> Tensor:
        return pick(values, match.scene, match.queries).float()

    assert prediction.mask_logits is not None
    logits = of_queries(prediction.mask_logits)  # [pairs, units]
    if truth.unscored is not None:
        logits = logits.masked_fill(truth.unscored[match.scene], IMPOSSIBLE)
    masks = pick(truth.masks, match.scene, match.instances)  # [pairs, units]
    probs = logits.sigmoid()
    true_size = masks.sum(1)  # [pairs]
    bce = functional.binary_cross_entropy_with_logits(logits, masks, reduction="none")
    yield "bce", bce.sum(1) / truth.scored_units[match.scene] @ match.shares
    yield "dice", dice_loss((probs * masks).sum(1), probs.sum(1), true_size) @ match.shares
    if prediction.centres is not None:
        errors = of_queries(prediction.centres) - truth.centres[match.scene, match.instances]
        yield "centre", errors.abs().sum(1) @ match.shares
    if prediction.quality is not None:
        drawn = probs.detach().round()
        shared = (drawn * masks).sum(1)  # [pairs]
        iou = shared / (drawn.sum(1) + true_size - shared).clamp(min=1)
        teaching = match.shares * (iou > weights.quality_above)
        shares = shares_within(teaching, match.scene, len(truth.rows))
        yield "quality", (of_queries(prediction.quality) - iou) ** 2 @ shares
