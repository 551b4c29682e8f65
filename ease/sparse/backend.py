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
# A voxel fills one of the 2x2x2 slots of its parent. `>> SLOT_BITS` and `& SLOT_MASK` are the
# quotient and remainder by SLOTS, without the cost of dividing.
SLOT_BITS = 3
SLOTS = 1 << SLOT_BITS
SLOT_MASK = SLOTS - 1

_TRIAL_TOLERANCE = 0.01  # relative
_HOW_TO_INSTALL = {"spconv": "install ease's `cuda` extra", "triton": "`pip install triton`"}


@dataclass(frozen=True)
class Epilogue:
    """`relu(sum * scale + shift + residual)`, each part optional, applied as rows are written."""

    scale: Tensor | None = None  # [out]
    shift: Tensor | None = None  # [out]
    residual: Tensor | None = None  # [outputs, out]
    relu: bool = False

    def apply(self, features: Tensor) -> Tensor:
        if self.scale is not None:
            features = features * self.scale
        if self.shift is not None:
            features = features + self.shift
        if self.residual is not None:
            features = features + self.residual
        return features.relu() if self.relu else features


class Backend(Protocol):
    """A module. A kernel map's `indices` are int32 [offsets, outputs]: the row read, or -1."""

    def descend(self, coarse: Tensor, children: Tensor, place: Tensor, steps: Tensor) -> Tensor:
        """A level's submanifold kernel map [offsets, voxels], from the level above.

        `coarse` [27, parents] is that level's 3x3x3 map, and `children` [8, parents] holds the
        voxel in each slot of a parent. `place` [voxels] is `SLOTS * parent + slot`. `steps`
        [offsets, 8] says where a slot's neighbour lies: `SLOTS * (offset in coarse) + (its slot)`.
        """

    def plan(self, indices: Tensor) -> Any:
        """The kernel map in the form that this backend's kernels read."""

    def convolve(self, features: Tensor, weight: Tensor, plan: Any, epilogue: Epilogue) -> Tensor:
        """Output i is the sum over offsets k of `features[indices[k, i]] @ weight[k]`."""

    def weight_gradient(self, features: Tensor, gradient: Tensor, plan: Any) -> Tensor:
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
    features, weight, gradient = (torch.randn(shape, generator=generator) for shape in shapes)
    indices = torch.randint(-100, 100, (27, 150), generator=generator).clamp(min=-1).int()

    def results(backend: Backend, device: torch.device) -> list[Tensor]:
        plan = backend.plan(indices.to(device))
        with torch.autocast(device.type, enabled=False):
            return [
                backend.convolve(features.to(device), weight.to(device), plan, Epilogue()).cpu(),
                backend.weight_gradient(features.to(device), gradient.to(device), plan).cpu(),
            ]

    expected = results(load_backend("torch"), torch.device("cpu"))
    for found, truth in zip(results(backend, device), expected, strict=True):
        if not (found - truth).norm() < _TRIAL_TOLERANCE * truth.norm():
            raise ArithmeticError("its results are wrong")
