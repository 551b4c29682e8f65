import csv
import errno
import os
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest
import torch
from plyfile import PlyData

import ease as package
from ease.core.types import PointCloud
from ease.io import open_cloud, source, write_cloud
from ease.io.changes import Writer
from ease.predict import segmenter
from ease.predict.window import run as inference
from tests.predict.blobs import CLASSES, find_blobs, same_objects, village

ROOT = Path(__file__).parents[2]


def instances(path):
    if str(path).endswith(".ply"):
        return np.array(PlyData.read(path)["vertex"]["scalar_instance"])
    return np.array(laspy.read(path)["instance"])


def listing():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("model", ["whole", "tiled"])
def test_fields_table_and_summary(ease, models, windows, truth, model, monkeypatch):
    monkeypatch.setattr("ease.io.ply.CHUNK_POINTS", 9000)
    monkeypatch.setattr(source, "CACHE_BYTES", 0)
    said = ease("predict", "village.ply", "-o", "out.ply", "--table", "--model", models[model])
    out = PlyData.read("out.ply")["vertex"].data
    assert out.dtype.descr[-3:] == [
        ("scalar_instance", "<i4"),
        ("scalar_class", "<i4"),
        ("scalar_score", "<f4"),
    ]
    assert same_objects(out["scalar_instance"], truth)
    assert np.array_equal(out["scalar_score"], np.where(truth < 0, 0, 0.75))
    assert open_cloud("out.ply").class_names == CLASSES
    rows = list(csv.DictReader(Path("out.csv").read_text("utf-8").splitlines()))
    assert [int(row["instance"]) for row in rows] == list(range(truth.max() + 1))
    for row in rows:
        points = out[out["scalar_instance"] == int(row["instance"])]
        assert row["class"] == ["'" + CLASSES[0], CLASSES[1]][points["scalar_class"][0]]
        assert int(row["points"]) == len(points)
        assert float(row["centroid_y"]) == pytest.approx(points["y"].mean(), abs=1e-3)
    assert (
        f"{len(rows)} objects" in said.stdout and f"{(truth.max() + 1) // 2} Bäume" in said.stdout
    )
    assert "ease export out.ply -o out.html" in said.stdout
    assert listing() == ["out.csv", "out.ply", "village.ply"]


def test_the_real_network_agrees_between_command_and_python(ease, models):
    write_cloud(Path("small.laz"), village(side=24)[0])
    ease("predict", "small.laz", "-o", "out.laz", "--model", models["whole"])
    result = package.Segmenter.load(models["whole"]).predict(package.read_cloud("small.laz"))
    assert result.instance.dtype == np.int32 and result.instance.max() >= 0
    assert np.array_equal(result.instance, instances("out.laz"))


def test_tiles_in_threads_equal_tiles_in_turn(models):
    cloud, threads = village(side=48)[0], torch.get_num_threads()
    real, results = package.Segmenter.load(models["tiled"], "cpu"), []
    try:
        for count in 1, 2:
            torch.set_num_threads(count)
            results.append(real.predict(cloud).instance)
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(threads)
    assert results[0].max() > 0 and np.array_equal(*results)


@pytest.mark.parametrize(
    ("matrix", "options"),
    [
        (np.eye(3), []),
        ([[1, 0, 0], [0, 0, 1], [0, -1, 0]], []),
        ([[0, 0, -1], [1, 0, 0], [0, -1, 0]], ["--up", "-x"]),
        (np.eye(3) / 0.3048, ["--units", "ft"]),
        (np.eye(3) * 1000, ["--units", "mm"]),
    ],
)
def test_the_model_sees_the_same_points_however_they_were_saved(
    ease, models, windows, truth, matrix, options
):
    cloud = village()[0]
    xyz = np.concatenate([cloud.xyz, [[np.nan] * 3, [-1000, -700, -300]]]) @ np.transpose(matrix)
    rgb = np.concatenate([cloud.rgb, cloud.rgb[:2]])
    write_cloud(Path("saved.ply"), PointCloud(xyz, rgb, origin=np.array([6e5, 5e6, 300])))
    ease("predict", "village.ply", "-o", "plain.ply", "--model", models["whole"])
    ease("predict", "saved.ply", "-o", "out.ply", "--table", "--model", models["whole"], *options)
    assert np.allclose(windows[0].xyz, windows[1].xyz, atol=1e-5)
    out = PlyData.read("out.ply")["vertex"].data
    assert same_objects(out["scalar_instance"], np.append(truth, [-1, -1]))
    row = next(csv.DictReader(Path("out.csv").read_text("utf-8").splitlines()))
    for axis in "xyz":
        mean = out[axis][out["scalar_instance"] == 0].mean()
        assert float(row[f"centroid_{axis}"]) == pytest.approx(mean, abs=1e-3)


def test_a_model_without_an_up_axis_gets_the_cloud_unturned(ease, models, windows):
    cloud = village()[0]
    write_cloud(Path("y.ply"), replace(cloud, xyz=cloud.xyz[:, [0, 2, 1]]))
    ease("predict", "y.ply", "-o", "out.ply", "--model", models["tumbled"])
    assert np.ptp(windows[0].xyz, axis=0).argmin() == 1


def test_millimetres_are_refused_with_the_way_out(ease, models):
    cloud = village()[0]
    write_cloud(Path("mm.ply"), replace(cloud, xyz=cloud.xyz * 1000))
    said = ease("predict", "mm.ply", "-o", "out.ply", "--model", models["whole"], ok=False)
    assert "--units mm" in said.stderr and listing() == ["mm.ply"]


def test_the_model_is_chosen_for_each_file(ease, models, windows, truth, monkeypatch):
    load, names = segmenter.load_model, []
    monkeypatch.setattr(
        segmenter, "load_model", lambda n, *_: names.append(n) or load(models["whole"])
    )
    cloud = village()[0]
    write_cloud(Path("room.las"), replace(cloud, xyz=cloud.xyz / 10))
    said = ease("predict", "village.ply", "room.las", "-o", "out")
    assert names == ["aerial", "indoor"]
    assert "room.las: using the indoor model, because it measures 6.3 x 6.3" in said.stderr


@pytest.mark.parametrize("suffix", [".ply", ".laz"])
@pytest.mark.parametrize("count", [0, 1, 300])
def test_no_objects_is_a_result(ease, models, windows, suffix, count):
    xyz = np.random.default_rng(0).random((count, 3), np.float32)
    write_cloud(Path("in" + suffix), PointCloud(xyz))
    ease("predict", "in" + suffix, "-o", "out" + suffix, "--table", "--model", models["whole"])
    assert instances("out" + suffix).tolist() == [-1] * count
    assert Path("out.csv").read_text().startswith("instance,class,score,points,centroid_x")


def test_a_bad_file_does_not_stop_the_batch(ease, models, windows, truth):
    Path("cut.ply").write_bytes(Path("village.ply").read_bytes()[:-9])
    inputs = "cut.ply", "missing.laz", "village.ply"
    said = ease("predict", *inputs, "-o", "out", "--model", models["whole"], ok=False)
    assert [line.split()[1] for line in said.stderr.splitlines()] == ["cut.ply", "missing.laz"]
    assert [path.name for path in Path("out").iterdir()] == ["village.ply"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["village.ply", "-o", "out.xyz"], "extension"),
        (["village.ply", "copy/village.ply", "-o", "out"], "both be written"),
        (["village.ply", "village.laz", "-o", "out", "--table"], "both be written"),
        (["village.ply", "b.ply", "-o", "village.ply"], "has to be a folder"),
        (["village.ply", "-o", "out.ply", "--up", "w"], "--up"),
        (["village.ply", "-o", "out.ply", "--units", "yd"], "--units"),
        (["village.ply", "b.ply", "-o", "out", "--model", "none"], "No model file"),
    ],
)
def test_mistakes_get_one_line(ease, truth, words, cause):
    (line,) = ease("predict", *words, ok=False).stderr.splitlines()
    assert cause in line and listing() == ["village.ply"]


def test_ctrl_c_keeps_finished_tiles_but_no_output(ease, models, windows, truth, monkeypatch):
    command = "predict", "village.ply", "-o", "out.laz", "--model", models["tiled"]
    ease(*command)
    tiles, expected = len(windows), Path("out.laz").read_bytes()
    Path("out.laz").unlink()

    def interrupted(model, cloud):
        if len(windows) == tiles + 3:
            raise KeyboardInterrupt
        return windows.append(cloud) or find_blobs(cloud)

    with monkeypatch.context() as patch:
        patch.setattr(inference, "segment", interrupted)
        ease(*command, ok=False)
    assert listing() == [".out.laz.tiles", "village.ply"]
    assert f"3 of {tiles} tiles are done" in ease(*command).stderr
    assert len(windows) == 2 * tiles and Path("out.laz").read_bytes() == expected
    assert listing() == ["out.laz", "village.ply"]


def test_a_full_disk_spares_the_input_and_stale_tiles_are_not_reused(
    ease, models, windows, truth, monkeypatch
):
    def full(*_, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    command = "predict", "village.ply", "-o", "village.ply", "--model", models["tiled"]
    before = Path("village.ply").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "write", full)
        assert "No space left" in ease(*command, ok=False).stderr
    assert listing() == [".village.ply.tiles", "village.ply"]
    assert Path("village.ply").read_bytes() == before
    cloud, truth = village(seed=1)
    write_cloud(Path("village.ply"), cloud)
    assert "Resuming" not in ease(*command).stderr
    assert same_objects(instances("village.ply"), truth)


def two_processes(words, **last_environment):
    """Start them as torchrun does, and return their exit statuses."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    shared |= {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tests.predict.blobs", *map(str, words), "--device", "cpu"]
    processes = [
        subprocess.Popen(command, env=os.environ | shared | {"RANK": str(rank)} | extra)
        for rank, extra in enumerate([{}, last_environment])
    ]
    try:
        return [process.wait(timeout=180) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_two_processes_share_tiles_and_survive_a_kill(ease, models, windows, truth):
    ease("predict", "village.ply", "-o", "alone.ply", "--model", models["tiled"])
    command = "predict", "village.ply", "-o", "out.ply", "--model", models["tiled"]
    assert all(two_processes(command, KILL_AFTER="2")) and not Path("out.ply").exists()
    assert two_processes(command) == [0, 0]
    assert Path("out.ply").read_bytes() == Path("alone.ply").read_bytes()
    calls = [len(Path(f"calls{rank}").read_text()) for rank in range(2)]
    assert sum(calls) == len(windows) and min(calls) >= 2


def test_two_processes_share_files(ease, models, truth):
    Path("bad.ply").write_text("no cloud")
    for name in "a.ply", "b.ply":
        Path(name).write_bytes(Path("village.ply").read_bytes())
    command = "predict", "bad.ply", "a.ply", "b.ply", "-o", "out", "--model", models["whole"]
    assert two_processes(command) == [1, 0]
    assert all(same_objects(instances(f"out/{name}.ply"), truth) for name in "ab")
    assert Path("calls0").read_text() == Path("calls1").read_text() == "."


def test_reading_a_cloud_needs_no_torch(truth, tmp_path):
    script = "import ease, sys; ease.read_cloud(sys.argv[1]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, tmp_path / "village.ply"], check=True, cwd=ROOT)


def test_every_public_sample_file_comes_back(ease, models, windows, test_data):
    files = [path for path in (test_data / "formats").glob("*/*") if path.stat().st_size < 3e6]
    files = [path for path in files if path.suffix in (".ply", ".las", ".laz")]
    said = ease("predict", *files, "-o", "out", "--model", models["whole"], "--up", "z", ok=False)
    refused = {p.name for p in files if not Path("out", p.name.replace(".copc", "")).exists()}
    assert refused == {"pdrf7-v4-1.4.laz", "simple-laszip-compressor-version-1.2r0.laz"}
    assert said.stderr.count("Error:") == 2


@pytest.mark.parametrize("out", ["village.ply", "."])
def test_a_table_replaces_only_our_own(ease, models, windows, truth, out):
    words = "predict", "village.ply", "-o", out, "--table", "--model", models["whole"]
    Path("village.csv").write_text("tree,dbh\n1,30\n")
    assert "village.csv" in ease(*words, ok=False).stderr
    assert Path("village.csv").read_text() == "tree,dbh\n1,30\n"
    assert not windows
    Path("village.csv").unlink()
    ease(*words)
    ease(*words)


def test_labelling_ahead_changes_nothing_and_ends_with_a_failed_write(
    ease, models, windows, truth, monkeypatch
):
    words = "predict", "village.ply", "--model", models["tiled"], "--table", "-o"
    ease(*words, "whole.laz")
    for module in ("ply", "source"):
        monkeypatch.setattr(f"ease.io.{module}.CHUNK_POINTS", 5000)
    monkeypatch.setattr(source, "CACHE_BYTES", 0)
    ease(*words, "ahead.laz")
    assert np.array_equal(instances("ahead.laz"), instances("whole.laz"))

    kept = []  # as a batch keeps its errors, and with them their frames

    def fail(*_, **__):
        kept.append(OSError(errno.ENOSPC, "No space left on device"))
        raise kept[-1]

    monkeypatch.setattr(Writer, "write", fail)
    ease(*words, "failed.laz", ok=False)
    assert kept and not [each for each in threading.enumerate() if each.name.startswith("ahead")]
