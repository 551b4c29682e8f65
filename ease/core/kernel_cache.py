"""Keeps numba from running a cached kernel whose sources have changed.

numba compiles helpers and constants into a kernel, but watches only the kernel's own file. Here,
the cache files of this package's kernels are also named after all that their module imports from
the package, directly or not. Other packages' kernels are left alone.
"""

import os
import re
import sys
import time
from functools import cache
from importlib.util import source_hash
from pathlib import Path
from typing import Any

_PACKAGE = "ease"
_IMPORT = re.compile(
    rf"^(?:import ({_PACKAGE}[\w.]*)|from ({_PACKAGE}[\w.]*) import (\([^)]*\)|.*))", re.MULTILINE
)
_STARTED = time.time()


def watch_kernel_sources() -> None:
    """Takes effect once numba is imported, which is too slow to do here."""
    _NumbaWatcher.find_spec()
    sys.meta_path.insert(0, _NumbaWatcher())


class _NumbaWatcher:
    """An import finder that finds nothing. It only notices that numba's cache has been loaded."""

    @staticmethod
    def find_spec(*_: Any, **__: Any) -> None:
        if cache_class := getattr(sys.modules.get("numba.core.caching"), "CacheImpl", None):
            _extend_file_names(cache_class)


@cache
def _extend_file_names(cache_class: Any) -> None:
    initialise = cache_class.__init__

    def initialise_with_digest(self: Any, kernel: Any) -> None:
        initialise(self, kernel)
        if str(kernel.__module__).startswith(f"{_PACKAGE}."):
            self._filename_base += f".{_sources_digest(kernel.__module__)}"

    cache_class.__init__ = initialise_with_digest


def _sources_digest(module: str) -> str:
    """Of a module and all that it imports from the package at its top level."""
    digests: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        file = getattr(sys.modules.get(name), "__file__", None)  # not every name is a module
        if file and name not in digests:
            digests[name], imported = _scan(Path(file), Path(file).stat().st_mtime)
            waiting += imported
    return source_hash(b"".join(digests.values())).hex()


@cache
def _scan(path: Path, modified: float) -> tuple[bytes, list[str]]:
    """A file's digest, and the names that it imports."""
    source, imported = path.read_bytes(), []
    for plain, parent, members in _IMPORT.findall(source.decode()):
        imported.append(plain or parent)
        imported += [f"{parent}.{member}" for member in re.findall(r"\w+", members)]
    # If it was edited under this process, either version may be running: share no cache.
    return os.urandom(8) if _STARTED < modified <= time.time() else source_hash(source), imported
