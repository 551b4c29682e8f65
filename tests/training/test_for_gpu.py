"""What feeds a GPU, run on a CPU."""

import multiprocessing
import subprocess
import sys
from dataclasses import asdict, astuple
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ease.core.errors import EaseError
from ease.datasets.store import Dataset
from ease.geometry.voxels import voxelise
from ease.model.device_voxels import voxelise_on
from ease.model.file import ModelHeader
from ease.model.sample import Sample
from ease.recipes import load_recipe
from ease.training import loader
from ease.training.mixture import Mixture

CPU = torch.device("cpu")


@given(
    st.integers(1, 2000),
    st.sampled_from([0.02, 0.05, 0.5]),
    st.sampled_from([0.1, 3, 2000]),
    st.booleans(),
)
def test_torch_voxels_equal_numba_voxels(count, size, reach, on_borders):
    xyz = np.random.default_rng(count).uniform(-reach, reach, (count, 3))
    xyz = (xyz / size).round() * size if on_borders else xyz
    found, expected = astuple(voxelise_on(CPU, xyz, size)), astuple(voxelise(xyz, size))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_torch_voxels_refuse_a_cloud_that_is_too_wide():
    with pytest.raises(EaseError, match="voxels across"):
        voxelise_on(CPU, np.array([[0, 0, 0], [3e38, 0, 0]]), 0.02)


def test_spawned_workers_deliver_the_same_batches_to_another_device(ease, monkeypatch):
    ease("prepare", "sim-aerial", "--scenes", 3, "--workers", 1)
    dataset = Dataset.open(Path("data"), "sim-aerial")
    model = ModelHeader(class_names=dataset.info.classes, settings=load_recipe("aerial"))
    batches = loader.Batches(Mixture.of(dataset), None, model)
    monkeypatch.setattr(loader, "core_count", lambda: 2)
    device = torch.device("meta")  # any but the CPU gets workers; this one holds no values
    arrived, move = [], Sample.to

    def record(sample, target):
        arrived.append(sample)
        return move(sample, target)

    monkeypatch.setattr(Sample, "to", record)
    stream = batches.stream(1, 2, device)
    delivered = [*next(stream), *next(stream)]
    assert multiprocessing.active_children()
    assert all(sample.coords.is_meta and sample.targets.classes.is_meta for sample in delivered)
    expected = [asdict(sample) for sample in (*batches[1], *batches[3])]
    torch.testing.assert_close([asdict(sample) for sample in arrived], expected, rtol=0, atol=0)


def run_gpu_check(options, first="pass"):
    """On the CPU, and after the statement `first`."""
    folder = Path(__file__).parents[2] / "benchmarks"
    code = f"import sys; sys.path.append({str(folder)!r}); import gpu; {first}; gpu.main()"
    options = f"--device cpu --voxels 1500 --batch 1 --rounds 1 {options}"
    command = [sys.executable, "-c", code, *options.split()]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_gpu_check_passes_on_a_cpu():
    """It compares networks with the numba backend's, and so is given another."""
    done = run_gpu_check("--backends torch --recipes fast")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ok      layers on torch" in done.stdout
    assert "ok      fast network on torch" in done.stdout


def test_the_gpu_check_judges_its_goals():
    """A dense layer stands in for spconv, whose own layers train only on a GPU."""
    first = (
        "import argparse, torch, types; report = gpu.Report(); "
        "Peer = type('Peer', (torch.nn.Linear,), {'forward': lambda s, x, *_: x @ s.weight.T}); "
        "sys.modules['peer'] = types.SimpleNamespace(PeerUNet=lambda width, _: Peer(width, 1)); "
        "options = argparse.Namespace(device=gpu.CPU, batch=2, rounds=1); "
        "gpu.milliseconds = lambda jobs, *_: [job() or ms for job, ms in zip(jobs, (20, 50))]; "
        "gpu.race_unet('scannet', gpu.dense_room(500), options, report); "
        "gpu.judge_times('scannet', [100, 60, 31, 29], report); "
        "print(*report.goals); sys.exit()"
    )
    done = run_gpu_check("", first)
    assert done.returncode == 0, done.stderr
    assert "20 ms, 2.50x as fast | spconv in float16: 50 ms | met" in done.stdout
    for verdict in "60% | 70% | MISSED", "31 ms | 30 ms | MISSED", "29 ms | 30 ms | met":
        assert verdict in done.stdout


def test_the_gpu_check_finds_a_fault_in_the_torch_backend():
    fault = (
        "backend = gpu.load_backend('torch'); right = backend.weight_gradient; "
        "backend.weight_gradient = lambda *arguments: 1.01 * right(*arguments); "
        "gpu.check_training_run = lambda *_: 'left out'"
    )
    done = run_gpu_check("--backends torch --recipes", fault)
    assert done.returncode != 0
    assert "FAILED  layers on torch: errors" in done.stdout
