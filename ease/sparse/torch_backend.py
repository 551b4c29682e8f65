"""The reference backend: gather, multiply and add in plain torch, on any device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ease.sparse.backend import SLOT_BITS, SLOT_MASK, Epilogue


@dataclass(frozen=True)
class TorchPlan:
    pairs: list[tuple[Tensor, Tensor]]  # per offset: input rows and output rows
    output_count: int


def descend(coarse: Tensor, children: Tensor, place: Tensor, steps: Tensor) -> Tensor:
    step = steps[:, place & SLOT_MASK]  # [offsets, voxels]
    parent = coarse[step >> SLOT_BITS, place >> SLOT_BITS]  # of each neighbour, or -1
    return torch.where(parent >= 0, children[step & SLOT_MASK, parent], -1)


def plan(indices: Tensor) -> TorchPlan:
    present = indices >= 0
    counts = present.sum(1).tolist()
    offsets, outputs = present.nonzero(as_tuple=True)
    inputs = indices[offsets, outputs]
    pairs = list(zip(inputs.split(counts), outputs.split(counts), strict=True))
    return TorchPlan(pairs, indices.shape[1])


def convolve(features: Tensor, weight: Tensor, plan: TorchPlan, epilogue: Epilogue) -> Tensor:
    total = weight.new_zeros(plan.output_count, weight.shape[2])
    for matrix, (inputs, outputs) in zip(weight.to(features.dtype), plan.pairs, strict=True):
        products = features.index_select(0, inputs) @ matrix  # [pairs, out]
        total.index_add_(0, outputs, products.to(total.dtype))
    return epilogue.apply(total).to(features.dtype)


def weight_gradient(features: Tensor, gradient: Tensor, plan: TorchPlan) -> Tensor:
    return torch.stack(
        [
            features.index_select(0, inputs).T @ gradient.index_select(0, outputs)
            for inputs, outputs in plan.pairs
        ]
    )
