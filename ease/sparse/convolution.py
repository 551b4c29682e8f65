"""Sparse convolution as a layer, the same on every backend."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ease.sparse.backend import Epilogue
from ease.sparse.pyramid import KernelMap


def _run(features: Tensor, weight: Tensor, kernel_map: KernelMap, epilogue: Epilogue) -> Tensor:
    """Compiled kernels read by address, so a wrong shape has to be caught before any of them."""
    offsets, output_count = kernel_map.forward.rows.shape
    input_count = kernel_map.reverse.rows.shape[1]
    _, inputs, outputs = weight.shape
    for name, tensor, shape in (
        ("weight", weight, (offsets, inputs, outputs)),
        ("features", features, (input_count, inputs)),
        ("scale", epilogue.scale, (outputs,)),
        ("shift", epilogue.shift, (outputs,)),
        ("residual", epilogue.residual, (output_count, outputs)),
    ):
        if tensor is not None and tensor.shape != shape:
            raise RuntimeError(f"expected {name} of shape {list(shape)}, not {list(tensor.shape)}")
    return kernel_map.forward.backend.convolve(features, weight, kernel_map.forward.plan, epilogue)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
        context.save_for_backward(features, weight)
        context.kernel_map = kernel_map
        return _run(features, weight, kernel_map, Epilogue())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        features, weight = context.saved_tensors
        forward, reverse = context.kernel_map.forward, context.kernel_map.reverse
        for_features = for_weight = None
        if context.needs_input_grad[0]:
            mirrored = weight.flip(0) if forward is reverse else weight
            transposed = mirrored.transpose(1, 2)  # [offsets, out, in]
            for_features = reverse.backend.convolve(gradient, transposed, reverse.plan, Epilogue())
        if context.needs_input_grad[1]:
            for_weight = forward.backend.weight_gradient(features, gradient, forward.plan)
        return for_features, for_weight, None


def convolve(features: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
    """Features [inputs, in] and weight [offsets, in, out] give [outputs, out]."""
    return _Convolve.apply(features, weight, kernel_map)


class SparseConv(nn.Module):
    """A convolution without bias. Its kernel map makes it submanifold, strided or transposed."""

    def __init__(self, inputs: int, outputs: int, size: int = 3) -> None:
        super().__init__()
        self.size = size
        # A plain matrix, [offsets * inputs, outputs], so that any optimiser can take it.
        self.weight = nn.Parameter(torch.empty(size**3 * inputs, outputs))
        bound = 1 / math.sqrt(len(self.weight))
        nn.init.uniform_(self.weight, -bound, bound)

    def forward(
        self,
        features: Tensor,
        kernel_map: KernelMap,
        norm: nn.BatchNorm1d | None = None,
        residual: Tensor | None = None,
        relu: bool = False,
    ) -> Tensor:
        """Convolve, normalise, add the residual and rectify: one pass over memory at inference."""
        weight = self.weight.unflatten(0, (self.size**3, -1))  # [offsets, in, out]
        if torch.is_autocast_enabled(features.device.type):
            features = features.to(torch.get_autocast_dtype(features.device.type))
        if torch.is_grad_enabled() or self.training:
            features = convolve(features, weight, kernel_map)
            features = features if norm is None else normalise(features, norm)
            features = features if residual is None else features + residual
            return features.relu_() if relu else features
        scale, shift = (None, None) if norm is None else _fold(norm)
        return _run(features, weight, kernel_map, Epilogue(scale, shift, residual, relu))


def normalise(features: Tensor, norm: nn.BatchNorm1d, relu: bool = False) -> Tensor:
    """Batch norm that also takes a tiny scene, whose coarse levels hold a single voxel."""
    if len(features) > 1:
        features = nn.BatchNorm1d.forward(norm, features)
    else:
        features = Epilogue(*_fold(norm)).apply(features)
    return features.relu_() if relu else features


def _fold(norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    """The norm's running statistics and weights as one scale and one shift."""
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return scale, norm.bias - norm.running_mean.clone() * scale
