"""The paper's inference: the best pairs of a mask and a class."""

import numpy as np
import torch

from ease.core.types import Instances
from ease.geometry.components import connected_parts
from ease.model.outputs import NetworkOutput
from ease.model.sample import Sample
from ease.predict.window.candidates import Candidates, point_units
from ease.settings import Inference


def ranked_candidates(sample: Sample, output: NetworkOutput, rules: Inference) -> Candidates:
    last = output.layers[-1]
    assert last.mask_logits is not None
    probs = last.class_logits.float().softmax(1)[:, :-1]  # [queries, classes]
    probs = probs if last.quality is None else probs * last.quality[:, None]
    logits = last.mask_logits.float().cpu()  # [queries, units]
    units = sample.superpoints
    position = (sample.position if units is None else units.position).cpu().numpy()  # [units, 3]

    # Splitting only adds pairs, so no pair outside the best `top` of whole masks can be chosen.
    pairs = probs.flatten().topk(min(rules.top, probs.numel()))
    parts: dict[int, list[np.ndarray]] = {}
    members: list[np.ndarray] = []
    classes, scores = [], []
    for pair, pair_score in zip(pairs.indices.tolist(), pairs.values.tolist(), strict=True):
        if len(members) >= rules.top or pair_score <= 0:
            break
        query, class_index = divmod(pair, probs.shape[1])
        if query not in parts:
            inside = np.flatnonzero(logits[query].numpy() > 0)
            parts[query] = _split(inside, position, rules.split_distance)
        for part in parts[query][: rules.top - len(members)]:
            members.append(part)
            classes.append(class_index)
            scores.append(
                pair_score * logits[query, torch.from_numpy(part)].sigmoid().mean().item()
            )

    order = np.argsort(np.negative(scores), kind="stable")
    found = Instances.from_lists(
        [members[index] for index in order], np.take(classes, order), np.take(scores, order)
    )
    return Candidates(found, point_units(sample, output))


def _split(units: np.ndarray, position: np.ndarray, distance: float) -> list[np.ndarray]:
    """A mask's connected parts, largest first."""
    if not distance or not len(units):
        return [units] if len(units) else []
    part = connected_parts(position[units], distance)
    return [units[part == index] for index in np.argsort(-np.bincount(part), kind="stable")]
