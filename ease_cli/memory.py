"""The C allocator's habits, which decide much of the speed of a network on a CPU."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's parameters


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks, where it would return them and fault each page in again.

    This affects the whole process, so the commands call it and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 256 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 512 << 20)
