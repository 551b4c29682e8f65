"""spconv's kernels on our kernel maps: implicit GEMM on CUDA, gather and scatter on a CPU.

spconv has no bfloat16, and its float16 would need loss scaling, so it always gets float32, with
TF32 allowed where the features were bfloat16. What it cannot do goes to the torch backend.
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
    """Some offsets of a kernel map. Over 32, spconv's tuner files its choice under a wrong key."""

    def __init__(self, indices: Tensor) -> None:
        by_mask = sort_rows(indices)
        self.indices, self.order = indices.contiguous(), by_mask.order
        self.row_masks, self.tile_masks = by_mask.masks, bit_masks(by_mask.used)


class SpconvPlan:
    def __init__(self, indices: Tensor) -> None:
        self.indices = indices

    @cached_property
    def pieces(self) -> list[Piece]:
        return [Piece(part) for part in self.indices.split(MASK_OFFSETS)]

    @cached_property
    def for_torch(self) -> torch_backend.TorchPlan:
        return torch_backend.plan(self.indices)

    def suits(self, features: Tensor, outputs: int) -> bool:
        """spconv's own layers keep 1x1x1 convolutions from its kernels too."""
        offsets, output_count = self.indices.shape
        widest = max(features.shape[1], outputs, MASK_OFFSETS)
        largest = torch.float32.itemsize * max(len(features), output_count) * widest
        return offsets > 1 and largest < _MOST_BYTES


plan = SpconvPlan


def convolve(features: Tensor, weight: Tensor, plan: SpconvPlan, epilogue: Epilogue) -> Tensor:
    if not plan.suits(features, weight.shape[2]):
        return torch_backend.convolve(features, weight, plan.for_torch, epilogue)
    multiply = implicit_forward if features.is_cuda else _native_forward
    with torch.autocast(features.device.type, enabled=False):
        return epilogue.apply(multiply(features, weight, plan)).to(features.dtype)


def weight_gradient(features: Tensor, gradient: Tensor, plan: SpconvPlan) -> Tensor:
    if features.is_cuda and plan.suits(features, gradient.shape[1]):
        return implicit_weight_gradient(features, gradient, plan)
    return torch_backend.weight_gradient(features, gradient, plan.for_torch)


def implicit_forward(features: Tensor, weight: Tensor, plan: SpconvPlan) -> Tensor:
    tf32 = features.dtype != torch.float32
    features = _plain(features)
    parts = []
    for piece, matrices in zip(plan.pieces, weight.split(MASK_OFFSETS), strict=True):
        parts.append(features.new_zeros(len(piece.order), weight.shape[2]))
        _launch(_FORWARD, features, _filters(matrices), parts[-1], piece, tf32)
    return sum(parts[1:], parts[0])


def implicit_weight_gradient(features: Tensor, gradient: Tensor, plan: SpconvPlan) -> Tensor:
    tf32 = features.dtype != torch.float32
    features, gradient = _plain(features), _plain(gradient)
    parts = []
    for piece in plan.pieces:
        parts.append(features.new_zeros(gradient.shape[1], len(piece.indices), features.shape[1]))
        _launch(_WEIGHT_GRADIENT, features, parts[-1], gradient, piece, tf32)
    return torch.cat([part.permute(1, 2, 0) for part in parts])


def _native_forward(features: Tensor, weight: Tensor, plan: SpconvPlan) -> Tensor:
    if torch.get_num_threads() > 1:
        raise EaseError(
            "On a CPU, spconv gives wrong values with more than one thread; unset EASE_BACKEND."
        )
    outputs, counts = list_true(plan.indices >= 0)
    pairs = torch.stack([plan.indices.gather(1, outputs.long()), outputs])
    return ops.indice_conv(_plain(features), _filters(weight), pairs, counts, plan.indices.shape[1])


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


def forget_tuning() -> None:
    _tuner.cache_clear()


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
            "indices": _view(piece.indices),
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
