"""Settings of the whole process, which the commands may change but the library must not."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # mallopt's parameters


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks, where it would return them and fault each page in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 256 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 512 << 20)
        libc.mallopt(_ARENA_MAX, 1)  # or what one thread frees is of no use to another


def wait_briefly_for_threads() -> None:
    """By default OpenMP spins while a thread has no core, which is ruinous on a busy machine."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
