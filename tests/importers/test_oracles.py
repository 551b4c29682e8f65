"""After `ease import`, both networks give what the published code gave for the same weights."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ease.core.types import PointCloud
from ease.geometry.voxels import group_cells
from ease.model.decoders.superpoint import superpoint_features
from ease.model.file import load_model
from ease.model.sample import Sample, cloud_sample
from ease.predict.window.run import find_instances
from standins import published
from standins.raw_downloads import room


def shapes(state):
    return {name: tensor.shape for name, tensor in state.items()}


def median_error(ours, theirs):
    return np.median(np.abs(ours.numpy() - theirs))


@torch.inference_mode()
def test_the_authors_network(ease, test_data):
    state = published.oracle_checkpoint(test_data, "ease_release", "ease.pth")
    assert shapes(published.ease_state(9)) == shapes(state)
    ease("import", "ease.pth", "-o", "model.safetensors")
    model = load_model("model.safetensors", "cpu")
    oracle = dict(np.load(test_data / "oracles" / "ease_release.npz"))
    np.testing.assert_allclose(model.text, oracle["text"], atol=1e-3)

    cloud = PointCloud(oracle["xyz"], oracle["rgb"], oracle["normals"])
    sample = cloud_sample(cloud, model.settings, oracle["superpoint"])
    scene = model.network.encode([sample])[0]
    edges = scene.edge_logits[sample.voxel_of_point]
    np.testing.assert_allclose(edges, oracle["edge_logit"], atol=1e-3)
    features, _, _ = superpoint_features(scene)
    np.testing.assert_allclose(features, oracle["superpoint_features"], atol=1e-3)

    layers = model.network.decoder(scene).scene(0).layers
    assert len(layers) == len(oracle["class_logits"])
    for depth, layer in enumerate(layers):
        tolerance = 2e-2 if depth else 1e-3
        assert median_error(layer.class_logits, oracle["class_logits"][depth]) < tolerance
        assert median_error(layer.centres, oracle["centers"][depth]) < tolerance
        assert median_error(layer.quality, oracle["quality"][depth]) < tolerance
    assert median_error(layers[-1].mask_logits, oracle["mask_logits"]) < 2e-2

    # A few queries swap texts under rounding, so most instances must agree, not all.
    found = find_instances(model, cloud, oracle["superpoint"])
    ours = np.zeros((len(found), len(cloud)), np.float32)
    for index, members in enumerate(found):
        ours[index, members] = 1
    theirs = oracle["instance_mask"][:, oracle["superpoint"]].astype(np.float32)
    shared = theirs @ ours.T
    same = shared / (theirs.sum(1)[:, None] + ours.sum(1) - shared) > 0.95
    same &= oracle["instance_class"][:, None] == found.classes
    same &= np.abs(oracle["instance_score"][:, None] - found.scores) < 1e-3
    assert len(found) == 100
    assert same.any(1).sum() >= 90


def import_mask3d(ease):
    ease("import", "mask3d.ckpt", "-o", "model.safetensors", *published.COLOURS)
    return load_model("model.safetensors", "cpu").network


@torch.inference_mode()
def test_mask3d_against_its_oracle(ease, test_data):
    """Up to the first mask: the oracle's are in another voxel order. See test_mask3d_decoder."""
    state = published.oracle_checkpoint(test_data, "mask3d_s3dis", "mask3d.ckpt")
    assert shapes(published.mask3d_state(13, "34C")) == shapes(state)
    network = import_mask3d(ease)
    oracle = dict(np.load(test_data / "oracles" / "mask3d_s3dis.npz"))

    voxels = group_cells(oracle["voxel"])
    row = torch.from_numpy(voxels.of_point).long()
    inputs = (torch.from_numpy(oracle[name][voxels.first_point]) for name in ("xyz", "features"))
    queries = row[oracle["query_voxel"]]
    sample = Sample(torch.from_numpy(voxels.coords), *inputs, row, query_voxels=queries)
    scene = network.encode([sample])[0]
    np.testing.assert_allclose(scene.levels[0][row[::8]], oracle["backbone_features"], atol=1e-3)
    layers = network.decoder(scene).scene(0).layers
    assert median_error(layers[0].class_logits, oracle["class_logits"][0]) < 1e-2


def smooth_scene(network):
    """A room whose features at every level are waves, so that masks are neither full nor empty."""
    xyz = np.concatenate([part.xyz for part in room(0)]).astype(np.float32)
    voxels = group_cells(np.floor(xyz / 0.0213))
    position = torch.from_numpy(xyz[voxels.first_point])
    coords = torch.from_numpy(voxels.coords)
    sample = Sample(coords, position, position, torch.arange(len(coords)))
    scene = network.encode([replace(sample, query_voxels=torch.arange(100) * 40)])[0]
    rng, levels = np.random.RandomState(0), []
    for depth, rows in enumerate(scene.levels):
        cells = (coords >> depth).unique_consecutive(dim=0).numpy() * 2**depth
        levels.append(torch.tensor(np.sin(cells @ rng.normal(0, 0.05, (3, rows.shape[1])))).float())
    return replace(scene, levels=levels)


@torch.inference_mode()
def test_mask3d_decoder(ease):
    """The file holds what Mask3D's own decoder gave for this input, with voxels in row order."""
    published.save_lightning("mask3d.ckpt", published.mask3d_state(13, "34C", spread=0.1))
    network = import_mask3d(ease)
    theirs = np.load(Path(__file__).with_name("mask3d_decoder.npz"))
    layers = network.decoder(smooth_scene(network)).scene(0).layers
    for layer, class_logits in zip(layers, theirs["class_logits"], strict=True):
        assert median_error(layer.class_logits[::10], class_logits) < 1e-4
    assert median_error(layers[-1].mask_logits[::10, ::50], theirs["mask_logits"]) < 1e-3
