import csv
import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ease as library
from ease.core.types import PointCloud
from ease.datasets.store import Dataset
from ease.io import open_cloud
from ease.model.file import ModelHeader, load_model
from ease.predict.window.run import find_edges
from ease.recipes import load_recipe
from ease.training import loop, trainer
from ease.training.loader import Batches
from ease.training.mixture import Mixture
from tests.training.boxes import CLASSES, prepare, train_words, write_scan

MAP_ORIGIN = (650_000, 6_860_000, 120)


def records(run):
    return [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]


def same_weights(first, second):
    one, other = (load_file(Path(run, "last.safetensors")) for run in (first, second))
    return all(torch.equal(one[name], other[name]) for name in one)


@pytest.mark.parametrize(("suffix", "origin"), [(".ply", (0, 0, 0)), (".laz", MAP_ORIGIN)])
def test_a_tiny_model_learns_through_the_real_commands(ease, tmp_path, suffix, origin):
    prepare(ease, tmp_path, suffix=suffix, origin=origin)
    ease(*train_words(steps=1), "--out", "untrained")
    ease(*train_words(steps=200))
    ease("eval", "--dataset", "boxes", "--model", "untrained/model.safetensors", "--json", "0.json")
    table = ease("eval", "--dataset", "boxes", "--json", "1.json").stdout
    before, after = (json.loads(Path(f"{n}.json").read_text()) for n in (0, 1))
    assert before["mean"]["ap50"] < 30
    assert after["mean"]["ap50"] > 85
    assert f"{after['mean']['ap']:.1f}" in table
    assert after["mean"]["ap"] == pytest.approx(
        max(r.get("val/ap", 0) for r in records("runs/boxes"))
    )
    assert "loss" in EventAccumulator("runs/boxes/tensorboard").Reload().Tags()["scalars"]

    scan, model = tmp_path / "boxes" / "val" / f"scan7{suffix}", "runs/boxes/model.safetensors"
    ease("predict", scan, "-o", f"out{suffix}", "--table", "--model", model)
    found = open_cloud(Path(f"out{suffix}")).read_fields("instance", "class", "object", "label")
    assert np.mean(found["class"] == found["label"]) > 0.85
    with Path("out.csv").open() as file:
        assert {row["class"] for row in csv.DictReader(file)} == set(CLASSES)
    result = library.Segmenter.load(model).predict(library.read_cloud(scan))
    assert np.array_equal(result.instance, found["instance"])

    ease("edges", scan, "-o", f"true{suffix}", "--instance-field", "object")
    ease("edges", scan, "-o", f"learned{suffix}", "--model", model)
    true, learned = (
        open_cloud(Path(name + suffix)).read_fields("edge")["edge"] for name in ("true", "learned")
    )
    assert learned[true > 0].mean() > 2 * learned[true == 0].mean()


KILLED_WHILE_SAVING = """
import os, pathlib, signal, sys
from ease.training import checkpoint
from ease_cli.main import main

checkpoint.save_interval = lambda *_: 0
write, saves = pathlib.Path.write_bytes, []

def write_half_and_die(path, content):
    if b"ease-checkpoint" in content[:4000]:
        saves.append(path)
        if len(saves) == 5:
            write(path, content[: len(content) // 2])
            os.kill(os.getpid(), signal.SIGKILL)
    return write(path, content)

pathlib.Path.write_bytes = write_half_and_die
main()
"""


def test_resuming_after_a_kill_in_mid_save_equals_an_unbroken_run(ease, tmp_path):
    prepare(ease, tmp_path)
    words = [*train_words(steps=8), "--set", "train.accumulate=2"]
    ease(*words, "--out", "unbroken")
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, *words], check=False)
    assert killed.returncode == -9
    assert "after step 3" in ease(*words, "--resume").stderr
    assert same_weights("unbroken", "runs/boxes")
    assert [r["step"] for r in records("runs/boxes")] == [r["step"] for r in records("unbroken")]
    assert not list(Path("runs/boxes").glob(".partial*"))


def test_a_run_is_never_overwritten_or_resumed_with_other_settings(ease, tmp_path):
    prepare(ease, tmp_path)
    ease(*train_words(steps=2))
    saved = Path("runs/boxes/model.safetensors").read_bytes()
    assert "--resume" in ease(*train_words(steps=2), ok=False).stderr
    changed = ease(*train_words(steps=2), "--resume", "--set", "loss.edge=2", ok=False)
    assert "other settings" in changed.stderr
    prepare(ease, tmp_path, "other")
    elsewhere = ease(*train_words("other"), "--resume", "--out", "runs/boxes", ok=False)
    assert "another dataset" in elsewhere.stderr
    assert Path("runs/boxes/model.safetensors").read_bytes() == saved
    Path("runs/boxes/model.safetensors").unlink()
    assert "--resume" in ease(*train_words(steps=2), ok=False).stderr
    Path("settings.json").write_text("mine")
    assert "would replace" in ease(*train_words(), "--out", ".", ok=False).stderr
    assert "Trained 4 steps" in ease(*train_words(steps=4), "--resume").stdout


def test_ctrl_c_says_how_to_continue(ease, tmp_path, monkeypatch):
    prepare(ease, tmp_path)
    monkeypatch.setattr(trainer.Trainer, "step", Mock(side_effect=KeyboardInterrupt))
    stopped = ease(*train_words(), ok=False)
    assert stopped.status == 130
    assert "--resume" in stopped.stderr


def test_the_schedule_is_fitted_to_a_time_limit(ease, tmp_path, monkeypatch):
    prepare(ease, tmp_path)
    ticks = iter(range(10_000))
    monkeypatch.setattr(loop, "monotonic", lambda: next(ticks))
    monkeypatch.setattr(loop, "_LOG_STEPS", 1)
    ease(*train_words()[:-2], "--max-minutes", 0.5)
    rates = [record["learning_rate"] for record in records("runs/boxes")]
    assert max(rates) == 0.01
    assert rates[-1] < 0.001
    assert 25 < records("runs/boxes")[-1]["seconds"] <= 30


def test_slow_validation_leaves_most_of_the_time_to_training(ease, tmp_path, monkeypatch):
    prepare(ease, tmp_path)
    clock, step, score = [0], trainer.Trainer.step, loop.score_scenes

    def taking(seconds, work):
        def timed(*arguments):
            clock[0] += seconds
            return work(*arguments)

        return timed

    monkeypatch.setattr(loop, "monotonic", lambda: clock[0])
    monkeypatch.setattr(trainer.Trainer, "step", taking(15, step))
    monkeypatch.setattr(loop, "score_scenes", taking(120, score))
    ease(*train_words()[:-2], "--max-minutes", 10, "--set", "train.validations=5")
    assert records("runs/boxes")[-1]["step"] == 24
    assert clock[0] == 600


def test_a_model_trained_without_colour_ignores_it(ease, tmp_path):
    prepare(ease, tmp_path, colour=False)
    ease(*train_words(steps=3))
    write_scan(tmp_path / "coloured.ply", 7)
    cloud, model = library.read_cloud("coloured.ply"), load_model("runs/boxes/model.safetensors")
    with_colour, without = (find_edges(model, c).edge for c in (cloud, PointCloud(cloud.xyz)))
    assert np.array_equal(with_colour, without)


def test_a_dense_scan_has_as_many_edges_as_a_thin_one(ease, tmp_path):
    shares = []
    for name, step in ("thin", 0.045), ("dense", 0.01):
        prepare(ease, tmp_path, name, step=step)
        dataset = Dataset.open(Path("data"), name)
        settings = load_recipe("indoor", ["input.voxel_size=0.1", "augment.thin_to=1"])
        batch = Batches(
            Mixture.of(dataset), None, ModelHeader(class_names=CLASSES, settings=settings)
        )[0]
        shares.append(np.mean([sample.targets.voxel_edge.mean() for sample in batch]))
    assert shares[1] > 0.7 * shares[0]


def test_scenes_without_instances_and_bad_steps_do_not_end_a_run(ease, tmp_path, monkeypatch):
    prepare(ease, tmp_path, empty=5)
    losses, calls = trainer.loss_terms, []

    def sometimes_not_finite(*arguments):
        calls.append(None)
        terms = losses(*arguments)
        return terms | {"edge": terms["edge"] * (torch.nan if len(calls) in (2, 3) else 1)}

    monkeypatch.setattr(trainer, "loss_terms", sometimes_not_finite)
    assert "2 skipped" in ease(*train_words(steps=8)).stdout
    assert all(
        value.isfinite().all() for value in load_file("runs/boxes/last.safetensors").values()
    )


def test_fine_tuning_keeps_what_the_two_class_lists_share(ease, tmp_path):
    prepare(ease, tmp_path)
    ease(*train_words(steps=2))
    prepare(ease, tmp_path, "other", classes=("crate", "chair", "ball", "table"))
    frozen = ["--set", "train.learning_rate=1e-12", "--max-steps", 1]
    ease("train", "--dataset", "other", "--init", "runs/boxes/model.safetensors", *frozen)
    old, new = (load_model(f"runs/{name}/model.safetensors") for name in ("boxes", "other"))
    assert new.class_names[:3] == ("crate", "chair", "ball")
    assert new.settings.input == old.settings.input
    old_head, new_head = (model.network.decoder.class_head[-1].weight for model in (old, new))
    torch.testing.assert_close(new_head[[1, -1]], old_head[[0, -1]])
    torch.testing.assert_close(*(model.network.backbone.stem.conv.weight for model in (old, new)))


@pytest.mark.parametrize(
    ("setting", "missing"), [("network.prior=off", "prior"), ("network.edge_head=false", "edge")]
)
def test_the_prior_and_the_edge_head_switch_off(ease, tmp_path, setting, missing):
    prepare(ease, tmp_path)
    ease(*train_words(steps=2), "--set", setting)
    assert {"prior", "edge"} - set(records("runs/boxes")[-1]) == {missing}
    assert not any(missing in name for name in load_file("runs/boxes/model.safetensors"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--set", "train.lr=1"], "unknown field `lr`"),
        (["--set", "train.batch=0"], "train.batch"),
        (["--set", "train.batch"], "KEY=VALUE"),
        (["--recipe", "nothing"], "No recipe"),
        (["--init", "tiny.toml"], "not an ease model"),
        (["--device", "cuda:99"], "not available"),
        (["--fold", "2"], "no folds"),
        (["--max-minutes", "0"], "above zero"),
    ],
)
def test_a_mistake_gets_one_line(ease, tmp_path, words, cause):
    prepare(ease, tmp_path)
    message = ease("train", "--dataset", "boxes", *words, ok=False).stderr
    assert cause in message
    assert len(message.splitlines()) == 1
    assert not Path("runs").exists()
