"""Two gloo processes on loopback, under the real torchrun."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

from ease.training.checkpoint import Checkpoint
from tests.training.boxes import prepare, train_words

# Keeps each rank's final weights. Rank 1 runs out of memory at step 3, in mid-backward, when the
# first gradients are already on their way. TROUBLE names a signal that it gets at a later step.
WATCHED = """
import os, signal, torch
from safetensors.torch import save_file
from ease.core.devices import Ranks
from ease.training import exchange, trainer
from ease_cli.main import main

exchange._BUCKET_NUMBERS = 5000
step, start_average, sent = trainer.Trainer.step, Ranks.start_average, []
trouble, _, trouble_at = os.environ.get("TROUBLE", "").partition(" at ")

def watched_step(self, batches):
    rank, steps = self.ranks.rank, self.state.steps
    sent.clear()
    if rank == 1 and steps == 3:
        def run_out(gradient):
            hook.remove()
            assert sent, "the exchange did not overlap the backward pass"
            raise torch.OutOfMemoryError
        hook = self.network.backbone.stem.conv.weight.register_hook(run_out)
    if rank == 1 and str(steps) == trouble_at:
        os.kill(os.getpid(), getattr(signal, trouble))
    values = step(self, batches)
    floats = {n: t for n, t in self.network.state_dict().items() if t.is_floating_point()}
    save_file(floats, f"rank{rank}.safetensors")
    return values

trainer.Trainer.step = watched_step
Ranks.start_average = lambda *arguments: sent.append(None) or start_average(*arguments)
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

    assert torchrun(*words, check=False, TROUBLE="SIGTERM at 9") != 0
    assert Checkpoint.load(Path("runs/boxes")).state.steps == 10
    assert torchrun(*words, check=False, TROUBLE="SIGKILL at 25") != 0
    assert Checkpoint.load(Path("runs/boxes")).state.steps == 25
    torchrun(*words)
    assert equal("unbroken/last.safetensors", "runs/boxes/last.safetensors")

    torchrun("-m", "ease_cli", "eval", "--dataset", "boxes", "--json", "two.json")
    ease("eval", "--dataset", "boxes", "--json", "one.json")
    one, two = (json.loads(Path(f"{name}.json").read_text()) for name in ("one", "two"))
    assert one == two
    assert one["any_class"]["ap25"] > 0


# The signal has reached rank 1 and its loader's workers, and not yet rank 0.
LOST_LOADER = """
import itertools, signal
from ease.training import loader, trainer
from ease_cli.main import main

stream, step = loader.Batches.stream, trainer.Trainer.step

def ending(self, start, *others):
    yield from itertools.islice(stream(self, start, *others), 2 if start == 1 else None)
    signal.raise_signal(signal.SIGTERM)
    raise RuntimeError("DataLoader worker exited unexpectedly")

def watched_step(self, batches):
    with open(f"begun{self.ranks.rank}", "a") as file:
        print(self.state.steps, file=file)
    return step(self, batches)

loader.Batches.stream, trainer.Trainer.step = ending, watched_step
main()
"""


def test_no_rank_begins_a_step_that_a_stopped_one_has_no_batch_for(ease, tmp_path):
    """On a GPU it would wait for that rank's gradients until it was killed, and save nothing."""
    prepare(ease, tmp_path, step=0.07)
    Path("lost.py").write_text(LOST_LOADER)
    assert torchrun("lost.py", *train_words(steps=40), check=False) != 0
    assert Path("begun0").read_text().split() == ["0", "1"]
    assert Checkpoint.load(Path("runs/boxes")).state.steps == 2


SILENT_RANK = """
import os, pathlib, time
from ease.core.devices import process_group
from ease.core.errors import EaseError

with process_group("cpu") as everyone:
    ranks = everyone.with_timeout(0.05)
    time.sleep(600 * ranks.rank)
    try:
        ranks.most([1])
    except EaseError as error:
        pathlib.Path("said").write_text(str(error))
    os._exit(1)
"""


def test_a_rank_that_does_not_answer_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("silent.py").write_text(SILENT_RANK)
    torchrun("silent.py", check=False)
    assert "does not answer" in Path("said").read_text()
