"""spconv's kernels on our tables and weights: implicit GEMM on CUDA, gather and scatter on a CPU.

spconv has no bfloat16, and its float16 would need loss scaling, so it always gets float32, with
TF32 allowed where the rows were bfloat16. What it cannot do goes to the torch backend.
"""

from functools import cache, cached_property
from typing import Any

import torch
from cumm import tensorview
from spconv import algo
from spconv.pytorch import cppcore, ops
from torch import Tensor

from ease.core.errors import EaseError
from ease.sparse import torch_backend
from ease.sparse.backend import Epilogue
from ease.sparse.masks import MASK_OFFSETS, TILE_ROWS, bit_masks, list_true, sort_rows

_MOST_BYTES = 2**31 - 1  # its kernels address a matrix with an int32
_FORWARD = tensorview.gemm.ConvOpType.Forward.value
_WEIGHT_GRADIENT = tensorview.gemm.ConvOpType.BackwardWeight.value
_CHANNELS_LAST = tensorview.gemm.ConvLayoutType.ChannelLast.value

descend = torch_backend.descend


class Piece:
    """Some offsets of a table. With over 32, spconv's tuner files its choice under a wrong key."""

    def __init__(self, table: Tensor) -> None:
        rows = sort_rows(table)
        self.table, self.order = table.contiguous(), rows.order
        self.row_masks, self.tile_masks = rows.masks, bit_masks(rows.used)


class SpconvPlan:
    def __init__(self, table: Tensor) -> None:
        self.table = table

    @cached_property
    def pieces(self) -> list[Piece]:
        return [Piece(part) for part in self.table.split(MASK_OFFSETS)]

    @cached_property
    def for_torch(self) -> torch_backend.TorchPlan:
        return torch_backend.plan(self.table)

    def suits(self, rows: Tensor, outputs: int) -> bool:
        """spconv's own layers keep 1x1x1 convolutions from its kernels too."""
        offsets, output_count = self.table.shape
        widest = max(rows.shape[1], outputs, MASK_OFFSETS)
        return offsets > 1 and 4 * max(len(rows), output_count) * widest < _MOST_BYTES


plan = SpconvPlan


def convolve(rows: Tensor, weight: Tensor, plan: SpconvPlan, epilogue: Epilogue) -> Tensor:
    if not plan.suits(rows, weight.shape[2]):
        return torch_backend.convolve(rows, weight, plan.for_torch, epilogue)
    multiply = implicit_forward if rows.is_cuda else _native_forward
    with torch.autocast(rows.device.type, enabled=False):
        return epilogue.apply(multiply(rows, weight, plan)).to(rows.dtype)


def weight_gradient(rows: Tensor, gradient: Tensor, plan: SpconvPlan) -> Tensor:
    if rows.is_cuda and plan.suits(rows, gradient.shape[1]):
        return implicit_weight_gradient(rows, gradient, plan)
    return torch_backend.weight_gradient(rows, gradient, plan.for_torch)


def implicit_forward(rows: Tensor, weight: Tensor, plan: SpconvPlan) -> Tensor:
    features, tf32 = _plain(rows), rows.dtype != torch.float32
    parts = []
    for piece, matrices in zip(plan.pieces, weight.split(MASK_OFFSETS), strict=True):
        parts.append(features.new_zeros(len(piece.order), weight.shape[2]))
        _launch(_FORWARD, features, _filters(matrices), parts[-1], piece, tf32)
    return sum(parts[1:], parts[0])


def implicit_weight_gradient(rows: Tensor, gradient: Tensor, plan: SpconvPlan) -> Tensor:
    features, gradient, tf32 = _plain(rows), _plain(gradient), rows.dtype != torch.float32
    parts = []
    for piece in plan.pieces:
        parts.append(features.new_zeros(gradient.shape[1], len(piece.table), rows.shape[1]))
        _launch(_WEIGHT_GRADIENT, features, parts[-1], gradient, piece, tf32)
    return torch.cat([part.permute(1, 2, 0) for part in parts])


def _native_forward(rows: Tensor, weight: Tensor, plan: SpconvPlan) -> Tensor:
    if torch.get_num_threads() > 1:
        raise EaseError(
            "On a CPU, spconv gives wrong values with more than one thread; unset EASE_BACKEND."
        )
    outputs, counts = list_true(plan.table >= 0)
    pairs = torch.stack([plan.table.gather(1, outputs.long()), outputs])
    return ops.indice_conv(_plain(rows), _filters(weight), pairs, counts, plan.table.shape[1])


def _plain(values: Tensor) -> Tensor:
    return values.detach().float().contiguous()


def _filters(weight: Tensor) -> Tensor:
    """spconv's layout: [out, offsets, in]."""
    return _plain(weight.permute(2, 0, 1))


@cache
def _tuner(tf32: bool) -> Any:
    """One for each precision: a tuner remembers its fastest kernel whatever is allowed later."""
    kernels = map(algo.algocore.get_conv_algo_desp_from_param, algo.ALL_IMPGEMM_PARAMS)
    return algo.ConvTunerSimple(list(kernels))


def _view(values: Tensor, dtype: int | None = None) -> Any:
    """spconv's handle on a contiguous tensor, which the caller keeps alive."""
    return cppcore.torch_tensor_to_tv(values, dtype, list(values.shape))


def _launch(
    kind: int, features: Tensor, filters: Tensor, out: Tensor, piece: Piece, tf32: bool
) -> None:
    """Fill `out`, or for the weight gradient fill `filters` from the gradient in `out`.

    These are the calls that spconv's `implicit_gemm` and `implicit_gemm_backward` make. The latter
    cannot serve, as it always computes the input gradient too.
    """
    forward, tuner = kind == _FORWARD, _tuner(tf32)
    outputs, offsets, inputs = filters.shape
    operands = _view(features), _view(filters), _view(out)
    mask_width = -1 if forward else TILE_ROWS
    with torch.cuda.device_of(features):
        arch = cppcore.get_arch()
        shared = {
            "mask": _view(piece.row_masks if forward else piece.tile_masks, tensorview.uint32),
            "mask_argsort": _view(piece.order),
            "mask_output": tensorview.Tensor(),
            "mask_width": mask_width,
            "indices": _view(piece.table),
            "reverse_mask": False,
            "stream_int": cppcore.get_current_stream(),
        }
        dtypes = [tensorview.float32] * 3
        choice, known = tuner.get_tuned_algo(kind, *dtypes, outputs, inputs, arch, mask_width)
        if not known:
            layouts = [_CHANNELS_LAST] * 3 + [1] * 3  # then their interleaving
            choice, _ = tuner.tune_and_cache(
                kind, *operands, *layouts, arch, use_tf32=tf32, **shared
            )
        if not forward:
            sizes = len(out), inputs, outputs, offsets
            if size := tuner.query_workspace_size(choice.algo_desp, choice.splitk, kind, *sizes):
                workspace = features.new_zeros(size, dtype=torch.uint8)
                shared["workspace"] = _view(workspace)
        tuner.run_with_tuned_result(choice, kind, *operands, **shared)
