"""What the commands may replace, and what they leave when they are stopped."""

import os
import random
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import laspy
import numpy as np
import pyogrio.raw
import pytest
from numpy.lib.recfunctions import append_fields
from plyfile import PlyData, PlyElement
from pyproj import CRS

from ease.core.locks import sole_writer
from ease.io import open_cloud, write_cloud
from ease.io.changes import Writer
from ease.io.edits import is_unedited
from ease.predict.window import run as inference
from tests.predict.blobs import find_blobs, village

ROOT = Path(__file__).parents[2]
EXPORTS = ["html", "png", "gpkg", "geojson", "csv", "json", "ply", "las", "laz"]
COMMANDS = [
    *(f"predict scan.laz --model model -o out.{suffix}" for suffix in ("ply", "las", "laz")),
    *(f"export seg.laz -o out.{suffix}" for suffix in EXPORTS),
    "edges seg.laz --instance-field instance -o out.laz",
    "edges seg.laz --model model -o out.png",
    "embed-texts chair -o out.npz",
    "embed-texts chair -o out.safetensors",
]


@pytest.fixture
def predict(ease, models, windows):
    """Makes scan.laz and its segmented copy seg.laz, and returns the command."""
    write_cloud(Path("scan.laz"), village(side=24)[0])
    data = laspy.read("scan.laz")
    data.header.add_crs(CRS("EPSG:32632"))
    data.write("scan.laz")
    shutil.copy(models["whole"], "model")

    def run(*words, ok=True):
        return ease("predict", *words, "--model", "model", ok=ok)

    run("scan.laz", "-o", "seg.laz")
    return run


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@contextmanager
def disk_with_room(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def refusal(ease, *words):
    """The one line of a command that fails and changes nothing."""
    before = contents()
    (line,) = (line for line in ease(*words, ok=False).stderr.splitlines() if "Error" in line)
    assert contents() == before
    return line


def assert_safe_output(ease, *words):
    """The last word names the output."""
    out = Path(words[-1])
    out.write_text("The user's own.")
    out.chmod(0o640)
    assert "--overwrite" in refusal(ease, *words)
    ease(*words, "--overwrite")
    ease(*words)
    assert out.stat().st_mode & 0o777 == 0o640
    for room in out.stat().st_size // 2, out.stat().st_size - 9:
        with disk_with_room(room):
            refusal(ease, *words)
    with sole_writer(out):
        assert "Another ease command" in refusal(ease, *words, "--overwrite")
    out.chmod(0o440)
    assert "read-only" in refusal(ease, *words)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_output_spares_the_users_file_and_survives_a_full_disk(ease, predict, command):
    assert_safe_output(ease, *command.split())


@pytest.mark.parametrize("option", ["--json out.json", "--report out.html"])
def test_so_do_the_outputs_of_eval(ease, option):
    from tests.evaluation.report.puppets import Thing, write_dataset, write_model

    write_dataset(("a",), {"one": [Thing(0, 0)]})
    write_model("a.safetensors", ("a",))
    words = "eval", "--dataset", "slabs", "--model", "a.safetensors", *option.split()
    assert_safe_output(ease, *words)


def test_so_does_an_imported_model(ease):
    from standins.published import COLOURS, mask3d_state, save_lightning

    save_lightning("../file.ckpt", mask3d_state(14, "18B"))
    assert_safe_output(ease, "import", "../file.ckpt", *COLOURS, "-o", "out.safetensors")


def test_so_does_a_submission(ease):
    from ease.datasets.benchmarks.catalogue import BENCHMARKS
    from standins.raw_downloads import write_stpls3d
    from tests.evaluation.report.puppets import write_model

    write_stpls3d(Path("data/raw/stpls3d"), scenes=(1, 5, 26))
    ease("prepare", "stpls3d", "--workers", 1)
    write_model("a.safetensors", BENCHMARKS["stpls3d"].info.classes, "input.voxel_size=2")
    words = "export", "--dataset", "stpls3d", "--model", "a.safetensors", "-o", "out.zip"
    assert_safe_output(ease, *words)


def test_a_scan_is_replaced_only_as_its_own_output(ease, predict):
    shutil.copy("scan.laz", "other.laz")
    Path("scan.laz").chmod(0o600)
    for _ in "as it came", "after it was given our fields":
        assert "is yours" in refusal(ease, "predict", "-o", "scan.laz", "other.laz")
        assert "is yours" in refusal(ease, "export", "seg.laz", "-o", "scan.laz")
        predict("scan.laz", "-o", "scan.laz")
    assert Path("scan.laz").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("more", ["-o scan.ply", "-o .", "-o scan.ply --overwrite"])
def test_but_never_by_its_table(ease, predict, more):
    np.savetxt("scan.csv", village(side=8)[0].xyz, delimiter=",")
    words = "predict", "scan.csv", "--model", "model", "--table", *more.split()
    assert "would replace the input" in refusal(ease, *words)


@pytest.mark.parametrize("name", ["out.ply", "out.laz"])
def test_corrections_are_kept(ease, predict, name):
    predict("scan.laz", "-o", name)
    data = PlyData.read(name, mmap=False) if name == "out.ply" else laspy.read(name)
    ids = data["vertex"]["scalar_instance"] if name == "out.ply" else data["instance"]
    predicted = np.array(ids)
    ids[predicted == 1] = 0
    data.write(name)
    assert "changes of yours" in refusal(ease, "predict", "scan.laz", "-o", name)
    ease("export", name, "-o", "painted.ply")
    assert not is_unedited(open_cloud(Path("painted.ply")), "instance")
    assert "instance_original" in predict(name, "-o", name).stderr
    assert "kept as" not in predict(name, "-o", name).stderr
    cloud = open_cloud(Path(name))
    found = cloud.read_fields("instance", "instance_original")
    assert np.array_equal(found["instance_original"], ids) and is_unedited(cloud)
    assert np.array_equal(found["instance"], predicted)


def add_field(name):
    if name.endswith(".ply"):
        data = PlyData.read(name, mmap=False)
        rows = data["vertex"].data
        rows = append_fields(rows, "scalar_dbh", np.ones(len(rows), "f4"), usemask=False)
        PlyData([PlyElement.describe(rows, "vertex")], data.text, comments=data.comments).write(
            name
        )
    else:
        data = laspy.read(name)
        data.add_extra_dim(laspy.ExtraBytesParams("dbh", "f4"))
        data.write(name)


def repaint_a_point(name):
    data = PlyData.read(name, mmap=False) if name.endswith(".ply") else laspy.read(name)
    (data["vertex"] if name.endswith(".ply") else data)["red"][-1] ^= 1
    data.write(name)


@pytest.mark.parametrize("change", [add_field, repaint_a_point])
@pytest.mark.parametrize("name", ["out.ply", "text.ply", "out.las", "out.laz"])
def test_so_is_any_other_change_to_the_points(ease, predict, name, change):
    scan = "scan.ply" if name == "text.ply" else "scan.laz"
    write_cloud(Path("scan.ply"), village(side=8)[0])
    PlyData(PlyData.read("scan.ply", mmap=False).elements, text=True).write("scan.ply")
    for _ in range(2):
        predict(scan, "-o", name)
    change(name)
    assert is_unedited(open_cloud(Path(name)))
    for words in ("predict", scan), ("export", "seg.laz"):
        assert "--overwrite" in refusal(ease, *words, "-o", name)
    predict(scan, "-o", name, "--overwrite")


def edit_a_cell(path):
    if path.suffix == ".gpkg":
        layer, _, shapes, values = pyogrio.raw.read(path)
        values[0][0] = 77
        pyogrio.raw.write(
            path,
            shapes,
            values,
            layer["fields"],
            layer="objects",
            geometry_type="MultiPolygon",
            crs=layer["crs"],
        )
    else:
        header, rest = path.read_bytes().split(b"area_m2", 1)
        path.write_bytes(header + b"area_m2" + re.sub(rb"\d", rb"7\g<0>", rest, count=1))


@pytest.mark.parametrize("suffix", [".csv", ".json", ".geojson", ".gpkg"])
def test_so_is_an_edited_cell(ease, predict, suffix):
    ease("export", "seg.laz", "-o", "first" + suffix)
    out = Path("first" + suffix).rename("moved" + suffix)
    words = "export", "seg.laz", "-o", out
    ease(*words)
    edit_a_cell(out)
    assert "--overwrite" in refusal(ease, *words)
    ease(*words, "--overwrite")


def test_a_file_system_with_whole_seconds_tells_edits_too(ease, predict, monkeypatch):
    def in_seconds(path, times=None, ns=None, utime=os.utime):
        utime(path, times if ns is None else (0, ns[1] // 10**9))

    monkeypatch.setattr(os, "utime", in_seconds)
    for _ in range(2):
        predict("scan.laz", "-o", "out.ply", "--table")
        ease("export", "seg.laz", "-o", "out.gpkg")
    edit_a_cell(Path("out.gpkg"))
    assert "--overwrite" in refusal(ease, "export", "seg.laz", "-o", "out.gpkg")
    assert "Removed out.csv" in predict("scan.laz", "-o", "out.ply").stderr
    assert len(list(Path().glob(".*"))) == 1


@pytest.mark.parametrize("out", ["painted.laz", "objects"])
def test_a_corrected_file_is_exported_again(ease, predict, out):
    shutil.copy("seg.laz", "uncorrected.laz")
    data = laspy.read("seg.laz")
    data["instance"][data["instance"] == 1] = 0
    data.write("seg.laz")
    for _ in range(2):
        ease("export", "seg.laz", "-o", out)
    assert "--overwrite" in refusal(ease, "export", "uncorrected.laz", "-o", out)
    repaint_a_point(out if Path(out).is_file() else str(min(Path(out).iterdir())))
    assert "--overwrite" in refusal(ease, "export", "seg.laz", "-o", out)


def test_an_edited_table_outlasts_its_cloud(ease, predict):
    predict("scan.laz", "-o", "out.ply", "--table")
    edit_a_cell(table := Path("out.csv"))
    edited = table.read_bytes()
    assert "out.csv" in refusal(ease, "predict", "scan.laz", "-o", "out.ply", "--table")
    assert "earlier out.ply" in predict("scan.laz", "-o", "out.ply", "--overwrite").stderr
    assert table.read_bytes() == edited


def test_a_finished_batch_stays_finished_after_such_changes(predict):
    shutil.copy("scan.laz", "again.laz")
    words = "scan.laz", "again.laz", "-o", "out", "--table"
    predict(*words)
    edit_a_cell(Path("out/scan.csv"))
    add_field("out/again.laz")
    before = contents()
    assert "2 already done" in predict(*words).stdout
    assert predict(*words, "--min-score", 0.1, ok=False).stderr.count("--overwrite") == 2
    assert contents() == before


def test_no_stale_table_stays_and_no_other_goes(ease, predict):
    table = Path("out.csv")
    for words in "predict scan.laz --model model", "export seg.laz":
        predict("scan.laz", "-o", "out.ply", "--table")
        assert "Removed out.csv" in ease(*words.split(), "-o", "out.ply").stderr
        assert not table.exists()
    predict("scan.laz", "-o", "out.ply", "--table")
    ease("edges", "out.ply", "-o", "out.ply", "--instance-field", "instance")
    for _ in range(2):
        ease("export", "out.ply", "-o", "out.laz")
    assert table.exists()
    table.write_text("tree,dbh\n")
    predict("out.ply", "-o", "out.ply")
    assert table.read_text() == "tree,dbh\n"


def test_a_second_predict_to_one_output_is_refused(ease, models, windows, truth, monkeypatch):
    words = ["predict", "village.ply", "-o", "out.ply", "--model", str(models["tiled"])]
    second = []

    def segment(_, cloud):
        if not second:
            command = [sys.executable, "-m", "ease_cli", *words]
            environment = os.environ | {"PYTHONPATH": str(ROOT)}
            second.append(subprocess.run(command, env=environment, capture_output=True, text=True))
        return find_blobs(cloud)

    monkeypatch.setattr(inference, "segment", segment)
    ease(*words)
    assert second[0].returncode == 1 and "Another ease command" in second[0].stderr
    assert sorted(os.listdir()) == ["out.ply", "village.ply"]  # noqa: PTH208


@pytest.mark.parametrize("out", ["new", "empty", "out.laz"])
def test_a_killed_export_runs_again_and_leaves_nothing_hidden(ease, predict, out):
    Path("empty").mkdir()
    script = "import os, ease_cli.main as m; os.fsync = lambda _: os._exit(9); m.main()"
    words = ["export", "seg.laz", "-o", out]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    assert subprocess.run([sys.executable, "-c", script, *words], env=environment).returncode == 9
    assert list(Path().rglob(".partial-*"))
    ease(*words)
    assert Path(out).exists() and not list(Path().rglob(".*"))


def test_a_folder_of_objects_is_whole_or_as_it_was(ease, predict):
    words = "export", "seg.laz", "-o", "objects"
    with disk_with_room(500):
        refusal(ease, *words)
    ease(*words)
    assert "--overwrite" in refusal(ease, *words, "--instance", 0)
    shutil.copy("seg.laz", "objects/tile_1.laz")
    with disk_with_room(500):
        refusal(ease, *words, "--overwrite")
    ease(*words, "--overwrite", "--min-score", 1)
    assert [path.name for path in Path("objects").iterdir()] == ["tile_1.laz"]


def test_a_batch_names_the_copy_of_copc_as_plain_laz(predict):
    shutil.copy("scan.laz", "tile.copc.laz")
    predict("scan.laz", "tile.copc.laz", "-o", "out")
    assert sorted(path.name for path in Path("out").iterdir()) == ["scan.laz", "tile.laz"]


def test_the_summary_says_when_there_is_no_colour(predict):
    cloud = village(side=24)[0]
    write_cloud(Path("grey.ply"), type(cloud)(cloud.xyz))
    assert "without colour" in predict("grey.ply", "-o", "a.ply").stdout
    assert "without colour" not in predict("scan.laz", "-o", "a.ply").stdout


def test_a_painted_surface_keeps_its_class(ease, predict):
    data = laspy.read("seg.laz")
    ground = data["instance"] < 0
    data["class_id"][ground] = 1
    data.write("seg.laz")
    ease("export", "seg.laz", "-o", "out.laz", "--min-score", 1)
    assert np.array_equal(laspy.read("out.laz")["class_id"], np.where(ground, 1, -1))


@pytest.mark.parametrize("seed", range(3))
def test_a_stopped_command_leaves_each_file_unchanged_or_whole(ease, predict, monkeypatch, seed):
    chance = random.Random(seed)
    commands = [
        "predict scan.laz --model model --table -o out.ply",
        "predict scan.laz --model model -o out.ply",
        "predict scan.laz --model model --table -o scan.laz",
        "edges seg.laz --instance-field instance -o seg.laz",
        *(f"export seg.laz -o {out}" for out in ("out.ply", "out.csv", "out.geojson")),
    ]
    steps = [(os, "fsync"), (os, "replace"), (Writer, "write")]
    for _ in range(8):
        words, before = [*chance.choice(commands).split(), "--overwrite"], contents()
        ease(*words)
        whole = contents()
        for path in whole.keys() - before.keys():
            path.unlink()
        for path, content in before.items():
            path.write_bytes(content)

        calls, allowed = [], chance.randrange(4)
        stop = chance.choice([KeyboardInterrupt, OSError(5, "Input/output error")])

        def stopping(real, calls=calls, allowed=allowed, stop=stop):
            def step(*arguments, **options):
                calls.append(real)
                if len(calls) > allowed:
                    raise stop
                return real(*arguments, **options)

            return step

        with monkeypatch.context() as patch:
            for owner, name in steps:
                patch.setattr(owner, name, stopping(getattr(owner, name)))
            try:
                ease(*words, ok=False)
            except AssertionError:
                assert len(calls) <= allowed  # it needed fewer steps, and finished
        after = contents()
        for path in before.keys() | after.keys():
            assert after.get(path) in (before.get(path), whole.get(path)), (words, path)
        if chance.random() < 0.5:
            ease(*words)
