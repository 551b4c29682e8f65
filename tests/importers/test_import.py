"""`ease import` on checkpoints in the published layouts, and what its models can then do."""

import json
import pickle
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import torch

from ease.core.types import PointCloud
from ease.datasets.store import Dataset
from ease.importers.torch_file import TorchFile
from ease.io import open_cloud, write_cloud
from ease.model.file import load_model, read_model
from ease.model.sample import cloud_sample
from standins import raw_downloads
from standins.overfit import NARROW
from standins.published import COLOURS, ease_state, mask3d_state, save_lightning
from tests.evaluation.report.puppets import Thing, write_dataset

MODEL = "model.safetensors"


def small_cloud(seed=0):
    rows = np.concatenate([part.rows() for part in raw_downloads.room(seed, step=0.1)])
    return PointCloud(rows[:, :3].astype(np.float32), rows[:, 3:].astype(np.uint8))


def prepare_own(ease):
    for seed, split in enumerate(["train", "val"]):
        cloud = small_cloud(seed)
        write_cloud(Path("own", split, "room.ply"), cloud, {"thing": np.int32(cloud.rgb[:, 0])})
    ease("prepare", "own", "--source", "own", "--instance-field", "thing", "--workers", 1)


def use_everywhere(ease, *changes):
    """Predict, score and fine-tune for a step. Returns the fine-tuned model."""
    prepare_own(ease)
    ease("predict", "own/val/room.ply", "-o", "out.ply", "--model", MODEL)
    assert "instance" in open_cloud(Path("out.ply")).field_names
    assert "AP" in ease("eval", "--dataset", "own", "--model", MODEL).stdout
    quick = "--max-steps", 1, "--set", "train.batch=1", "--set", "train.validations=0"
    assert "skipped" not in ease("train", "--dataset", "own", "--init", MODEL, *quick, *changes)[1]
    before, after = load_model(MODEL, "cpu"), load_model(f"runs/own/{MODEL}", "cpu")
    old, new = (next(model.network.backbone.parameters()) for model in (before, after))
    assert 0 < (old - new).abs().max() < 1e-3
    assert after.settings.input.features == before.settings.input.features
    assert after.settings.input.colour_mean == before.settings.input.colour_mean
    return after


def refusal(ease, *options, checkpoint="file.ckpt"):
    outcome = ease("import", checkpoint, "-o", MODEL, *options, ok=False)
    assert len(outcome.stderr.splitlines()) == 1
    assert not Path(MODEL).exists()
    return outcome.stderr


def test_the_authors_checkpoint_with_normals_is_used_everywhere(ease):
    torch.save({"model": ease_state(9), "meta": {"epoch": 512}}, "ease.pth")
    assert "CC BY-NC-SA" in ease("import", "ease.pth", "-o", MODEL).stderr
    settings = load_model(MODEL, "cpu").settings
    assert settings.network.prior == "released"
    cloud = small_cloud()
    normals = np.tile(np.float32([0.6, 0, 0.8]), (len(cloud), 1))
    features = cloud_sample(PointCloud(cloud.xyz, cloud.rgb, normals), settings).features
    assert np.allclose(features[:, 6:], normals[0])

    assert use_everywhere(ease).settings.network.prior == "linear"
    assert "prior" in json.loads(Path("runs/own/metrics.jsonl").read_text())


def test_the_authors_checkpoint_without_normals(ease):
    torch.save({"model": ease_state(6)}, "file.ckpt")
    assert "only -o" in refusal(ease, "--voxel-size", 0.05)
    assert "reading colour, position." in ease("import", "file.ckpt", "-o", MODEL).stdout


@pytest.mark.parametrize("spconv", [1, 2])
def test_a_backbone_alone_starts_a_run(ease, spconv):
    state = ease_state(6)
    torch.save({"model": state}, "whole.pth")
    ease("import", "whole.pth", "-o", "whole.safetensors")
    sstnet = {"linear.0.weight": torch.ones(32, 32), "score_unet.blocks.0": torch.ones(3)}
    for name, value in state.items():
        if spconv == 1 and value.dim() == 5:  # [x, y, z, in, out]; one cell keeps its memory
            moved = value.permute(1, 2, 3, 4, 0)
            value = value.reshape(moved.shape) if "i_branch" in name else moved
        if name.startswith(("input_conv.", "unet.", "output_layer.")):
            sstnet[name] = value
    torch.save({"model": sstnet}, "sstnet.pth")
    assert "a backbone" in ease("import", "sstnet.pth", "-o", MODEL).stdout
    whole = load_model("whole.safetensors", "cpu").network.backbone
    torch.testing.assert_close(read_model(MODEL).network.backbone.state_dict(), whole.state_dict())
    if spconv == 1:
        return

    prepare_own(ease)
    assert "only a backbone" in ease("eval", "--dataset", "own", "--model", MODEL, ok=False).stderr
    narrow = [line for line in NARROW["scannet"] if "decoder" in line]
    quick = [f"--set={line}" for line in (*narrow, "train.batch=1", "train.validations=0")]
    ease(
        "train", "--dataset", "own", "--recipe", "scannet", "--init", MODEL, "--max-steps=1", *quick
    )
    trained = load_model(f"runs/own/{MODEL}", "cpu")
    assert trained.settings.network.prior == "residual"
    assert 0 < (trained.network.backbone.stem.weight - whole.stem.weight).abs().max() < 1e-3


def test_mask3d_for_the_test_server_is_not_scored_on_what_it_saw(ease):
    config = {"data": {"train_mode": "train_validation"}}
    save_lightning("03.ckpt", mask3d_state(14, "18B"), config)
    with ZipFile("stpls3d_benchmark.zip", "w") as archive:
        archive.write("03.ckpt", "stpls3d_benchmark/stpls3d_benchmark_03.ckpt")
    message = refusal(ease, checkpoint="stpls3d_benchmark.zip")
    assert "unpack it" in message
    assert "validation scenes" in message
    assert "data.train_mode" in ease("import", "03.ckpt", "-o", MODEL, *COLOURS).stderr
    write_dataset(("building",), {"block": [Thing(0, 0)]}, name="stpls3d")
    refused = ease("eval", "--dataset", "stpls3d", "--model", MODEL, ok=False)
    assert "trained on the validation scenes" in refused.stderr


def test_mask3d_is_used_everywhere_and_can_gain_the_prior_and_the_edge_head(ease):
    save_lightning("file.ckpt", mask3d_state(14, "18B"))
    assert "MIT" in ease("import", "file.ckpt", "-o", MODEL, *COLOURS).stderr
    model = load_model(MODEL, "cpu")
    assert model.class_names[0] == "building"
    assert (model.settings.input.voxel_size, model.settings.network.decoder.queries) == (0.333, 160)
    point = PointCloud(np.zeros((1, 3), np.float32), np.uint8([[255, 0, 51]]))
    assert np.allclose(cloud_sample(point, model.settings).features, [2.5, -1.6, -1 / 3])

    use_everywhere(ease, "--set", "network.prior=residual", "--set", "network.edge_head=true")
    assert {"prior", "edge"} <= set(json.loads(Path("runs/own/metrics.jsonl").read_text()))


def test_mask3d_takes_what_the_file_records_and_colours_from_prepared_data(ease):
    state = mask3d_state(13, "18B")
    config = {"general": {"area": 2}, "data": {"voxel_size": 0.04}, "model": {"num_queries": 70}}
    save_lightning("file.ckpt", state, config)
    assert "ease prepare s3dis" in refusal(ease)
    assert "both" in refusal(ease, *COLOURS[:4])
    assert "255" in refusal(ease, "--colour-mean", 120, 110, 100, *COLOURS[4:])

    release = raw_downloads.write_s3dis(Path("data/raw/s3dis"), areas=(1, 2))
    (release / "Area_2/office_1/Annotations/wall_6.txt").unlink()
    ease("prepare", "s3dis", "--workers", 1)
    assert "area 2" in refusal(ease, "--fold", 1)
    save_lightning("bare.ckpt", state)
    assert "--voxel-size" in refusal(ease, checkpoint="bare.ckpt")
    assert "--fold" in refusal(ease, "--voxel-size", 0.02, checkpoint="bare.ckpt")

    ease("import", "file.ckpt", "-o", MODEL)
    on_area_1 = ease("eval", "--dataset", "s3dis", "--fold", 1, "--model", MODEL, ok=False)
    assert "trained on area 1" in on_area_1.stderr
    settings = load_model(MODEL, "cpu").settings
    assert (settings.input.voxel_size, settings.network.decoder.queries) == (0.04, 70)
    dataset = Dataset.open(Path("data"), "s3dis")
    colours = dataset.load(dataset.scenes("val", 1)[0]).cloud.rgb / 255
    assert np.allclose(settings.input.colour_mean, colours.mean(0))
    assert np.allclose(settings.input.colour_deviation, colours.std(0))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("model.decoder_norm.bias", None, "nothing for"),
        ("model.level_embed.weight", torch.ones(4, 128), "unknown model.level_embed"),
        ("model.backbone.conv0p1s1.kernel", torch.ones(125, 6, 32), "[125, 6, 32]"),
        ("model.backbone.bn0.bn.bias", torch.full([32], torch.nan), "not finite"),
        ("model.class_embed_head.weight", torch.ones(19, 128), "18 classes"),
    ],
)
def test_loading_is_strict(ease, name, value, cause):
    state = mask3d_state(14, "18B") | {name: value}
    save_lightning("file.ckpt", {key: each for key, each in state.items() if each is not None})
    assert cause in refusal(ease, *COLOURS)


def test_other_files_are_refused(ease):
    assert "no checkpoint" in refusal(ease)
    save_lightning("file.ckpt", mask3d_state(14, "18B"), {"model": {"num_decoders": 1}})
    assert "num_decoders=1" in refusal(ease, *COLOURS)
    whole = Path("file.ckpt").read_bytes()
    ease("import", "file.ckpt", "-o", "./file.ckpt", *COLOURS, ok=False)
    assert Path("file.ckpt").read_bytes() == whole
    for content in (b"", b"<html>Quota exceeded</html>", whole[:-1000], pickle.dumps({})):
        Path("file.ckpt").write_bytes(content)
        assert "damaged" in refusal(ease)
    for content in ([1, 2], {"model": 3}, torch.nn.Linear(2, 2).state_dict()):
        torch.save(content, "file.ckpt")
        assert "neither" in refusal(ease)


def test_tensors_are_read_as_torch_reads_them_and_nothing_pickled_runs(tmp_path):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    numbers = torch.arange(24.0).view(2, 3, 4)
    tensors = {"view": numbers.permute(2, 0, 1)[1:], "half": numbers.half(), "one": torch.tensor(7)}
    torch.save({"tensors": tensors, "other": [Writes(), np.float64(1), {1, 2}]}, tmp_path / "f.pt")
    file = TorchFile(tmp_path / "f.pt")
    torch.testing.assert_close(file.tensors(file.content["tensors"]), tensors)
    assert not (tmp_path / "ran").exists()


def test_a_storage_that_tensors_share_is_read_once(tmp_path):
    numbers = torch.arange(10.0)
    torch.save({"first": numbers[:5], "second": numbers[5:]}, tmp_path / "f.pt")
    file = TorchFile(tmp_path / "f.pt")
    first, second = file.tensors(file.content).values()
    assert second.data_ptr() - first.data_ptr() == 5 * 4
