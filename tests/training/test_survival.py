"""A long run: too little memory, a scheduler's signal, a damaged checkpoint, a second writer."""

import os
import signal
from itertools import count, repeat
from pathlib import Path

import pytest
import torch

from ease.core.devices import ALONE
from ease.core.progress import SILENT
from ease.model.network import Network
from ease.training import checkpoint, loader, loop, trainer
from ease.training.checkpoint import Checkpoint, RunState
from ease.training.mixture import Mixture
from ease.training.start import starting_model
from tests.training.boxes import prepare, train_words
from tests.training.test_training import records, same_weights

RUN = Path("runs/boxes")


@pytest.fixture(autouse=True)
def boxes(ease, tmp_path):
    prepare(ease, tmp_path, step=0.07)


def on_call(monkeypatch, owner, name, number, action):
    """Do `action` just before this call of a function, counted from 1."""
    original, calls = getattr(owner, name), count(1)

    def watched(*arguments, **options):
        if next(calls) == number:
            action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, watched)


def run_out(*_, **__):
    raise torch.OutOfMemoryError


def exhaust_the_allocator(*_):
    torch.empty(1 << 60, dtype=torch.uint8)


def fail_as_cublas_does(*_):
    raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")


def limit_memory(monkeypatch, fits, fail=run_out):
    """A pass that does not fit fails in mid-backward, with the decoder's gradients added."""
    forward = Network.forward

    def limited(network, batch, mixed=False):
        def check(module, inputs, output):
            if network.training and not fits(batch):
                output.register_hook(fail)

        with network.backbone.stem.register_forward_hook(check):
            return forward(network, batch, mixed)

    monkeypatch.setattr(Network, "forward", limited)


@pytest.mark.parametrize("fail", [run_out, exhaust_the_allocator, fail_as_cublas_does])
def test_running_out_of_memory_costs_nothing(ease, monkeypatch, fail):
    ease(*train_words(steps=3), "--set", "train.max_voxels=1", "--out", "one-by-one")
    limit_memory(monkeypatch, lambda batch: len(batch) == 1, fail)
    outcome = ease(*train_words(steps=3))
    assert "Out of memory" in outcome.stderr
    assert "Trained 3 steps" in outcome.stdout
    assert same_weights("one-by-one", RUN)


@pytest.mark.parametrize("summed", ["true", "false"])
def test_the_parts_of_a_batch_add_up_to_its_gradient(summed):
    mixture, results = Mixture.open(Path("data"), ["boxes"]), []
    changes = ["train.batch=3", "train.fixed_norms_from=0", "train.mixed_precision=false"]
    changes += [f"loss.sum_masks_over_scenes={summed}"]
    for limit in (0, 1):
        assignments = [*changes, f"train.max_voxels={limit}"]
        model = starting_model(mixture, None, "tiny.toml", assignments, None, SILENT)
        batch = loader.Batches(mixture, None, model.header)[0]
        start = Checkpoint(model, {}, RunState(9, None))
        results.append(trainer.Trainer(start, torch.device("cpu"), ALONE).step(repeat(batch)))
    assert results[1] == pytest.approx(results[0], rel=1e-3)


def test_a_scene_that_cannot_fit_is_left_out_but_not_many(ease, monkeypatch):
    passes = count()
    limit_memory(monkeypatch, lambda batch: next(passes) in (0, 2, 3))
    stopped = ease(*train_words(steps=30), "--set", "train.batch=1", ok=False).stderr
    assert "Left out a scene" in stopped
    advice = stopped.splitlines()[-1].partition("crop them: ")[2].rstrip(".").split()
    limit_memory(monkeypatch, lambda batch: True)
    passes = repeat(0)
    resumed = ease(*train_words(steps=9), *advice)
    assert "after step 8" in resumed.stderr
    assert "Trained 9 steps" in resumed.stdout


def test_a_validation_that_does_not_fit_is_made_up_for(ease, monkeypatch):
    on_call(monkeypatch, loop, "score_scenes", 2, run_out)
    assert "inference.tile_voxels=50000" in ease(*train_words(steps=2), ok=False).stderr
    ease(*train_words(steps=2), "--resume", "--set", "inference.tile_voxels=50000")
    assert [record["step"] for record in records(RUN) if "val/ap" in record] == [1, 2]


def test_no_finished_step_is_lost_however_a_run_stops(ease, monkeypatch):
    def terminate():
        os.kill(os.getpid(), signal.SIGTERM)

    def fail():
        raise OSError("the disk is gone")

    def interrupt():  # as Ctrl-C does; a shell's background jobs ignore the signal itself
        signal.default_int_handler(signal.SIGINT, None)

    ease(*train_words(steps=6), "--out", "unbroken")
    for owner, name, call, action, status, steps in [
        (trainer, "loss_terms", 1, terminate, 143, 1),
        (trainer, "loss_terms", 2, fail, 1, 2),
        (loop, "score_scenes", 1, terminate, 143, 3),
        (trainer, "loss_terms", 2, interrupt, 130, 4),
        (trainer, "loss_terms", 2, terminate, 143, 6),
    ]:
        on_call(monkeypatch, owner, name, call, action)
        assert ease(*train_words(steps=6), "--resume", ok=False).status == status
        assert Checkpoint.load(RUN).state.steps == steps
    ease(*train_words(steps=6), "--resume")
    assert same_weights("unbroken", RUN)
    for run in "unbroken", RUN:
        assert [each["step"] for each in records(run) if "val/ap" in each] == [3, 6]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_run_whose_last_save_fails_does_not_claim_success(ease, monkeypatch):
    monkeypatch.setattr(checkpoint.Saver, "save", run_out)
    with pytest.raises(torch.OutOfMemoryError):
        ease(*train_words(steps=1), "--set", "train.validations=0")


def test_a_resumed_run_may_change_its_batch_and_draws_no_scene_twice(ease, monkeypatch):
    draw, drawn = loader._Samples.draw, []
    monkeypatch.setattr(loader._Samples, "draw", lambda s, n: drawn.append(n) or draw(s, n))
    ease(*train_words(steps=2))
    smaller = "--set", "train.batch=1", "--set", "train.accumulate=2"
    ease(*train_words(steps=3), "--resume", *smaller)
    assert (
        "from 2 to 1" in ease(*train_words(steps=4), "--resume", "--set", "train.accumulate=1")[2]
    )
    assert drawn == list(range(7))


def test_a_damaged_checkpoint_gives_way_to_the_one_before(ease):
    ease(*train_words(steps=2))
    latest = RUN / "checkpoint.safetensors"
    latest.write_bytes(latest.read_bytes()[:-100])
    notes = ease(*train_words(steps=2), "--resume").stderr
    assert "goes back to checkpoint-previous" in notes
    assert "after step 1" in notes


def test_large_or_slow_checkpoints_are_written_less_often():
    assert checkpoint.save_interval(0.1, 40e6) == 60
    assert checkpoint.save_interval(2, 40e6) == 200
    assert 86_400 / checkpoint.save_interval(1, 640e6) * 640e6 < 0.1e12


def test_a_second_run_in_the_same_folder_is_refused(ease, monkeypatch):
    second = []

    def start_another():
        second.extend(ease(*train_words(), *more, ok=False).stderr for more in ([], ["--resume"]))

    on_call(monkeypatch, trainer, "loss_terms", 1, start_another)
    assert "Trained 2 steps" in ease(*train_words(steps=2)).stdout
    assert [message.count("Another ease command is writing") for message in second] == [1, 1]
    assert not list(RUN.glob(".*"))
