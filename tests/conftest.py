import gc
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from ease_cli.main import main
from ease_cli.process import wait_briefly_for_threads
from ease_cli.startup import COMPILING

wait_briefly_for_threads()  # two processes share the cores
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def test_data():
    """The folder of oracles and real files, which is not part of the project."""
    if "EASE_TEST_DATA" not in os.environ:
        pytest.skip("EASE_TEST_DATA is not set")
    return Path(os.environ["EASE_TEST_DATA"]).resolve()


@pytest.fixture
def ease(tmp_path, monkeypatch, capsys):
    """Run the real command in this process, inside an empty folder. `ok=False` expects failure."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EASE_DATA", raising=False)

    def run(*words, ok=True):
        monkeypatch.setattr(sys, "argv", ["ease", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        gc.unfreeze()  # a command expects to exit, and would leave its garbage here for good
        stdout, stderr = capsys.readouterr()
        outcome = Outcome(stop.value.code or 0, stdout, stderr.replace(COMPILING + "\n", ""))
        assert (outcome.status == 0) == ok, outcome
        return outcome

    return run
