import sys
from pathlib import Path

import numpy as np

from ease.datasets.store import Dataset
from ease.simulate import aerial


def test_a_run_is_seeded_and_can_be_extended(ease):
    ease("prepare", "sim-aerial", "--scenes", 2, "--seed", 3, "--workers", 1)
    outcome = ease("prepare", "sim-aerial", "--scenes", 3, "--seed", 3, "--workers", 1)
    assert "2 of 3" in outcome.stderr
    dataset = Dataset.open(Path("data"), "sim-aerial")
    assert (dataset.info.classes, dataset.info.recipe) == (aerial.CLASSES, "aerial")
    assert len(dataset.scenes("val")) == 1
    last = dataset.load(dataset.scenes("train")[-1])
    assert np.array_equal(last.cloud.xyz, aerial.simulate(3_000_002).cloud.xyz)


def test_a_missing_extra_names_the_install_command(ease, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("ease.simulate.indoor")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "embreex.rtcore_scene", None)
    assert "[sim]" in ease("prepare", "sim-indoor", "--scenes", 1, ok=False).stderr
