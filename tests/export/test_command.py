import csv
import json
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from ease.core.types import PointCloud
from ease.io import open_cloud, write_cloud, write_copy
from tests.export.village import (
    ACCENTS,
    CLASS_NAMES,
    FORMULA,
    MARKUP,
    OBJECTS,
    ORIGIN,
    village,
    write_raw,
    write_segmented,
)

OUTPUTS = ["a.html", "a.png", "a.gpkg", "a.geojson", "a.csv", "a.json", "a.ply", "a.LAZ", "folder"]


def objects_in(path):
    return json.loads(Path(path).read_bytes())["objects"]


def test_json_table(ease, village_laz):
    assert ease("export", village_laz, "-o", "a.json").stdout == "Wrote a.json (4 objects).\n"
    document = json.loads(Path("a.json").read_bytes())
    assert (document["version"], document["crs"]) == (2, "EPSG:32632")
    assert document["classes"] == list(CLASS_NAMES)
    for row, (id, truth) in zip(document["objects"], OBJECTS.items(), strict=True):
        expected = [id, CLASS_NAMES[truth.class_index], truth.score, len(truth.xyz)]
        expected += list(truth.xyz.mean(axis=0) + ORIGIN)
        assert list(row.values())[:7] == pytest.approx(expected, abs=0.001)


def test_csv_holds_no_formula(ease, village_ply):
    ease("export", village_ply, "-o", "a.csv")
    rows = csv.DictReader(Path("a.csv").read_text("utf-8-sig").splitlines())
    assert [row["class"] for row in rows] == ["'" + FORMULA, MARKUP, MARKUP, ACCENTS]


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        (["--min-score", "0.7"], [0, 3]),
        (["--class", MARKUP], [3, 4]),
        (["--class", FORMULA, "--class", unicodedata.normalize("NFD", ACCENTS.upper())], [0, 12]),
        (["--class", MARKUP, "--min-score", "0.6"], [3]),
        (["--class", "absent"], []),
    ],
)
def test_filters(ease, village_laz, filters, kept):
    ease("export", village_laz, "-o", "a.json", *filters)
    assert [row["instance"] for row in objects_in("a.json")] == kept


@pytest.mark.parametrize("out", OUTPUTS)
def test_no_objects_is_a_result(ease, tmp_path, out):
    raw = write_raw(tmp_path / "raw.las", ORIGIN[None], "EPSG:32632")
    cloud = write_segmented(raw, tmp_path / "bare.las", np.array([-1]))
    assert "(0 objects)" in ease("export", cloud, "-o", out, "--min-score", 0.5).stdout
    assert Path(out).exists()


@pytest.mark.parametrize("out", ["a.html", "a.gpkg", "a.json", "a.ply", "folder"])
def test_a_colourless_scan_with_missing_points(ease, tmp_path, out):
    xyz, instance = village()
    xyz[np.flatnonzero(instance < 0)[::50]] = np.nan
    write_cloud(tmp_path / "raw.ply", PointCloud(np.float32(xyz)))
    cloud = write_segmented(tmp_path / "raw.ply", tmp_path / "holes.ply", instance)
    assert "(4 objects)" in ease("export", cloud, "-o", out).stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["village.laz", "-o", "a.onnx"], ".html, .png"),
        (["village.laz", "-o", "a.csv", "--class", "sofa"], "classes are: =1+2"),
        (["village.laz", "-o", "a.csv", "--colour", "class"], "--colour applies only"),
        (["village.laz", "-o", "a.png", "--colour", "edge"], "use instance or class or photo"),
        (["village.laz", "-o", "./village.laz"], "in place"),
        (["raw.las", "-o", "a.png"], "ease predict"),
        (["edges.las", "-o", "a.gpkg"], "no objects"),
        (["missing.laz", "-o", "a.png"], "missing.laz"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(ease, village_laz, tmp_path, words, cause):
    shutil.copy(village_laz, tmp_path)
    raw = write_raw(tmp_path / "raw.las", np.eye(3))
    write_copy(open_cloud(raw), tmp_path / "edges.las", {"edge": np.ones(3, np.float32)})
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (line,) = ease("export", *words, ok=False).stderr.splitlines()
    assert cause in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_chunks_leave_no_trace(ease, village_laz, monkeypatch):
    def results(folder):
        for name in ("painted.ply", "map.geojson", "objects"):
            ease("export", village_laz, "-o", Path(folder, name), "--min-score", 0.4)
        files = Path(folder).rglob("*.*")
        return {path.relative_to(folder): path.read_bytes() for path in files}

    whole = results("whole")
    monkeypatch.setattr("ease.io.las.CHUNK_POINTS", 2500)
    assert len(list(open_cloud(village_laz).chunks())) > 5
    assert len(whole) == 5 and results("chunked") == whole


def test_no_format_imports_torch(village_laz, tmp_path):
    script = f"""
import sys
from pathlib import Path
from ease.export.formats import export
for out in {OUTPUTS}:
    export(Path(sys.argv[1]), Path(out))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, village_laz], cwd=tmp_path, check=True)
