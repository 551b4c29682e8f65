"""Connected parts against brute force, and the ranking of pairs against a worked example."""

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from ease.core.types import PointCloud
from ease.geometry.components import connected_parts
from ease.model.file import Model
from ease.model.outputs import NetworkOutput, Prediction
from ease.model.sample import Sample
from ease.predict.segmenter import Segmenter
from ease.predict.window.ranked import ranked_candidates
from ease.recipes import load_recipe
from ease.settings import Inference
from standins.overfit import NARROW


@pytest.mark.parametrize("seed", range(30))
def test_connected_parts_are_those_of_all_pairs(seed):
    rng = np.random.default_rng(seed)
    xyz = rng.normal(0, rng.uniform(0, 3, 3), (rng.integers(1, 400) if seed else 1, 3))
    # On a lattice, many pairs lie at exactly the distance, and some points repeat.
    xyz, distance = (xyz.round(), 1.0) if seed % 3 == 0 else (xyz, rng.uniform(0.2, 1))
    xyz = xyz.astype(np.float32)
    part = connected_parts(xyz, distance)
    count, truth = connected_components(cdist(xyz, xyz) <= distance)
    assert np.array_equal(part[:, None] == part, truth[:, None] == truth)
    assert part.max() == count - 1


def ranked(rules, quality=None):
    position = torch.tensor([[0.0, 0, 0], [0.5, 0, 0], [5, 0, 0], [9, 0, 0]])
    masks = torch.tensor([[0.9, 0.7, 0.6, 0.1], [0.1, 0.1, 0.1, 0.8], [0.1, 0.1, 0.1, 0.1]])
    chance = torch.tensor([[0.6, 0.3, 0.1], [0.1, 0.5, 0.4], [0.01, 0.01, 0.98]])
    output = NetworkOutput([Prediction(chance.log(), masks.logit(), quality)], position, None)
    found = ranked_candidates(Sample(*[position] * 3, torch.arange(4)), output, rules).on_units
    return [members.tolist() for members in found], found.classes.tolist(), found.scores.tolist()


def test_a_query_can_be_chosen_for_several_classes():
    members, classes, scores = ranked(Inference(top=3), quality=torch.tensor([0.5, 1, 1]))
    assert (members, classes) == ([[3], [0, 1, 2], [0, 1, 2]], [1, 0, 1])
    assert scores == pytest.approx([0.5 * 0.8, 0.3 * 2.2 / 3, 0.15 * 2.2 / 3])


def test_each_part_of_a_split_mask_is_scored_on_its_own():
    members, classes, scores = ranked(Inference(top=4, split_distance=1))
    assert (members, classes) == ([[0, 1], [3], [2], [0, 1]], [0, 1, 0, 1])
    assert scores == pytest.approx([0.6 * 0.8, 0.5 * 0.8, 0.6 * 0.6, 0.3 * 0.8])


@pytest.mark.parametrize("recipe", NARROW)
@pytest.mark.parametrize("count", [1, 2, 300])
def test_tiny_flat_clouds_without_colour_get_an_answer(recipe, count):
    torch.manual_seed(0)
    model = Model.create(load_recipe(recipe, NARROW[recipe]), ("a",), torch.randn(2, 8))
    model.network.eval()
    xyz = np.random.default_rng(0).random((count, 3), np.float32) * np.float32([1, 1, 0])
    found = Segmenter(model).predict(PointCloud(xyz))
    assert len(found.instance) == count
    assert np.isfinite(found.scores).all()
