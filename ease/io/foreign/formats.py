"""Which module reads which file. Each has a function `read`, and is imported when needed."""

from importlib import import_module
from pathlib import Path

from ease.core.errors import EaseError
from ease.io.source import CloudFile

INSTALL_FORMATS = 'in the project\'s folder, run `pip install ".[formats]"`'
READERS = {
    **{f".{name}": name for name in ("e57", "pcd", "npy", "obj", "glb")},
    **dict.fromkeys((".xyz", ".pts", ".txt", ".csv"), "text"),
}
_SIGNATURES = {b"ASTM-E57": "e57", b"# .PCD": "pcd", b"\x93NUMPY": "npy", b"glTF": "glb"}


def open_foreign(path: Path, start: bytes) -> CloudFile:
    """The file's first bytes decide, and else its extension."""
    signed = (name for signature, name in _SIGNATURES.items() if start.startswith(signature))
    if (name := next(signed, READERS.get(path.suffix.lower()))) is None:
        raise EaseError(
            f"is not a PLY, LAS or LAZ file, nor one of {' '.join(READERS)}; "
            "convert it with CloudCompare or PDAL."
        )
    try:
        reader = import_module(f"ease.io.foreign.{name}")
    except ModuleNotFoundError as error:
        raise EaseError(f"needs {error.name} to be read; {INSTALL_FORMATS}.") from None
    return reader.read(path)
