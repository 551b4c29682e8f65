"""A padded batch, as a GPU gets it, against the same scenes one at a time."""

import json
from collections import Counter
from dataclasses import asdict, replace
from itertools import repeat
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ease.core.devices import ALONE
from ease.core.types import UNSCORED
from ease.model import network, precision
from ease.model.decoders.voxel import _LevelKeys
from ease.model.ragged import Ragged
from ease.model.sample import cloud_sample, scene_sample
from ease.recipes import load_recipe
from ease.training.checkpoint import Checkpoint, RunState
from ease.training.losses import loss_terms
from ease.training.trainer import Trainer
from tests.training.small_batches import CASES, small_batch, small_model, small_scene

CPU = torch.device("cpu")
# From an earlier implementation of the decoders and losses, which knew no padding.
BY_SCENE = json.loads(Path(__file__).with_name("losses_by_scene.json").read_text())
DECODERS = "fast", "scannet", "s3dis"
BFLOAT16_TOLERANCE = {"rel": 0.1, "abs": 0.05}  # rounding changes a few seeds and matches


@pytest.fixture
def padded(monkeypatch):
    monkeypatch.setattr(network, "decodes_whole_batches", lambda device: True)


def losses_and_gradient(model, batch, mixed=False):
    terms = loss_terms(model.network(batch, mixed), batch, model.settings)
    assert all(value.dtype == torch.float32 for value in terms.values())
    sum(terms.values()).backward()
    gradients = [each.grad for each in model.network.parameters() if each.grad is not None]
    terms["gradient_norm"] = torch.nn.utils.get_total_norm(gradients)
    return {name: value.item() for name, value in terms.items()}


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_losses_keep_their_values(monkeypatch, case, whole):
    monkeypatch.setattr(network, "decodes_whole_batches", lambda device: whole)
    model = small_model(case)
    found = losses_and_gradient(model, small_batch(case, model.settings))
    assert found == pytest.approx(BY_SCENE[case], rel=2e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("mixed", [False, True])
def test_losses_keep_their_values_on_a_gpu(case, mixed):
    model, device = small_model(case), torch.device("cuda")
    model.network.to(device)
    batch = [sample.to(device) for sample in small_batch(case, model.settings)]
    tolerance = BFLOAT16_TOLERANCE if mixed else {"rel": 2e-3}
    assert losses_and_gradient(model, batch, mixed) == pytest.approx(BY_SCENE[case], **tolerance)


@pytest.mark.parametrize("case", CASES)
def test_every_decoder_trains_in_bfloat16(padded, monkeypatch, case):
    monkeypatch.setattr(precision, "HAS_BFLOAT16", True)
    monkeypatch.setenv("EASE_BACKEND", "torch")
    model = small_model(case)
    batch = small_batch(case, model.settings)
    assert model.network(batch, True)[0].layers[-1].class_logits.dtype == torch.bfloat16
    found, expected = losses_and_gradient(model, batch, mixed=True), BY_SCENE[case]
    assert found == pytest.approx(expected, **BFLOAT16_TOLERANCE)


@pytest.mark.parametrize("case", DECODERS)
def test_no_decoder_may_use_the_attention_that_compiles_for_each_shape(padded, case):
    model, allowed = small_model(case), []
    is_allowed = torch.backends.cuda.cudnn_sdp_enabled
    model.network.decoder.layers[0].register_forward_hook(lambda *_: allowed.append(is_allowed()))
    model.network(small_batch(case, model.settings, 1))
    assert set(allowed) == {False}
    assert is_allowed()


@pytest.mark.parametrize("recipe", ["scannet", "scannet200", "s3dis", "stpls3d"])
def test_the_papers_recipes_train_in_mixed_precision(recipe):
    assert load_recipe(recipe).train.mixed_precision


@pytest.mark.parametrize("case", DECODERS)
@torch.inference_mode()
def test_a_scene_is_predicted_the_same_alone_and_padded(padded, case):
    model = small_model(case)
    scenes = [small_scene(seed, objects) for seed, objects in enumerate((1, 4, 0))]
    batch = [cloud_sample(scene.cloud, model.settings, scene.superpoint) for scene in scenes]
    together = model.network.eval()(batch)
    for index, sample in enumerate(batch):
        alone = model.network([sample])[0]
        torch.testing.assert_close(asdict(together[index]), asdict(alone), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("case", DECODERS)
@pytest.mark.parametrize("others", [0, 1])
def test_a_lone_unscored_point_trains_padded_as_it_does_alone(monkeypatch, case, others):
    model, point = small_model(case), small_scene(0, 0).take(np.arange(1))
    point = replace(point, instance=np.int32([UNSCORED]), label=np.int32([UNSCORED]))
    lone = scene_sample(point, model.settings, np.random.default_rng(0))
    batch = [lone, *small_batch(case, model.settings, others), lone]
    model.network.train().backbone.eval()
    expected = losses_and_gradient(model, batch)
    model.network.zero_grad()
    monkeypatch.setattr(network, "decodes_whole_batches", lambda device: True)
    assert losses_and_gradient(model, batch) == pytest.approx(expected, rel=1e-3)


def test_drawn_keys_are_a_scenes_own_and_none_comes_twice():
    torch.manual_seed(0)
    rows = Ragged([3, 40, 8], CPU)
    numbers = rows.pad(torch.arange(51)[:, None])
    level = _LevelKeys(rows, numbers, 2 * numbers, 3 * numbers).at_most(5)
    assert level.rows.sizes == [3, 5, 5]
    assert torch.equal(level.pos_embed + level.keys, level.mask_features)
    for keys, size, own in zip(level.keys[..., 0], level.rows.sizes, rows.slices, strict=True):
        assert len(keys[:size].unique()) == size
        assert set(keys.tolist()) <= set(range(51)[own])
    assert level.keys[1].max() > 8


class Calls(TorchDispatchMode):
    """Counts torch's operators, those of the backward pass too, and those that wait for a GPU."""

    WAITING = "_local_scalar_dense", "nonzero", "_unique2", "bincount", "masked_select", "equal"

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        name = operator.overloadpacket.__name__
        indices = arguments[1] if name in ("index", "index_put", "index_put_") else ()
        by_mask = any(each is not None and each.dtype == torch.bool for each in indices)
        self.counts.update(calls=1, waits=int(name in self.WAITING or by_mask))
        return operator(*arguments, **options or {})


class Copies(TorchFunctionMode):
    """Counts copies to the host, which on a CPU reach no operator."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function, types, arguments=(), options=None):
        self.counts.update(waits=int(function in (torch.Tensor.cpu, torch.Tensor.tolist)))
        return function(*arguments, **options or {})


def count_step(model, batch):
    trainer, counts = Trainer(Checkpoint(model, {}, RunState(10, None)), CPU, ALONE), Counter()
    trainer.step(repeat(batch))  # makes the optimiser's state
    with Calls(counts), Copies(counts):
        assert trainer.step(repeat(batch))
    return counts


@pytest.mark.parametrize("case", CASES)
def test_a_larger_batch_takes_hardly_more_calls_or_waits(padded, case):
    few_keys = ["network.decoder.training_keys=[10,30]"] if case in ("s3dis", "stpls3d") else []
    model = small_model(case, *few_keys)
    batch = small_batch(case, model.settings, 8)
    two, eight = count_step(model, batch[:2]), count_step(model, batch)
    assert 0 < eight["calls"] <= 1.3 * two["calls"]
    assert 0 < eight["waits"] <= 1.3 * two["waits"]
