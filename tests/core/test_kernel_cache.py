"""Each run is a new process, on a copy of the package's root with three small modules added."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ease

CONSTANTS = "STEP = 1\n"
HELPER = """
from numba import njit
from ease.constants import STEP

@njit
def advance(value):
    return value + STEP
"""
CALLER = """
from numba import njit
from ease.core import (
    errors,
    helper,
)

@njit(cache=True)
def kernel(value):
    return helper.advance(value)
"""
RUN = "from ease.caller import kernel; print(kernel(10), len(kernel.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    source, copy = Path(ease.__file__).parent, tmp_path / "ease"
    shutil.copytree(source / "core", copy / "core", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(source / "__init__.py", copy)
    for name, text in {"constants": CONSTANTS, "core/helper": HELPER, "caller": CALLER}.items():
        (copy / f"{name}.py").write_text(text)
    return copy


def run(package, first="pass"):
    """The kernel's result, and whether it came from the cache."""
    command = [sys.executable, "-B", "-c", f"{first}; {RUN}"]
    environment = os.environ | {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": ""}
    printed = subprocess.check_output(command, cwd=package.parent, env=environment)
    result, hits = map(int, printed.split())
    return result, bool(hits)


@pytest.mark.parametrize("first", ["pass", "import numba"], ids=["ease first", "numba first"])
def test_a_kernel_is_compiled_again_exactly_when_its_sources_change(package, first):
    assert run(package, first) == (11, False)
    (package / "core/files.py").write_text("")
    assert run(package, first) == (11, True)
    (package / "core/helper.py").write_text(HELPER.replace("+", "-"))
    assert run(package, first) == (9, False)
    (package / "constants.py").write_text("STEP = 2\n")
    assert run(package, first) == (8, False)


def test_an_edit_under_a_running_process_does_not_spoil_the_cache(package):
    edit = "import ease.core.helper; open('ease/constants.py', 'w').write('STEP = 2')"
    assert run(package, edit) == (11, False)
    assert run(package) == (12, False)
