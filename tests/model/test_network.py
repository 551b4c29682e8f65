from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from ease.core.errors import EaseError
from ease.core.types import PointCloud, Scene
from ease.model.farthest_points import farthest_points
from ease.model.file import Model, load_model, save_model
from ease.model.layers import attention_mask, rotate
from ease.model.prior import SemanticPrior
from ease.model.ragged import Ragged
from ease.model.sample import cloud_sample, scene_sample
from ease.model.surface import surface_features
from ease.predict.window.run import find_instances, segment
from ease.recipes import load_recipe
from ease.sparse.pyramid import build_pyramid
from ease.training.losses import loss_terms
from tests.training.test_augment import boxes

NARROW = ["network.backbone.down=[[16,1],[16,1]]", "network.backbone.up=[[16,1],[16,1]]"]


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    made = Model.create(load_recipe("fast", NARROW), ("a", "b", "c"), torch.randn(4, 512))
    made.network.eval()
    return made


def test_a_scene_gives_the_same_output_alone_and_in_a_batch(model):
    samples = [cloud_sample(boxes(seed).cloud, model.settings) for seed in (0, 1)]
    with torch.no_grad():
        alone, together = model.network(samples[1:])[0], model.network(samples)[1]
    torch.testing.assert_close(alone.edge_logits, together.edge_logits)
    torch.testing.assert_close(alone.seeds.offsets, together.seeds.offsets)
    assert torch.equal(alone.groups.of_voxel, together.groups.of_voxel)
    torch.testing.assert_close(alone.layers[-1].class_logits, together.layers[-1].class_logits)


@given(st.integers(0, 40), st.sampled_from([0, 0.01, 1, 100]), st.integers(-2, 1))
def test_tiny_and_degenerate_clouds_train_and_predict(model, points, spread, highest):
    rng = np.random.default_rng(points)
    cloud = PointCloud((spread * rng.random((points, 3))).astype(np.float32))
    assert segment(model, cloud).instance.shape == (points,)
    assert all(len(members) for members in find_instances(model, cloud))
    if points:
        instance = rng.integers(-2, highest + 1, points).astype(np.int32)
        scene = Scene(cloud, instance, instance, np.zeros(points, bool))
        batch = [scene_sample(scene, model.settings, rng)]
        fresh = Model.create(model.settings, model.class_names, model.text)
        loss = sum(loss_terms(fresh.network(batch, mixed=True), batch, model.settings).values())
        loss.backward()
        assert loss.isfinite()


def test_each_query_gets_the_text_of_its_own_class():
    torch.manual_seed(0)
    prior = SemanticPrior(16, torch.randn(4, 512), "sigmoid")
    queries = 10 * torch.randn(2, 25, 16)
    before, logits = prior(queries, Ragged.of(queries))
    own_class = logits.argmax(2) == 2
    prior.text[2] += 1
    assert 0 < own_class.sum() < 50
    assert torch.equal((prior(queries, Ragged.of(queries))[0] != before).any(2), own_class)


def test_the_loss_reaches_every_part(model):
    fresh = Model.create(model.settings, model.class_names, model.text)
    for parameter in fresh.network.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)
    batch = [scene_sample(boxes(0), model.settings, np.random.default_rng(0))]
    sum(loss_terms(fresh.network(batch), batch, model.settings).values()).backward()
    assert [name for name, p in fresh.network.named_parameters() if not p.grad.any()] == []


def test_surface_features_give_a_slope_its_normal_and_a_table_its_height():
    grid = np.mgrid[0:3:0.02, 0:3:0.02].reshape(2, -1).T
    slope = np.column_stack([grid, 0.1 * grid[:, 0]])
    table = np.column_stack([grid[(np.abs(grid - 1.5) < 0.3).all(1)], np.full(29 * 29, 1.0)])
    stray = [[1.5, 1.5, -5]]
    cloud = PointCloud(np.concatenate([slope, table, stray]).astype(np.float32))
    sample = cloud_sample(cloud, load_recipe("fast"))
    level = build_pyramid(sample.coords, torch.zeros(len(sample.coords), dtype=torch.int32), 2)[0]
    position = (sample.position - sample.position.amin(0)) / 0.05
    features = surface_features(level, position)[sample.voxel_of_point].numpy()
    normal = np.array([-0.1, 0, 1]) / np.hypot(0.1, 1)
    products = 2 * np.outer(normal, normal)[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
    assert np.abs(features[: len(slope), 3:9] - products).max() < 0.05
    assert features[len(slope) : -1, -1] == pytest.approx(1.0 / 0.05 / 15 - 1, abs=0.03)


@given(st.integers(0, 1000))
def test_farthest_points_equal_a_plain_search(seed):
    generator = torch.Generator().manual_seed(seed)
    points, weights = torch.rand(60, 3, generator=generator), torch.rand(60, generator=generator)
    chosen = [int(weights.argmax())]
    while len(chosen) < 10:
        gaps = (points[:, None] - points[chosen]).square().sum(2).amin(1)
        chosen.append(int((gaps * weights).argmax()))
    assert farthest_points(points.numpy(), 10, weights.numpy()).tolist() == chosen


def test_rotary_products_depend_only_on_the_offset():
    query, key, angles = torch.randn(1, 16), torch.randn(1, 16), torch.randn(3, 1, 4)

    def product(shift):
        turns = torch.exp(1j * (angles[:2] + shift))
        return rotate(query, turns[0]) @ rotate(key, turns[1]).T

    torch.testing.assert_close(product(0), product(angles[2]))


def test_a_query_with_an_empty_mask_sees_everything_but_padding():
    keys = Ragged([2, 1], torch.device("cpu"))
    logits = keys.pad(torch.tensor([[-9.0, -9.0], [9.0, -9.0], [9.0, -9.0]])).mT
    seen = attention_mask(logits, 0.1, keys).tolist()
    assert seen == [[[False, True], [True, True]], [[True, False], [True, False]]]


def test_a_model_file_gives_back_the_model(model, tmp_path):
    save_model(model, tmp_path / "model.safetensors")
    loaded = load_model(tmp_path / "model.safetensors")
    assert (loaded.settings, loaded.class_names) == (model.settings, model.class_names)
    before, after = (find_instances(each, boxes(0).cloud) for each in (model, loaded))
    assert len(before)
    assert np.array_equal(before.points, after.points)
    assert np.array_equal(before.scores, after.scores)


def test_a_file_that_claims_a_huge_network_is_refused_without_building_it(model, tmp_path):
    huge = [f"network.backbone.{side}=[[4096,32],[4096,32]]" for side in ("down", "up")]
    save_model(replace(model, settings=load_recipe("fast", huge)), tmp_path / "model.safetensors")
    with pytest.raises(EaseError, match="do not fit"):
        load_model(tmp_path / "model.safetensors")


def test_bad_model_files_are_refused(model, tmp_path):
    path = tmp_path / "model.safetensors"
    save_model(model, path)
    whole = path.read_bytes()
    for content, cause in [
        (whole[:-100], "damaged"),
        (whole.replace(b'"ease-model":"2"', b'"ease-model":"9"'), "upgrade"),
        (whole.replace(b"edge_head.0.bias", b"edge_head.7.bias"), "do not fit"),
        (whole.replace(b'[\\"a\\",\\"b\\",', b'[\\"a\\",' + b" " * 6), "do not fit its classes"),
        (whole[:-4] + np.float32("nan").tobytes(), "not finite"),
        (b"", "not an ease model"),
    ]:
        path.write_bytes(content)
        with pytest.raises(EaseError, match=cause):
            load_model(path)
    save_file({"weight": torch.zeros(1)}, path)
    with pytest.raises(EaseError, match="ease import"):
        load_model(path)


@pytest.mark.parametrize(
    "change", [lambda text: "\ufeff" + text, lambda t: t.replace("\n", " \r\n\r\n")]
)
def test_a_recipe_file_reads_the_same_however_it_was_saved(tmp_path, change):
    text = '# Forêt\nbase = "aerial"\n[train]\n  batch = 3\n'
    (tmp_path / "mine.toml").write_bytes(change(text).encode())
    assert load_recipe(str(tmp_path / "mine.toml")) == load_recipe("aerial", ["train.batch=3"])
