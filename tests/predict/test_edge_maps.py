from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image

from ease.core.types import PointCloud, Segmentation
from ease.io import open_cloud, read_cloud, write_cloud
from ease.model.file import Model, load_model, save_model
from ease.predict.edge_maps import predicted
from ease.predict.window.run import find_edges
from ease.settings import Settings
from tests.geometry.test_edges import brute_force, cloud


def edge_field(path):
    return open_cloud(path).read_fields("edge")["edge"]


@pytest.fixture
def labelled(ease):
    xyz, instance, label = cloud("cube", 700, np.random.default_rng(0))
    write_cloud(Path("in.ply"), PointCloud(xyz), {"id": instance, "kind": label})
    return xyz, instance, label


def test_pseudo_edges_of_a_file(ease, labelled):
    ease("edges", "in.ply", "-o", "a.ply", "--instance-field", "id", "--class-field", "kind")
    assert np.array_equal(edge_field("a.ply"), brute_force(*labelled, 20, 5))
    ease("edges", "a.ply", "-o", "b.laz", "--instance-field", "id", "--k", 8, "--tau", 1)
    xyz, instance, label = labelled
    assert np.array_equal(edge_field("b.laz"), brute_force(xyz, instance, 0 * label, 8, 1))


def test_the_grid_picture(ease, labelled):
    ease("edges", "in.ply", "-o", "grid.png", "--instance-field", "id")
    pixels = np.asarray(Image.open("grid.png")).astype(int)
    red = pixels[..., 0] - pixels[..., 1] > 80
    by_tau = [third.sum() for third in np.array_split(red, 3, axis=1)]
    assert by_tau[0] > by_tau[1] > by_tau[2] > 0


def test_predicted_edges(ease, labelled):
    save_model(Model.create(Settings(), ("a",), torch.randn(2, 512)), Path("model.safetensors"))
    ease("edges", "in.ply", "-o", "out.ply", "--model", "model.safetensors", "--up", "z")
    expected = find_edges(load_model("model.safetensors"), read_cloud("in.ply", "z")).edge
    assert np.allclose(edge_field("out.ply"), expected)


def test_tiles_give_every_point_its_own_value(monkeypatch):
    settings = Settings()
    settings = replace(settings, inference=replace(settings.inference, tile_voxels=8000))
    xyz = np.random.default_rng(0).random((30_000, 3), np.float32) * np.float32([300, 200, 2])
    xyz *= settings.input.voxel_size
    xyz[7] = np.nan
    sizes = []

    def own_x(_, part):
        sizes.append(len(part))
        return Segmentation.empty(len(part), ()).with_values(
            {"edge": (part.xyz + part.origin)[:, 0]}
        )

    monkeypatch.setattr(predicted, "find_edges", own_x)
    model = Model.create(settings, ("a",), torch.randn(2, 512))
    edge = predicted.tiled_edge_probability(model, PointCloud(xyz))
    assert np.allclose(edge, np.nan_to_num(xyz[:, 0]), atol=settings.input.voxel_size)
    assert max(sizes) < 10_000


@pytest.mark.parametrize(
    "words", ["in.ply -o out.ply", "in.ply -o out.txt --instance-field id", "--dataset absent", ""]
)
def test_mistakes_get_one_line(ease, labelled, words):
    assert len(ease("edges", *words.split(), ok=False).stderr.splitlines()) == 1


@pytest.mark.parametrize("how", [("--instance-field", "id"), ("--model", "indoor")])
def test_export_reads_a_copy_as_edges_did(ease, how):
    xyz, instance, _ = cloud("cube", 700, np.random.default_rng(0))
    write_cloud(Path("mm.ply"), PointCloud(xyz / np.ptp(xyz) * 2000), {"id": instance})
    ease("edges", "mm.ply", "-o", "unsaid.ply", "--instance-field", "id")
    assert "`ease edges`" in ease("export", "unsaid.ply", "-o", "a.png", ok=False).stderr
    ease("edges", "mm.ply", "-o", "a.ply", *how, "--units", "mm", "--up", "x")
    ease("export", "a.ply", "-o", "a.png")
    ease("edges", "a.ply", "-o", "b.ply", "--instance-field", "id")
    for stamp in (open_cloud(name).stamp for name in ("a.ply", "b.ply")):
        assert (stamp.up, stamp.units) == ("x", "mm")
