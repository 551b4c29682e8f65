"""What `ease eval` refuses, and what it says about scenes that it cuts up."""

from pathlib import Path

import numpy as np
import pytest

from ease.core.types import PointCloud
from ease.evaluation import scoring as evaluate
from ease.model.file import load_model
from ease.predict.window import run as inference
from ease.predict.window.run import find_edges, find_instances, segment
from standins.raw_downloads import patch
from tests.evaluation.report.puppets import Thing, write_dataset, write_model

EVAL = ("eval", "--dataset", "slabs", "--model", "a.safetensors")


@pytest.mark.parametrize(
    "path",
    ["a.safetensors", "data/slabs/receipts/one.json", "data/other/dataset.json", "folder.json"],
)
def test_a_bad_json_path_is_refused_before_scoring(ease, monkeypatch, path):
    write_dataset(("a",), {"one": [Thing(0, 0)]})
    write_model("a.safetensors", ("a",))
    Path("folder.json").mkdir()
    monkeypatch.delattr(evaluate, "evaluate")
    assert "Cannot write the scores" in ease(*EVAL, "--json", path, ok=False).stderr


@pytest.mark.parametrize(("tile_voxels", "tiled"), [(100_000, False), (1000, True)])
def test_a_tiled_scene_is_named(ease, puppet, tile_voxels, tiled):
    write_dataset(("a",), {"one": [Thing(0, 0)] * 12})
    write_model("a.safetensors", ("a",), f"inference.tile_voxels={tile_voxels}")
    assert ("one has over 2,000 voxels, so it is tiled" in ease(*EVAL).stderr) == tiled


def test_scores_and_edges_see_the_storeys_that_predict_sees(tmp_path, monkeypatch):
    x, y, z = np.eye(3)
    room = [patch(0 * x, 3 * x, 3 * y, 0.07), patch(0 * x, 3 * x, 2.5 * z, 0.07)]
    room = np.concatenate([part.reshape(-1, 3) for part in room])
    cloud = PointCloud(np.concatenate([room, room + 3 * z], dtype=np.float32))
    write_model(tmp_path / "model", ("a",), "inference.storey_height=2.1")
    model, sizes, cloud_sample = load_model(tmp_path / "model", "cpu"), [], inference.cloud_sample

    def counted(part, *others, **options):
        sizes.append(len(part))
        return cloud_sample(part, *others, **options)

    monkeypatch.setattr(inference, "cloud_sample", counted)
    segment(model, cloud)
    found, edge = find_instances(model, cloud), find_edges(model, cloud).edge
    assert sizes == [len(room)] * 6
    assert {tuple(np.unique(rows // len(room))) for rows in found} == {(0,), (1,)}
    assert (np.diff(found.scores) <= 0).all()
    lower = find_edges(model, cloud.take(np.arange(len(room)))).edge
    assert np.allclose(edge[: len(room)], lower, atol=0.02)


def test_unnamed_objects_match_every_class(ease, puppet):
    write_dataset(("object",), {"one": [Thing(0, 0), Thing(0, 1)]})
    write_model("a.safetensors", ("a", "b"))
    assert "object 100.0 100.0 100.0" in " ".join(ease(*EVAL).stdout.split())
