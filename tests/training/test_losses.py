"""Matching against every permutation, and the losses against their formulas in plain Python."""

import math
from itertools import permutations

import pytest
import torch

from ease.model.outputs import BatchOutput, Outputs, Prediction
from ease.model.ragged import Ragged
from ease.model.sample import Sample
from ease.model.targets import Targets
from ease.recipes import load_recipe
from ease.training.losses import loss_terms
from ease.training.matching import TrueInstances, match_hungarian


def sample_with(unit_instance, classes, centres, edges):
    targets = Targets(unit_instance, classes, centres, edges, torch.ones(len(edges)) / len(edges))
    return Sample(*[torch.empty(0)] * 4, targets=targets)


def as_batch(prediction):
    values = vars(prediction).values()
    return Prediction(*(None if value is None else value[None] for value in values))


def plain_cost(prediction, targets, query, instance, weights):
    chance = prediction.mask_logits[query].sigmoid().tolist()
    truth = (targets.unit_instance == instance).tolist()
    pairs = list(zip(chance, truth, strict=True))
    bce = -sum(math.log(p if inside else 1 - p) for p, inside in pairs) / len(pairs)
    dice = 1 - (2 * sum(p for p, inside in pairs if inside) + 1) / (sum(chance) + sum(truth) + 1)
    right = prediction.class_logits[query].softmax(0)[targets.classes[instance]]
    away = (prediction.centres[query] - targets.centres[instance]).abs().sum()
    return float(
        weights.bce * bce + weights.dice * dice - weights.classes * right + weights.centre * away
    )


@pytest.mark.parametrize("recipe", ["scannet", "s3dis"])
@pytest.mark.parametrize(("queries", "instances"), [(5, 3), (4, 4), (2, 4), (3, 0)])
def test_matching_finds_the_cheapest_pairs(recipe, queries, instances):
    weights = load_recipe(recipe).loss
    for seed in range(10):
        torch.manual_seed(seed)
        units = torch.randint(-1, instances, [12])
        classes, centres = torch.randint(3, [instances]), torch.rand(instances, 3)
        targets = sample_with(units, classes, centres, torch.zeros(1)).targets
        logits = 2 * torch.randn(queries, 12)
        prediction = Prediction(torch.randn(queries, 4), logits, centres=torch.rand(queries, 3))
        masks = (torch.arange(instances)[:, None] == units).float()
        padded = classes[None], centres[None], masks[None]
        truth = TrueInstances(Ragged.of([classes]), *padded, None, torch.tensor([12]))
        [match] = match_hungarian([as_batch(prediction)], Ragged.of([logits]), truth, weights)

        cost = {
            (query, instance): plain_cost(prediction, targets, query, instance, weights)
            for query in range(queries)
            for instance in range(instances)
        }
        best = min(
            (
                [pair for pair in enumerate(order) if pair in cost]
                for order in permutations(range(max(queries, instances)))
            ),
            key=lambda pairs: (-len(pairs), sum(map(cost.get, pairs))),
        )
        assert list(zip(match.queries.tolist(), match.instances.tolist(), strict=True)) == best


def worked_example(unit_instance=(0, 0, 0, -1)):
    """Query 1 draws two of an object's three units; query 0 draws the background."""
    count = max(unit_instance) + 1
    classes, centres = torch.ones(count, dtype=torch.int64), torch.zeros(count, 3)
    sample = sample_with(torch.tensor(unit_instance), classes, centres, torch.tensor([1, 0.25]))
    prediction = Prediction(
        class_logits=torch.tensor([[0.2, 0.2, 0.6], [0.2, 0.5, 0.3]]).log(),
        mask_logits=torch.tensor([[0.1, 0.1, 0.1, 0.9], [0.8, 0.8, 0.4, 0.2]]).logit(),
        quality=torch.tensor([0.9, 0.5]),
        centres=torch.tensor([[1.0, 1, 1], [0.1, -0.2, 0.3]]),
        prior_logits=torch.tensor([[0.1, 0.1, 0.8], [0.5, 0.25, 0.25]]).log(),
    )
    rows = (Ragged([size], torch.device("cpu")) for size in (2, 2, 4))
    edges = torch.tensor([0.5, 0.2]).logit()
    return BatchOutput(*rows, [as_batch(prediction)] * 2, torch.empty(0), edges), sample


CLASSES = -(math.log(0.5) + 0.1 * math.log(0.6)) / 1.1
PRIOR = -(math.log(0.25) + 0.1 * math.log(0.8)) / 1.1
BCE = -(3 * math.log(0.8) + math.log(0.4)) / 4
DICE = 1 - (2 * 2.0 + 1) / (2.2 + 3 + 1)
EDGE = -(4 * math.log(0.5) + 4 * 0.25 * math.log(0.2) + 0.75 * math.log(0.8)) / 2


def terms_of(examples, recipe):
    parts, batch = zip(*examples, strict=True)
    terms = loss_terms(Outputs(parts), batch, load_recipe(recipe))
    return {name: value.item() for name, value in terms.items()}


def test_the_scannet_loss_sums_layers_and_averages_scenes():
    layer = {"classes": CLASSES / 2, "prior": PRIOR / 2, "bce": BCE, "dice": DICE}
    layer |= {"centre": 0.6 / 2, "quality": (2 / 3 - 0.5) ** 2 / 2}
    expected = {name: 2 * value for name, value in layer.items()} | {"edge": EDGE}
    assert terms_of([worked_example()] * 3, "scannet") == pytest.approx(expected, rel=1e-5)


def test_the_voxel_loss_sums_mask_terms_over_scenes():
    terms = terms_of([worked_example()] * 3, "s3dis")
    expected = {"classes": 2 * 2 * CLASSES, "bce": 3 * 2 * 5 * BCE, "dice": 3 * 2 * 2 * DICE}
    assert {name: terms[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_only_masks_above_half_iou_teach_the_quality_head():
    assert terms_of([worked_example((0, 0, 0, 0))], "scannet")["quality"] == 0


def test_a_scene_without_objects_teaches_no_object():
    terms = terms_of([worked_example((-1, -1, -2, -1))], "scannet")
    assert {name for name in terms if terms[name]} == {"classes", "prior", "edge"}
    assert terms["classes"] == pytest.approx(-(math.log(0.6) + math.log(0.3)) / 2)
