"""Raw download, training step, score and submission, for each benchmark, with narrow networks."""

import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import torch

from ease.datasets.benchmarks.catalogue import BENCHMARKS
from ease.datasets.store import Dataset
from ease.model.file import load_model, save_model
from ease.predict.window.run import find_instances
from standins import raw_downloads
from standins.overfit import NARROW, QUICK, overfit

DOWNLOADS = {
    "scannet": raw_downloads.write_scannet,
    "scannet200": raw_downloads.write_scannet,
    "s3dis": lambda folder: raw_downloads.write_s3dis(folder, areas=(1, 5)),
    "stpls3d": lambda folder: raw_downloads.write_stpls3d(folder, scenes=(1, 5, 26)),
}


@torch.no_grad()
def make_it_find_something(model_file, scene):
    """After one step a network may give no mask or no positive score, so draw new heads."""
    model = load_model(model_file, "cpu")
    for seed in range(20):
        torch.manual_seed(seed)
        for name, parameter in model.network.decoder.named_parameters():
            if name.startswith(("mask_features.", "quality_head.")):
                parameter.normal_()
        if len(found := find_instances(model, scene.cloud, scene.superpoint)):
            save_model(model, model_file)
            return found
    raise AssertionError("no heads gave an instance")


@pytest.mark.parametrize("name", DOWNLOADS)
def test_from_download_to_submission(ease, name):
    DOWNLOADS[name](Path("data/raw", name))
    ease("prepare", name, "--workers", 1)
    chosen = ["--dataset", name, *(["--fold", 5] if name == "s3dis" else [])]
    narrow = NARROW["scannet" if name.startswith("scannet") else "s3dis"]
    changes = [word for line in [*narrow, "train.batch=2"] for word in ("--set", line)]
    assert "skipped" not in ease("train", *chosen, "--max-steps", 1, *changes).stdout
    (run,) = Path("runs").iterdir()
    losses = json.loads((run / "metrics.jsonl").read_text())
    assert all(losses[term] > 0 for term in ("classes", "bce", "dice", "prior", "edge"))
    assert "AP50" in ease("eval", *chosen).stdout

    model_file = run / "model.safetensors"
    submit = "export", "--dataset", name, "--model", model_file, "-o"
    assert ".zip" in ease(*submit, "out.csv", ok=False).stderr
    if name == "s3dis":
        assert "no test scenes" in ease(*submit, "out.zip", ok=False).stderr
        return
    dataset, benchmark = Dataset.open(Path("data"), name), BENCHMARKS[name]
    (entry,) = dataset.scenes("test")
    found = make_it_find_something(model_file, dataset.load(entry))
    ease(*submit, "out.zip")
    with ZipFile("out.zip") as archive:
        lines = archive.read(f"{entry.name}{benchmark.submission_suffix}.txt").splitlines()
        for line, members, label in zip(lines, found, found.classes, strict=True):
            mask, class_id, _ = line.decode().split(" ")
            assert int(class_id) == benchmark.submission_ids[label]
            flags = np.array(archive.read(mask).split())
            assert len(flags) == entry.points
            assert np.array_equal(np.flatnonzero(flags == b"1"), members)


def test_a_model_with_other_classes_is_scored_on_s3dis(ease):
    DOWNLOADS["s3dis"](Path("data/raw/s3dis"))
    ease("prepare", "s3dis", "--workers", 1)
    low = "--set", "inference.min_score=0"  # so that some point goes to a class that S3DIS lacks
    assert "mPrec" in ease("eval", "--dataset", "s3dis", "--fold", 5, "--model", "indoor", *low)[1]


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["in.ply", "--dataset", "scannet"],
        ["in.ply", "--model", "m"],
        ["--dataset", "scannet", "--min-score", 0.5],
    ],
)
def test_export_takes_a_file_or_a_dataset(ease, words):
    assert "--model" in ease("export", *words, "-o", "out.zip", ok=False).stderr


@pytest.mark.parametrize("name", NARROW)
def test_a_narrow_network_learns_two_rooms(tmp_path, name):
    assert overfit(name, [*NARROW[name], *QUICK], tmp_path).mean.ap50 > 90
