import shutil
import subprocess

import pytest

from tests.export.village import ORIGIN, village, write_raw, write_segmented


@pytest.fixture(scope="session")
def village_laz(tmp_path_factory):
    folder = tmp_path_factory.mktemp("village")
    xyz, instance = village()
    raw = write_raw(folder / "raw.las", xyz + ORIGIN, "EPSG:32632")
    return write_segmented(raw, folder / "village.laz", instance)


@pytest.fixture(scope="session")
def village_ply(tmp_path_factory):
    """The same scene with no CRS."""
    folder = tmp_path_factory.mktemp("village")
    xyz, instance = village()
    raw = write_raw(folder / "raw.las", xyz + ORIGIN)
    return write_segmented(raw, folder / "village.ply", instance)


@pytest.fixture
def program():
    """Run an outside program and return what it printed; skip the test if it is not on PATH."""

    def run(name, *words):
        if not shutil.which(name):
            pytest.skip(f"{name} is not on PATH")
        done = subprocess.run([name, *map(str, words)], capture_output=True, encoding="utf-8")
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
