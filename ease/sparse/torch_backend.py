"""The reference backend: gather, multiply and add in plain torch, on any device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ease.sparse.backend import Epilogue


@dataclass(frozen=True)
class TorchPlan:
    pairs: list[tuple[Tensor, Tensor]]  # per offset: input rows and output rows
    output_count: int


def descend(coarse: Tensor, children: Tensor, place: Tensor, steps: Tensor) -> Tensor:
    step = steps[:, place & 7]
    parent = coarse[step >> 3, place >> 3]
    return torch.where(parent >= 0, children[step & 7, parent], -1)


def plan(table: Tensor) -> TorchPlan:
    present = table >= 0
    counts = present.sum(1).tolist()
    offsets, outputs = present.nonzero(as_tuple=True)
    inputs = table[offsets, outputs]
    return TorchPlan(
        list(zip(inputs.split(counts), outputs.split(counts), strict=True)), table.shape[1]
    )


def convolve(rows: Tensor, weight: Tensor, plan: TorchPlan, epilogue: Epilogue) -> Tensor:
    total = weight.new_zeros(plan.output_count, weight.shape[2])
    for matrix, (inputs, outputs) in zip(weight.to(rows.dtype), plan.pairs, strict=True):
        total.index_add_(0, outputs, (rows.index_select(0, inputs) @ matrix).to(total.dtype))
    return epilogue.apply(total).to(rows.dtype)


def weight_gradient(rows: Tensor, gradient: Tensor, plan: TorchPlan) -> Tensor:
    return torch.stack(
        [
            rows.index_select(0, inputs).T @ gradient.index_select(0, outputs)
            for inputs, outputs in plan.pairs
        ]
    )
