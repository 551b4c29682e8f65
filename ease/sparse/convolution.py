"""Sparse convolution as a layer, the same on every backend."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ease.sparse.backend import Epilogue
from ease.sparse.pyramid import KernelMap


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
        context.save_for_backward(rows, weight)
        context.kernel_map = kernel_map
        return kernel_map.forward.backend.convolve(
            rows, weight, kernel_map.forward.plan, Epilogue()
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        rows, weight = context.saved_tensors
        forward, reverse = context.kernel_map.forward, context.kernel_map.reverse
        for_rows = for_weight = None
        if context.needs_input_grad[0]:
            turned = (weight.flip(0) if forward is reverse else weight).transpose(1, 2)
            for_rows = reverse.backend.convolve(gradient, turned, reverse.plan, Epilogue())
        if context.needs_input_grad[1]:
            for_weight = forward.backend.weight_gradient(rows, gradient, forward.plan)
        return for_rows, for_weight, None


def convolve(rows: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
    """Rows [inputs, in] and weight [offsets, in, out] give [outputs, out]."""
    return _Convolve.apply(rows, weight, kernel_map)


class SparseConv(nn.Module):
    """A convolution without bias. Its kernel_map make it submanifold, strided or transposed."""

    def __init__(self, inputs: int, outputs: int, size: int = 3) -> None:
        super().__init__()
        self.size = size
        # A plain matrix, [offsets * inputs, outputs], so that any optimiser can take it.
        self.weight = nn.Parameter(torch.empty(size**3 * inputs, outputs))
        bound = 1 / math.sqrt(len(self.weight))
        nn.init.uniform_(self.weight, -bound, bound)

    def forward(
        self,
        rows: Tensor,
        kernel_map: KernelMap,
        norm: nn.BatchNorm1d | None = None,
        residual: Tensor | None = None,
        relu: bool = False,
    ) -> Tensor:
        """Convolve, normalise, add the residual and rectify: one pass over memory at inference."""
        weight = self.weight.unflatten(0, (self.size**3, -1))
        if torch.is_autocast_enabled(rows.device.type):
            rows = rows.to(torch.get_autocast_dtype(rows.device.type))
        if torch.is_grad_enabled() or self.training:
            rows = convolve(rows, weight, kernel_map)
            rows = rows if norm is None else normalise(rows, norm)
            rows = rows if residual is None else rows + residual
            return rows.relu_() if relu else rows
        scale, shift = (None, None) if norm is None else _fold(norm)
        table = kernel_map.forward
        epilogue = Epilogue(scale, shift, residual, relu)
        return table.backend.convolve(rows, weight, table.plan, epilogue)


def normalise(rows: Tensor, norm: nn.BatchNorm1d, relu: bool = False) -> Tensor:
    """Batch norm that also takes a tiny scene, whose coarse levels hold a single voxel."""
    rows = (
        nn.BatchNorm1d.forward(norm, rows) if len(rows) > 1 else Epilogue(*_fold(norm)).apply(rows)
    )
    return rows.relu_() if relu else rows


def _fold(norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return scale, norm.bias - norm.running_mean.clone() * scale
