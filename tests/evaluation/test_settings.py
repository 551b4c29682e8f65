"""`ease eval --set`."""

from pathlib import Path

import pytest

from ease.model.file import load_model
from tests.evaluation.report.puppets import Thing, write_dataset, write_model

EVAL = ("eval", "--dataset", "slabs", "--model", "a.safetensors", "--set")


@pytest.fixture(autouse=True)
def slabs(ease):
    write_dataset(("a",), {"one": [Thing(0, 0)] * 12})
    write_model("a.safetensors", ("a",))


def test_a_setting_changes_the_scoring_but_not_the_file(ease):
    stored = Path("a.safetensors").read_bytes()
    assert "over 2,000 voxels" in ease(*EVAL, "inference.tile_voxels=1000").stderr
    assert Path("a.safetensors").read_bytes() == stored
    model = load_model("a.safetensors", "cpu", ["network.decoder.grouping = 0"])
    assert model.network.decoder.settings.grouping == 0


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("input.voxel_size=0.1", "fixed once"),
        ("network.decoder.heads=2", "fixed once"),
        ("network={prior='sigmoid'}", "fixed once"),
        ("inference.score=1", "unknown field"),
        ("inference.min_score=2", "inference.min_score"),
        ("inference.top", "KEY=VALUE"),
    ],
)
def test_a_setting_that_cannot_change_gets_one_line(ease, assignment, cause):
    message = ease(*EVAL, assignment, ok=False).stderr
    assert cause in message
    assert len(message.splitlines()) == 1


def test_settings_reach_the_report_and_both_models(ease):
    ease(*EVAL, "inference.tile_voxels=1000", "--report", "out.html")
    page = Path("out.html").read_text("utf-8")
    assert "inference.tile_voxels=1000" in page and "scored in tiles" in page
    write_model("b.safetensors", ("a",))
    said = ease(*EVAL, "inference.tile_voxels=1000", "--compare", "b.safetensors")
    assert said.stderr.count("over 2,000 voxels") == said.stdout.count("any class") == 2
    assert "B: b.safetensors" in said.stdout
