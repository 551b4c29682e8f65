import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_version(ease):
    assert re.fullmatch(r"ease \d+\.\d+\.\d+\n", ease("--version").stdout)


def test_the_shell_completes_commands_without_loading_the_library():
    script = (
        "import atexit, sys\nfrom ease_cli.main import main\nsys.argv = ['ease']\n"
        "atexit.register(lambda: print({'numpy', 'torch'} & sys.modules.keys()))\nmain()"
    )
    asked = {"_EASE_COMPLETE": "complete_bash", "COMP_WORDS": "ease pred", "COMP_CWORD": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=os.environ | asked, capture_output=True
    )
    assert done.stdout.split() == [b"predict", b"set()"]
