"""The CUDA backend on our own Triton kernels, in float32 or bfloat16."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad
from triton import cdiv, next_power_of_2

from ease.sparse import torch_backend
from ease.sparse import triton_kernels as kernels
from ease.sparse.backend import Epilogue
from ease.sparse.masks import TILE_ROWS, list_true, sort_rows

_NARROWEST_BLOCK, _WIDEST_BLOCK, _WIDEST_GRADIENT_BLOCK = 32, 128, 64  # in channels
_GRADIENT_PROGRAMS = 1024  # fills any GPU; fixed, because it sets the order of the sum

descend = torch_backend.descend


class TritonPlan:
    def __init__(self, indices: Tensor) -> None:
        by_mask = sort_rows(indices)
        self.output_count = indices.shape[1]
        self.sources, self._used = by_mask.tiles.contiguous(), by_mask.used
        self.targets = pad(by_mask.order, (0, -self.output_count % TILE_ROWS), value=-1)
        self.offsets_by_tile = list_true(by_mask.used.T)

    @cached_property
    def tiles_by_offset(self) -> tuple[Tensor, Tensor]:
        return list_true(self._used)


plan = TritonPlan


def convolve(features: Tensor, weight: Tensor, plan: TritonPlan, epilogue: Epilogue) -> Tensor:
    offsets, inputs, outputs = weight.shape
    out = features.new_empty(plan.output_count, outputs)
    block = _block(outputs, _WIDEST_BLOCK)
    parts = epilogue.scale, epilogue.shift, epilogue.residual
    with torch.cuda.device_of(features):
        kernels.convolve[plan.sources.shape[1], cdiv(outputs, block)](
            features.contiguous(),
            weight.to(features.dtype, memory_format=torch.contiguous_format).contiguous(),
            plan.sources,
            plan.targets,
            *plan.offsets_by_tile,
            *(None if part is None else part.contiguous() for part in parts),
            out,
            offsets,
            inputs,
            outputs,
            int(epilogue.relu),
            TILE=TILE_ROWS,
            IN=_NARROWEST_BLOCK,
            OUT=block,
        )
    return out


def weight_gradient(features: Tensor, gradient: Tensor, plan: TritonPlan) -> Tensor:
    offsets, tiles, _ = plan.sources.shape
    inputs, outputs = features.shape[1], gradient.shape[1]
    in_block = _block(inputs, _WIDEST_GRADIENT_BLOCK)
    out_block = _block(outputs, _WIDEST_GRADIENT_BLOCK)
    blocks = cdiv(inputs, in_block) * cdiv(outputs, out_block)
    splits = min(tiles, cdiv(_GRADIENT_PROGRAMS, blocks * offsets))
    sums = features.new_empty(splits, offsets, inputs, outputs, dtype=torch.float32)
    with torch.cuda.device_of(features):
        kernels.weight_gradient[blocks, offsets, splits](
            features.contiguous(),
            gradient.to(features.dtype).contiguous(),
            plan.sources,
            plan.targets,
            *plan.tiles_by_offset,
            sums,
            tiles,
            inputs,
            outputs,
            TILE=TILE_ROWS,
            IN=in_block,
            OUT=out_block,
        )
    return sums.sum(0)


def _block(channels: int, widest: int) -> int:
    return min(max(next_power_of_2(channels), _NARROWEST_BLOCK), widest)
