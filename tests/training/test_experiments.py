"""What a run knows about its data, and which model it hands back."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from ease.datasets.store import Dataset
from ease.io import write_cloud
from ease.model.file import load_model
from ease.simulate import aerial
from ease.training import loader
from tests.evaluation.report.puppets import Thing, write_dataset
from tests.training.boxes import CLASSES, TINY, prepare, train_words, write_scan
from tests.training.test_training import records, same_weights

MODEL, LAST = "runs/boxes/model.safetensors", "runs/boxes/last.safetensors"
FROZEN = "--set", "train.learning_rate=1e-12", "--max-steps", 1


@pytest.fixture
def boxes(ease, tmp_path):
    prepare(ease, tmp_path, step=0.07)


@pytest.fixture
def drawn(monkeypatch):
    """The dataset and name of each scene that training reads."""
    read, found = loader._Samples._read, []

    def watched(samples, scene, rng):
        found.append((samples.dataset.info.name, scene.name))
        return read(samples, scene, rng)

    monkeypatch.setattr(loader._Samples, "_read", watched)
    return found


def same_file(first, second):
    one, other = load_file(first), load_file(second)
    return all(torch.equal(one[name], other[name]) for name in one)


def test_a_run_has_its_own_edge_rule(ease, boxes):
    words = train_words(steps=2)
    ease(*words, "--out", "usual")
    ease(*words, "--out", "set", "--set", "edges.k=30", "--set", "edges.tau=2")
    assert not same_weights("usual", "set")
    assert "below `k`" in ease(*words, "--set", "edges.k=5", ok=False).stderr
    ease(*words)
    ease(*train_words(steps=3), "--out", "usual", "--resume")

    ease("edges", "--dataset", "boxes", "--k", 30, "--tau", 2, "--workers", 1)
    ease(*words, "--out", "stored")
    assert same_weights("stored", "set")
    assert json.loads(Path("stored/settings.json").read_text())["edges"] == {"k": 30, "tau": 2}
    assert "k = 20 and tau = 5" in ease(*train_words(steps=3), "--resume").stderr
    assert same_weights("usual", "runs/boxes")
    assert "other settings" in ease(*words, "--resume", "--set", "edges.k=30", ok=False).stderr


def test_a_fold_does_not_choose_the_model_and_is_the_only_one_scored(ease):
    things = [Thing(0, 0)] * 2
    write_dataset(("chair",), {"one": things, "five": things}, folds=[1, 5], name="boxes")
    Path("tiny.toml").write_text(TINY)
    assert "best" not in ease(*train_words(steps=2), "--fold", 5, "--out", "runs/boxes").stderr
    assert same_file(MODEL, LAST)
    score = "eval", "--dataset", "boxes", "--model", MODEL, "--fold"
    assert "AP50" in ease(*score, 5).stdout
    assert "was trained on area 1" in ease(*score, 1, ok=False).stderr

    other_fold = *train_words(steps=1), "--fold", 1, "--init", MODEL
    assert "holds out" in ease(*other_fold, ok=False).stderr
    ease(*other_fold, "--set", "train.validations=0")
    assert "was trained on area 1" in ease("eval", "--dataset", "boxes", "--fold", 1, ok=False)[2]


def test_training_on_the_validation_scenes_too(ease, boxes, drawn):
    ease(*train_words(steps=4), "--set", "train.with_val=true", "--set", "augment.paste=0")
    scenes = Dataset.open(Path("data"), "boxes").info.scenes
    assert sorted(name for _, name in drawn) == sorted(scene.name for scene in scenes)
    assert not any("val/ap" in record for record in records("runs/boxes"))
    assert "trained on the validation" in ease("eval", "--dataset", "boxes", ok=False).stderr


def test_a_backbone_is_taken_alone(ease, boxes):
    ease(*train_words(steps=2), "--out", "first", "--set", "train.seed=1")
    wider = "--set", "network.decoder.width=64", "--init", "first/last.safetensors"
    assert "another shape" in ease(*train_words(), *wider, ok=False).stderr
    assert "starting model" not in ease(*train_words(), *wider, "--backbone-only", *FROZEN).stderr
    old, new = (load_model(path, "cpu").network for path in ("first/last.safetensors", LAST))
    torch.testing.assert_close(*(dict(each.backbone.named_parameters()) for each in (old, new)))
    assert not torch.allclose(old.edge_head[0].weight, new.edge_head[0].weight, atol=0.01)


def test_mixing_keeps_a_class_that_the_first_dataset_lacks(ease, tmp_path, boxes, drawn):
    for seed, split in enumerate(["train", "val"]):
        write_scan(
            tmp_path / "own" / split / "scan.ply", seed, ("ball", "table", "chair"), step=0.07
        )
    fields = "--instance-field", "object", "--class-field", "label"
    ease("prepare", "own", "--source", "own", *fields, "--workers", 1)
    ease(*train_words(steps=2))

    alone = ease("train", "--dataset", "own", "--init", MODEL, "--out", "alone", *FROZEN).stderr
    assert "starting afresh: ball." in alone
    assert "that has them: cabinet." in alone
    drawn.clear()
    mixed = "train", "--dataset", "own", "--dataset", "boxes=0.25", "--init", MODEL
    quick = "--set", "train.batch=24", "--set", "augment.paste=0"
    assert "Dropped" not in ease(*mixed, *FROZEN, *quick).stderr
    assert 2 <= [dataset for dataset, _ in drawn].count("boxes") <= 10
    old, new = load_model(MODEL, "cpu"), load_model("runs/own/model.safetensors", "cpu")
    assert new.class_names == ("ball", "table", "chair", "cabinet")
    old_head, new_head = (each.network.decoder.class_head[-1].weight for each in (old, new))
    torch.testing.assert_close(new_head[3], old_head[CLASSES.index("cabinet")])
    assert "cabinet" not in ease("eval", "--dataset", "own").stdout
    assert "another dataset" in ease("train", "--dataset", "own", "--resume", ok=False).stderr
    assert "after step 1" in ease(*mixed, "--resume").stderr


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        *((["a", f"b={share}"], "not a share") for share in ("0", "-1", "30%", "2", "nan", "")),
        (["a=0.5", "b=0.3"], "add up to 1"),
        (["a", "b=1"], "add up to 1"),
        (["a", "a=0.3"], "named twice"),
        (["a", "b=0.3"], "no prepared dataset"),
    ],
)
def test_a_bad_mixture_gets_one_line(ease, entries, cause):
    message = ease("train", *(f"--dataset={entry}" for entry in entries), ok=False).stderr
    assert cause in message
    assert len(message.splitlines()) == 1


@pytest.fixture
def plots(ease):
    """The README's example: trees numbered in a field, and no class names."""
    for seed, split in [(3_000_002, "train"), (3_000_001, "val")]:
        scene = aerial.simulate(seed)
        is_tree = (scene.label == aerial.CLASSES.index("tree")) & (scene.instance >= 0)
        ids = (scene.instance + 1) * is_tree
        write_cloud(Path("scans", split, "plot.laz"), scene.cloud, {"treeID": ids})
    fields = "--instance-field", "treeID", "--background", 0
    ease("prepare", "plots", "--source", "scans", *fields, "--workers", 1)
    return "train", "--dataset", "plots", "--init", "aerial", "--set", "augment.max_voxels=8000"


def test_unnamed_trees_stay_trees_and_a_worse_model_is_not_handed_back(ease, plots):
    outcome = ease(*plots, "--max-steps", 2, "--set", "train.learning_rate=3")
    assert "objects for `tree`" in outcome.stderr
    assert "best so far" not in outcome.stderr
    assert "the starting one, so that is kept" in outcome.stdout
    start, kept = load_model("aerial", "cpu"), load_model("runs/plots/model.safetensors", "cpu")
    assert kept.all_names == start.all_names
    torch.testing.assert_close(kept.network.state_dict(), start.network.state_dict())

    ease("eval", "--dataset", "plots", "--json", "scores.json")
    score = json.loads(Path("scores.json").read_text())["classes"]["object"]["ap50"]
    assert score == pytest.approx(records("runs/plots")[0]["val/ap50"])
    assert score > 20
    assert "after step 2" in ease(*plots, "--resume").stderr


def test_unnamed_objects_of_no_one_class_start_afresh(ease, boxes):
    ease(*train_words(steps=1))
    Path("boxes/train/classes.txt").unlink()
    Path("boxes/val/classes.txt").unlink()
    ease("prepare", "things", "--source", "boxes", "--instance-field", "object", "--workers", 1)
    notes = ease("train", "--dataset", "things", "--init", MODEL, *FROZEN).stderr
    assert "classes.txt" in notes
    assert "starting afresh: object." in notes
