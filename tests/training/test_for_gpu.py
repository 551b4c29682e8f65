"""What feeds a GPU, run on a CPU."""

import subprocess
import sys
from dataclasses import astuple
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
from ease.recipes import load_recipe
from ease.training import loader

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
    batches = loader.Batches(dataset, dataset.scenes("train"), load_recipe("aerial"))
    monkeypatch.setattr(loader, "core_count", lambda: 2)
    stream = batches.stream(1, 2, torch.device("meta"))
    for number in 1, 3:
        for moved, sample in zip(next(stream), batches[number], strict=True):
            assert moved.coords.is_meta and moved.targets.classes.is_meta
            assert moved.coords.shape == sample.coords.shape


def test_the_gpu_check_script_runs():
    script = Path(__file__).parents[2] / "benchmarks" / "gpu.py"
    options = "--device cpu --voxels 1500 --batch 1 --rounds 1 --backends torch --recipes fast"
    subprocess.run([sys.executable, script, *options.split()], check=True)
