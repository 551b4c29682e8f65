"""Whole commands, each beside the least that any tool would have to do."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from benchmarks.large_laz import READ_AND_WRITE, write_survey
from benchmarks.timing import Row, run_process
from ease.io import write_cloud
from ease.simulate.indoor import simulate

ROOM = Path(__file__).resolve().parents[1] / "examples" / "room.ply"
EASE = (sys.executable, "-m", "ease_cli")
IMPORT_TORCH = "import torch", (sys.executable, "-c", "import torch")
NO_FLOOR = "", ()
# Run apart, because every command's peak memory would otherwise include this process's torch.
WRITE_CHECKPOINT = """
import torch
from standins.published import ease_state
torch.save({"model": ease_state(6)}, "published.pth")
"""


def _beside(floor: tuple[str, tuple], lines: dict[str, str], turns: int = 2) -> Iterator[Row]:
    """The first turn may compile kernels, so the fastest counts."""
    floor_name, floor_words = floor
    floor_seconds = min(run_process(*floor_words)[0] for _ in range(turns)) if floor_words else 0
    for label, line in lines.items():
        results = []
        for _ in range(turns):
            shutil.rmtree("fresh", ignore_errors=True)
            results.append(run_process(*EASE, *line.split()))
        yield Row(label, *min(results), floor_name, floor_seconds)


def small() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copy(ROOM, "room.ply")
        for seed in range(10):
            scene = simulate(900_000_100 + seed, catalogue={})
            write_cloud(Path(f"scans/{seed}.ply"), scene.cloud, {"object": scene.instance})
        prepare = "prepare own --source scans --instance-field object"
        run_process(*EASE, *prepare.split())
        run_process(sys.executable, "-c", WRITE_CHECKPOINT, PYTHONPATH=str(ROOM.parents[1]))
        with_torch = {
            "ease predict, the example room": "predict room.ply -o out.ply --table",
            "ease edges --model, the same": "edges room.ply -o edges.ply --model indoor",
            "ease eval, 2 rooms": "eval --dataset own --model indoor",
            "ease train, 10 steps": "train --dataset own --max-steps 10 --out fresh",
            "ease import, the ScanNet network": "import published.pth -o fresh/model.safetensors",
        }
        yield from _beside(IMPORT_TORCH, with_torch, turns=3)
        without = {
            "ease --help": "--help",
            "ease prepare, 10 rooms": f"{prepare} --data fresh",
            "ease edges, a room": "edges scans/0.ply -o edges.ply --instance-field object",
            "ease embed-texts, known words": "embed-texts chair table -o texts.safetensors",
        } | {
            f"ease export, room to .{to}": f"export out.ply -o x.{to}"
            for to in ("csv", "png", "html")
        }
        yield from _beside(NO_FLOOR, without)


def first() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        words = "predict", ROOM, "-o", "out.ply"
        cold, warm = (run_process(*EASE, *words, NUMBA_CACHE_DIR=folder) for _ in range(2))
        yield Row("ease predict, first run ever", *cold, "the second run", warm[0])


def large() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_survey(Path("in.laz"), 5_000_000, colour=True)
        floor = "reading and writing", (sys.executable, "-c", READ_AND_WRITE, "in.laz", "copy.laz")
        lines = {
            "ease predict, LAZ of 5 million points": "predict in.laz -o found/out.laz",
            "ease edges, the same": "edges found/out.laz -o edges.laz --instance-field instance",
            "ease prepare, the same": "prepare own --source found --instance-field instance",
        } | {
            f"ease export, the same to .{to}": f"export found/out.laz -o x.{to}"
            for to in ("csv", "gpkg", "html")
        }
        yield from _beside(floor, lines, turns=1)
