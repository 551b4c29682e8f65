"""Files that release 5f9cd8b stored keep opening.

The archive holds that release's own output, from simulated scans: the dataset `plots` with its text
vectors, a run of 150 steps and its scores, and two segmented clouds with their tables. Never make
it again with newer code; give a later release an archive of its own.
"""

import csv
import json
import tarfile
from collections import Counter
from pathlib import Path

import laspy
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from ease.model.file import load_model

RUN = Path("runs/plots")
CLASSES = ("building", "tree", "shrub", "vehicle", "pole", "fence")
PAGE_START = b"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
img-src data:">
<link rel="icon" href="data:,">
<title>tile.laz</title>"""


@pytest.fixture(autouse=True)
def stored_files(tmp_path):
    with tarfile.open(Path(__file__).with_name("5f9cd8b.tar.xz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # since Python 3.11.4
        archive.extractall(tmp_path)


def read_json(path):
    return json.loads(Path(path).read_text())


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def assert_same_objects(rows, stored_rows):
    """The stored columns come first, with the same values. New ones may follow."""
    for row, stored in zip(rows, stored_rows, strict=True):
        assert list(row)[: len(stored)] == list(stored)
        assert row["class"] == stored["class"]
        for column in stored.keys() - {"class"}:
            assert float(row[column]) == pytest.approx(float(stored[column]), abs=2e-3), column


def test_the_model_scores_on_the_dataset_as_it_did(ease):
    ease("eval", "--dataset", "plots", "--json", "now.json")
    now, stored = read_json("now.json"), read_json("scores.json")
    assert tuple(now["classes"]) == CLASSES
    # The scene has 28 objects, so another processor's rounding can move AP by a point or two.
    assert now["any_class"] == pytest.approx(stored["any_class"], abs=3)
    assert now["classes"]["tree"] == pytest.approx(stored["classes"]["tree"], abs=3)


def test_the_model_finds_the_objects_that_it_did(ease):
    ease("predict", "tile.laz", "-o", "now.laz", "--model", RUN / "last.safetensors", "--table")
    found = Counter(row["class"] for row in read_csv("now.csv"))
    as_released = {"building": 9, "shrub": 9, "tree": 4}
    assert {name: found[name] for name in as_released} == pytest.approx(as_released, abs=2)
    assert np.array_equal(laspy.read("now.laz").xyz, laspy.read("tile.laz").xyz)


def test_the_checkpoint_resumes(ease):
    before = load_model(str(RUN / "last.safetensors"), "cpu").network
    assert "151 steps" in ease("train", "--dataset", "plots", "--resume", "--max-steps", 151).stdout
    after = load_model(str(RUN / "last.safetensors"), "cpu").network
    pairs = zip(before.parameters(), after.parameters(), strict=True)
    assert 0 < max((new - old).abs().max() for old, new in pairs) < 0.01  # one small step on
    log = [json.loads(line) for line in (RUN / "metrics.jsonl").read_text().splitlines()]
    assert [entry["step"] for entry in log[-2:]] == [150, 151]


def test_a_new_run_trains_on_the_dataset_with_its_text_vectors(ease):
    # Doubled, since the stored vectors equal the shipped ones, which would hide a fallback.
    texts = "data/plots/texts.safetensors"
    with safe_open(texts, "numpy") as file:
        header, vectors = file.metadata(), 2 * file.get_tensor("vectors")
    save_file({"vectors": vectors}, texts, header)
    options = "--init", RUN / "model.safetensors", "--out", "again", "--max-steps", 1
    ease("train", "--dataset", "plots", *options)
    model = load_model("again/last.safetensors", "cpu")
    assert model.class_names == CLASSES
    np.testing.assert_allclose(model.text, vectors, atol=1e-2)


@pytest.mark.parametrize("segmented", [Path("room.ply"), Path("tile.laz")], ids=str)
def test_a_segmented_file_exports_its_stored_table(ease, segmented):
    ease("export", segmented, "-o", "now.csv")
    assert_same_objects(read_csv("now.csv"), read_csv(segmented.with_suffix(".csv")))


@pytest.mark.parametrize("out", ["room.ply", "tile.csv", "tile.json"])
def test_outputs_without_checksums_may_hold_edits(ease, out):
    said = ease("export", "tile.laz", "-o", out, ok=False).stderr
    assert "--overwrite" in said and ("0.1.0" in said or out == "tile.json")
    ease("export", "tile.laz", "-o", out, "--overwrite")


def test_but_a_page_is_replaced(ease):
    Path("tile.html").write_bytes(PAGE_START)
    ease("export", "tile.laz", "-o", "tile.html")


def test_so_their_labels_outlast_a_prediction_in_place(ease):
    before = laspy.read("tile.laz")
    ease("predict", "tile.laz", "-o", "tile.laz", "--model", RUN / "last.safetensors")
    assert np.array_equal(laspy.read("tile.laz")["instance_original"], before["instance"])


def test_a_segmented_file_keeps_its_crs_and_class_names(ease):
    ease("export", "tile.laz", "-o", "now.json")
    now, stored = read_json("now.json"), read_json("tile.json")
    assert (now["crs"], now["classes"]) == (stored["crs"], stored["classes"])
    assert_same_objects(now["objects"], stored["objects"])
