"""What a sparse convolution backend provides, and which one a device gets."""

import os
import warnings
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import product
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

_CUDA_BACKENDS = ("triton", "spconv")  # in order of preference
_TRIAL_TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 1e-2}  # relative
# A stem and a deep layer. With their input gradients they take each of Triton's block sizes.
_TRIAL_WIDTHS = ((6, 32), (64, 160))
_TRIAL_OFFSETS, _TRIAL_ROWS = 27, 100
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
    if name == "spconv":  # it would keep the kernels that it tuned on the trial's few rows
        import_module("ease.sparse.spconv_backend").forget_tuning()
    return load_backend(name)


@cache
def _cuda_default(device: torch.device) -> Backend:
    causes = []
    for name in _CUDA_BACKENDS:
        try:
            return backend_for(name, device)
        except EaseError as error:
            causes.append(str(error).rpartition(";")[0])  # without the advice for a named backend
    warnings.warn(
        f"Using the slow torch backend. {'. '.join(causes)}. "
        "Install Triton or ease's `cuda` extra, or set EASE_BACKEND=torch to accept it.",
        stacklevel=1,
    )
    return load_backend("torch")


def _try_out(backend: Backend, device: torch.device) -> None:
    """Compare a few layers with the reference, so that a faulty kernel is never used."""
    reference, cpu = load_backend("torch"), torch.device("cpu")
    for widths, (dtype, tolerance) in product(_TRIAL_WIDTHS, _TRIAL_TOLERANCES.items()):
        with torch.autocast(device.type, enabled=False):
            found = _trial_layer(backend, device, dtype, *widths)
        expected = _trial_layer(reference, cpu, torch.float32, *widths)
        for ours, truth in zip(found, expected, strict=True):
            if not (ours.to(truth) - truth).norm() < tolerance * truth.norm():
                raise ArithmeticError("its results are wrong")


def _trial_layer(
    backend: Backend, device: torch.device, dtype: torch.dtype, inputs: int, outputs: int
) -> list[Tensor]:
    """A random layer's values with the whole epilogue, and both its gradients."""
    generator = torch.Generator().manual_seed(0)

    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).bfloat16().float().to(device)

    shape = _TRIAL_OFFSETS, _TRIAL_ROWS
    indices = torch.randint(-_TRIAL_ROWS, _TRIAL_ROWS, shape, generator=generator).clamp(min=-1)
    plan = backend.plan(indices.int().to(device))
    features, gradient = (draw(_TRIAL_ROWS, width).to(dtype) for width in (inputs, outputs))
    weight = draw(_TRIAL_OFFSETS, inputs, outputs)
    epilogue = Epilogue(draw(outputs), draw(outputs), gradient, relu=True)
    return [
        backend.convolve(features, weight, plan, epilogue),
        backend.convolve(gradient, weight.mT, plan, Epilogue()),
        backend.weight_gradient(features, gradient, plan),
    ]
