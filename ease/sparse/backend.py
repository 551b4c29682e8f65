"""What a sparse convolution backend provides, and which one a device gets."""

import os
import warnings
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Protocol

import torch
from torch import Tensor

from ease.core.errors import EaseError

BACKENDS = ("torch", "numba", "spconv", "triton")
_HOW_TO_INSTALL = {"spconv": "install ease's `cuda` extra", "triton": "`pip install triton`"}


@dataclass(frozen=True)
class Epilogue:
    """`relu(sum * scale + shift + residual)`, each part optional, applied as rows are written."""

    scale: Tensor | None = None
    shift: Tensor | None = None
    residual: Tensor | None = None
    relu: bool = False

    def apply(self, rows: Tensor) -> Tensor:
        if self.scale is not None:
            rows = rows * self.scale
        if self.shift is not None:
            rows = rows + self.shift
        if self.residual is not None:
            rows = rows + self.residual
        return rows.relu() if self.relu else rows


class Backend(Protocol):
    """A module. A table is int32 [offsets, outputs]: the input row read there, or -1."""

    def descend(self, coarse: Tensor, children: Tensor, place: Tensor, steps: Tensor) -> Tensor:
        """A level's neighbour table, from the 3x3x3 table of the level above.

        `place` is each voxel's `8 * parent + slot`. `steps[offset, slot]` is where that neighbour
        lies: `8 * (offset between the parents) + (its slot)`.
        """

    def plan(self, table: Tensor) -> Any:
        """The table in the form that this backend's kernels read."""

    def convolve(self, rows: Tensor, weight: Tensor, plan: Any, epilogue: Epilogue) -> Tensor:
        """Output i is the sum over offsets k of `rows[table[k, i]] @ weight[k]`."""

    def weight_gradient(self, rows: Tensor, gradient: Tensor, plan: Any) -> Tensor:
        """The gradient of `convolve` for its weight, [offsets, in, out]."""


@cache
def load_backend(name: str) -> Backend:
    if name not in BACKENDS:
        raise EaseError(
            f"Unknown backend {name!r}; set EASE_BACKEND to one of {', '.join(BACKENDS)}."
        )
    if name in _HOW_TO_INSTALL and find_spec(name) is None:
        raise EaseError(f"{name} is not installed; {_HOW_TO_INSTALL[name]} or unset EASE_BACKEND.")
    return import_module(f"ease.sparse.{name}_backend")


def default_backend(device: torch.device) -> Backend:
    if name := os.environ.get("EASE_BACKEND"):
        return backend_for(name, device)
    if device.type == "cuda":
        return _cuda_default(device)
    return load_backend("numba" if device.type == "cpu" else "torch")


@cache
def backend_for(name: str, device: torch.device) -> Backend:
    """The named backend, once it is known to work on this device."""
    if name == "torch" or (name, device.type) == ("numba", "cpu"):
        return load_backend(name)
    # spconv has a CPU path and Triton an interpreter, both good only for testing.
    tests_on_cpu = name == "spconv" or (name == "triton" and "TRITON_INTERPRET" in os.environ)
    serves = name != "numba" if device.type == "cuda" else device.type == "cpu" and tests_on_cpu
    if name in BACKENDS and not serves:
        raise EaseError(f"The {name} backend does not run on {device.type}; unset EASE_BACKEND.")
    try:
        _try_out(load_backend(name), device)
    except EaseError:
        raise
    except Exception as error:  # drivers and compilers raise all kinds
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise EaseError(
            f"The {name} backend does not work on {device} ({cause}); set EASE_BACKEND=torch."
        ) from error
    return load_backend(name)


@cache
def _cuda_default(device: torch.device) -> Backend:
    if find_spec("spconv") is not None:
        try:
            return backend_for("spconv", device)
        except EaseError as error:
            warnings.warn(f"Using the slower torch backend. {error}", stacklevel=1)
    return load_backend("torch")


def _try_out(backend: Backend, device: torch.device) -> None:
    """Compare a small convolution with the reference, so that a faulty kernel is never used."""
    generator = torch.Generator().manual_seed(0)
    # Widths that no network has: spconv would keep the kernels that it tuned on so few rows.
    shapes = (100, 12), (27, 12, 20), (150, 20)
    rows, weight, gradient = (torch.randn(shape, generator=generator) for shape in shapes)
    table = torch.randint(-100, 100, (27, 150), generator=generator).clamp(min=-1).int()

    def results(backend: Backend, device: torch.device) -> list[Tensor]:
        plan = backend.plan(table.to(device))
        with torch.autocast(device.type, enabled=False):
            return [
                backend.convolve(rows.to(device), weight.to(device), plan, Epilogue()).cpu(),
                backend.weight_gradient(rows.to(device), gradient.to(device), plan).cpu(),
            ]

    expected = results(load_backend("torch"), torch.device("cpu"))
    for found, truth in zip(results(backend, device), expected, strict=True):
        if not (found - truth).norm() < 0.01 * truth.norm():
            raise ArithmeticError("its results are wrong")
