"""The CPU backend: tensors handed to the numba kernels without a copy."""

import math
from dataclasses import dataclass

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ease.sparse import numba_kernels as kernels
from ease.sparse.backend import Epilogue
from ease.sparse.register_block import HAS_BFLOAT16, LANES, ROWS

# Small levels get small tiles, so that several threads still have work.
_LEAST_TILES, _LEAST_TILE_ROWS = 8, 128
# The weight gradient is summed in groups of tiles. The data alone fixes them, and so the order.
_TILES_PER_GROUP, _MOST_GROUPS = 32, 16


@dataclass(frozen=True)
class NumbaPlan:
    sources: np.ndarray  # int32 [tiles, offsets, tile_rows + ROWS]: input rows
    targets: np.ndarray  # the same shape: rows within the tile
    counts: np.ndarray  # int32 [tiles, offsets]
    tile_rows: int
    output_count: int


def _share_threads() -> int:
    """Make numba use as many threads as torch, so that one setting rules both."""
    wanted = torch.get_num_threads()
    threads = min(wanted, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(threads)
    if torch.get_num_threads() != wanted:  # numba resets the shared OpenMP pool when it starts
        torch.set_num_threads(wanted)
    return threads


def _working_type(features: Tensor) -> torch.dtype:
    return features.dtype if features.dtype == torch.bfloat16 and HAS_BFLOAT16 else torch.float32


def _array(values: Tensor, dtype: torch.dtype = torch.float32, multiple: int = 1) -> np.ndarray:
    """Contiguous, with the last axis padded to a multiple. numpy sees bfloat16 as uint16."""
    values = values.detach().to(dtype, memory_format=torch.contiguous_format).contiguous()
    if missing := -values.shape[-1] % multiple:
        values = pad(values, (0, missing))
    return (values.view(torch.uint16) if dtype == torch.bfloat16 else values).numpy()


def _weight_words(weight: Tensor) -> np.ndarray:
    """bfloat16 weights with each two input channels in one word."""
    weight = pad(weight, (0, 0, 0, 1)) if weight.shape[1] % 2 else weight
    halves = _array(weight, torch.bfloat16, LANES)
    offsets, inputs, outputs = halves.shape
    words = torch.empty(offsets * inputs // 2, outputs, dtype=torch.uint32).numpy()
    every_row = np.arange(2 * len(words), dtype=np.int32)
    kernels.interleave(halves.reshape(-1, outputs), every_row, words)
    return words.reshape(offsets, -1, outputs)


def descend(coarse: Tensor, children: Tensor, place: Tensor, steps: Tensor) -> Tensor:
    _share_threads()
    indices = place.new_empty(len(steps), len(place))
    kernels.descend(coarse.numpy(), children.numpy(), place.numpy(), steps.numpy(), indices.numpy())
    return indices


def plan(indices: Tensor) -> NumbaPlan:
    _share_threads()
    offsets, outputs = indices.shape
    tile_rows = min(kernels.TILE_ROWS, max(_LEAST_TILE_ROWS, math.ceil(outputs / _LEAST_TILES)))
    tiles = math.ceil(outputs / tile_rows)
    sources, targets = np.empty((2, tiles, offsets, tile_rows + ROWS), np.int32)
    counts = np.empty((tiles, offsets), np.int32)
    kernels.list_pairs(indices.numpy(), tile_rows, sources, targets, counts)
    return NumbaPlan(sources, targets, counts, tile_rows, outputs)


def convolve(features: Tensor, weight: Tensor, plan: NumbaPlan, epilogue: Epilogue) -> Tensor:
    dtype, outputs = _working_type(features), weight.shape[2]
    is_bfloat16 = dtype == torch.bfloat16
    words = _weight_words(weight) if is_bfloat16 else _array(weight, multiple=LANES)
    affine = np.empty((2, outputs), np.float32)
    affine[0] = 1 if epilogue.scale is None else _array(epilogue.scale)
    affine[1] = 0 if epilogue.shift is None else _array(epilogue.shift)
    # Allocated by torch, which aligns to cache lines.
    scratch = torch.empty(_share_threads(), plan.tile_rows + 1, words.shape[2])
    out = torch.empty(plan.output_count, outputs, dtype=dtype)
    kernels.convolve(
        _array(features, dtype, 2 if is_bfloat16 else 1),
        words,
        plan.sources,
        plan.targets,
        plan.counts,
        affine,
        _array(out[:0] if epilogue.residual is None else epilogue.residual, dtype),
        np.float32(0 if epilogue.relu else -np.inf),
        scratch.numpy(),
        _array(out, dtype),
    )
    return out.to(features.dtype)


def weight_gradient(features: Tensor, gradient: Tensor, plan: NumbaPlan) -> Tensor:
    dtype = _working_type(features)
    is_bfloat16 = dtype == torch.bfloat16
    padded_features = _array(features, dtype, LANES if is_bfloat16 else ROWS)
    padded_gradient = _array(gradient, dtype, LANES)
    inputs, outputs = padded_features.shape[1], padded_gradient.shape[1]
    tiles, offsets = plan.counts.shape
    groups = min(_MOST_GROUPS, max(1, tiles // _TILES_PER_GROUP))
    threads = _share_threads()
    shares = 1 if groups % threads == 0 else threads
    words = kernels.TILE_ROWS // 2 * (inputs + outputs)
    sums = torch.zeros(groups, offsets, inputs, outputs)
    kernels.weight_gradient(
        padded_features,
        padded_gradient,
        plan.sources,
        plan.targets,
        plan.counts,
        plan.tile_rows,
        torch.empty(groups * shares, words, dtype=torch.uint32).numpy() if is_bfloat16 else None,
        shares,
        sums.numpy(),
    )
    total = sums[0]
    for group in sums[1:]:
        total += group
    return total[:, : features.shape[1], : gradient.shape[1]]
