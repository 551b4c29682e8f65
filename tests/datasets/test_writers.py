"""When a prepared dataset is written, and by whom."""

import shutil
from pathlib import Path

from ease.datasets import build
from ease.simulate import aerial
from tests.training.boxes import prepare


def test_one_command_at_a_time_writes_a_dataset(ease, tmp_path, monkeypatch):
    prepare(ease, tmp_path, step=0.1)
    relabel, refusals = build._relabel, []
    again = "prepare", "boxes", "--source", "boxes", "--instance-field", "object", "--workers", 1
    edges = "edges", "--dataset", "boxes", "--workers", 1, "--k"

    def interrupted(*arguments):
        if not refusals:
            refusals.extend(ease(*words, ok=False).stderr for words in (again, (*edges, 10)))
        relabel(*arguments)

    monkeypatch.setattr(build, "_relabel", interrupted)
    Path("data/boxes/scenes/.partial-of-a-killed-run").touch()
    assert "k = 30" in ease(*edges, 30).stdout
    assert [message.count("Another ease command is writing") for message in refusals] == [1, 1]
    assert not list(Path("data").rglob(".*"))


def test_scenes_are_simulated_again_once_the_simulator_is_edited(ease, monkeypatch):
    copy = Path(shutil.copytree(aerial.__path__[0], "simulator"))
    monkeypatch.setattr(aerial, "__path__", [str(copy)])
    words = "prepare", "sim-aerial", "--scenes", 1, "--workers", 1
    ease(*words)
    scene = Path("data/sim-aerial/scenes/000000.safetensors")
    first = scene.stat().st_mtime_ns
    assert "1 of 1" in ease(*words).stderr
    assert scene.stat().st_mtime_ns == first
    with (copy / "plants.py").open("a") as source:
        source.write("TALLER = True\n")
    ease(*words)
    assert scene.stat().st_mtime_ns > first
