"""Reading a file of `torch.save` without importing or calling anything that it names.

torch's own safe loader refuses Lightning's files, which hold pickled settings objects. Here every
such object becomes an inert `Placeholder`, and tensors are read only when they are asked for.
"""

import pickle
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch
from torch import Tensor

from ease.core.errors import EaseError

_NUMBER_TYPES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
}
# What the zip reader, the unpickler and `as_strided` raise on a damaged file.
_DAMAGE = (
    *(BadZipFile, zlib.error, pickle.UnpicklingError, EOFError, MemoryError, OverflowError),
    *(AttributeError, LookupError, RuntimeError, TypeError, ValueError),
)


class Placeholder(dict[Any, Any]):
    """Stands for an object of any class, and keeps what it would have been made from."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def extend(self, items: Any) -> None:
        """Pickle fills list-like objects through this."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        return type(name, (Placeholder,), {})

    def persistent_load(self, storage: Any) -> Any:
        return storage


def _tensor(entry: Placeholder, storage: Callable[[str], bytearray]) -> Tensor:
    (_, kind, key, *_), offset, shape, strides, *_ = entry.arguments
    numbers = torch.frombuffer(storage(key), dtype=_NUMBER_TYPES[kind.__name__])
    return numbers.as_strided(shape, strides, offset)


class TorchFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise EaseError(f"There is no checkpoint file at {path}.")
        with self._opened() as archive:
            if packed := [name for name in archive.namelist() if name.endswith((".ckpt", ".pth"))]:
                seen = " They were trained on the validation scenes too."
                raise EaseError(
                    f"{path} holds checkpoints; unpack it, and import one such as {packed[0]}."
                    + (seen if "stpls3d_benchmark" in packed[0] else "")
                )
            (index,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            self._folder = index.removesuffix(".pkl")
            with archive.open(index) as stream:
                self.content: Any = _Unpickler(stream).load()

    def tensors(self, entries: dict[str, Any]) -> dict[str, Tensor]:
        """The values of these parts of `content`."""
        with self._opened() as archive:

            @cache  # many tensors may be views of one storage
            def storage(key: str) -> bytearray:
                return bytearray(archive.read(f"{self._folder}/{key}"))

            return {name: _tensor(entry, storage) for name, entry in entries.items()}

    @contextmanager
    def _opened(self) -> Iterator[ZipFile]:
        try:
            with ZipFile(self.path) as archive:
                yield archive
        except _DAMAGE:
            raise EaseError(
                f"{self.path} is not a checkpoint of PyTorch 1.6 or later, or is damaged; "
                "download it again."
            ) from None
