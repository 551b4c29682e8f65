import os
import subprocess
import sys
from pathlib import Path

import pytest

from ease_cli import startup
from tests.datasets.test_own_data import write_rooms


@pytest.mark.parametrize(
    "words",
    [
        "prepare mine",
        "edges --dataset mine",
        "edges a.ply -o b.ply --instance-field id",
        "export --dataset mine -o a.zip",
    ],
)
def test_commands_listen_for_compiling_before_they_work(ease, monkeypatch, words):
    calls = []
    monkeypatch.setattr(startup, "_announce_compiling", lambda: calls.append(words))
    ease(*words.split(), ok=False)
    assert calls


def test_compiling_for_workers_is_announced_once(ease, tmp_path):
    write_rooms("a.ply", "b.ply")
    words = "prepare mine --source scans --instance-field id --workers 2"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    environment["PYTHONPATH"] = str(Path(__file__).parents[1])
    command = [sys.executable, "-m", "ease_cli", *words.split()]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stderr.count(startup.COMPILING) == 1


def test_triton_is_collected_at_exit_and_so_reports_no_leaks():
    pytest.importorskip("triton")
    script = "from ease_cli.startup import quick_imports\nwith quick_imports(): import triton"
    root = Path(__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, check=True)
    assert done.stderr == b""
