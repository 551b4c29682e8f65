"""What a sparse convolution backend provides, and which one a device gets."""

import os
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, Protocol

import torch
from torch import Tensor

from ease.errors import EaseError

BACKENDS = ("torch", "numba")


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
        raise EaseError(f"Unknown backend {name!r}; set EASE_BACKEND to {' or '.join(BACKENDS)}.")
    return import_module(f"ease.sparse.{name}_backend")


def default_backend(device: torch.device) -> Backend:
    default = "numba" if device.type == "cpu" else "torch"
    return load_backend(os.environ.get("EASE_BACKEND") or default)
