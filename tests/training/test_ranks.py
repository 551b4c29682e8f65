"""Two gloo processes on loopback, under the real torchrun."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

from tests.training.boxes import prepare, train_words

# Keeps each rank's final weights. With KILL_AT set, rank 1 dies once, at that step.
WATCHED = """
import os, pathlib, signal
from safetensors.torch import save_file
from ease.training import loop
from ease_cli.main import main

loop._SAVE_SECONDS = -1
step, died = loop.Trainer.step, pathlib.Path("died")

def watched_step(trainer, batches):
    rank = trainer.ranks.rank
    if rank == 1 and str(trainer.state.steps) == os.environ.get("KILL_AT") and not died.exists():
        died.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    values = step(trainer, batches)
    save_file(dict(trainer.network.named_parameters()), f"rank{rank}.safetensors")
    return values

loop.Trainer.step = watched_step
main()
"""


def torchrun(*words, check=True, **environment):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--nnodes=1"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | environment
    command = [sys.executable, *launch, *words]
    return subprocess.run(command, env=environment, check=check, timeout=600).returncode


def equal(first, second):
    one, other = load_file(first), load_file(second)
    return all(torch.equal(one[name], other[name]) for name in one)


def test_ranks_stay_in_step_survive_a_kill_and_score_like_one_process(ease, tmp_path):
    prepare(ease, tmp_path, empty=3)
    Path("watched.py").write_text(WATCHED)
    words = ["watched.py", *train_words(steps=40), "--set", "train.batch=1", "--resume"]
    torchrun(*words, "--out", "unbroken")
    assert equal("rank0.safetensors", "rank1.safetensors")

    assert torchrun(*words, check=False, KILL_AT="25") != 0
    torchrun(*words)
    assert equal("unbroken/last.safetensors", "runs/boxes/last.safetensors")

    torchrun("-m", "ease_cli", "eval", "--dataset", "boxes", "--json", "two.json")
    ease("eval", "--dataset", "boxes", "--json", "one.json")
    one, two = (json.loads(Path(f"{name}.json").read_text()) for name in ("one", "two"))
    assert one == two
    assert one["any_class"]["ap25"] > 0
