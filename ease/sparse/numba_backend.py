"""The CPU backend: tensors handed to the numba kernels without a copy."""

from dataclasses import dataclass

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ease.sparse import numba_kernels as kernels
from ease.sparse.backend import Epilogue
from ease.sparse.register_block import HAS_BFLOAT16, LANES, ROWS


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


def _working_type(rows: Tensor) -> torch.dtype:
    return rows.dtype if rows.dtype == torch.bfloat16 and HAS_BFLOAT16 else torch.float32


def _array(values: Tensor, dtype: torch.dtype = torch.float32, multiple: int = 1) -> np.ndarray:
    """Contiguous, with the last axis padded to a multiple."""
    values = values.detach().to(dtype, memory_format=torch.contiguous_format).contiguous()
    if missing := -values.shape[-1] % multiple:
        values = pad(values, (0, missing))
    return (values.view(torch.uint16) if dtype == torch.bfloat16 else values).numpy()


def _weight_words(weight: Tensor) -> np.ndarray:
    """bfloat16 weights with each two input channels in one word."""
    weight = pad(weight, (0, 0, 0, 1)) if weight.shape[1] % 2 else weight
    rows = _array(weight, torch.bfloat16, LANES)
    offsets, inputs, outputs = rows.shape
    words = torch.empty(offsets * inputs // 2, outputs, dtype=torch.uint32).numpy()
    kernels.interleave(rows.reshape(-1, outputs), np.arange(2 * len(words), dtype=np.int32), words)
    return words.reshape(offsets, -1, outputs)


def descend(coarse: Tensor, children: Tensor, place: Tensor, steps: Tensor) -> Tensor:
    _share_threads()
    table = place.new_empty(len(steps), len(place))
    kernels.descend(coarse.numpy(), children.numpy(), place.numpy(), steps.numpy(), table.numpy())
    return table


def plan(table: Tensor) -> NumbaPlan:
    _share_threads()
    offsets, outputs = table.shape
    # Small levels get small tiles, so that several threads still have work.
    tile_rows = min(kernels.TILE_ROWS, max(128, -(-outputs // 8)))
    tiles = -(-outputs // tile_rows)
    sources, targets = np.empty((2, tiles, offsets, tile_rows + ROWS), np.int32)
    counts = np.empty((tiles, offsets), np.int32)
    kernels.list_pairs(table.numpy(), tile_rows, sources, targets, counts)
    return NumbaPlan(sources, targets, counts, tile_rows, outputs)


def convolve(rows: Tensor, weight: Tensor, plan: NumbaPlan, epilogue: Epilogue) -> Tensor:
    dtype, outputs = _working_type(rows), weight.shape[2]
    halved = dtype == torch.bfloat16
    words = _weight_words(weight) if halved else _array(weight, multiple=LANES)
    affine = np.empty((2, outputs), np.float32)
    affine[0] = 1 if epilogue.scale is None else _array(epilogue.scale)
    affine[1] = 0 if epilogue.shift is None else _array(epilogue.shift)
    # Allocated by torch, which aligns to cache lines.
    scratch = torch.empty(_share_threads(), plan.tile_rows + 1, words.shape[2])
    out = torch.empty(plan.output_count, outputs, dtype=dtype)
    kernels.convolve(
        _array(rows, dtype, 2 if halved else 1),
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
    return out.to(rows.dtype)


def weight_gradient(rows: Tensor, gradient: Tensor, plan: NumbaPlan) -> Tensor:
    dtype = _working_type(rows)
    halved = dtype == torch.bfloat16
    padded_rows = _array(rows, dtype, LANES if halved else ROWS)
    padded_gradient = _array(gradient, dtype, LANES)
    inputs, outputs = padded_rows.shape[1], padded_gradient.shape[1]
    tiles, offsets = plan.counts.shape
    groups = min(16, max(1, tiles // 32))  # fixed by the data alone: it sets the order of the sum
    threads = _share_threads()
    shares = 1 if groups % threads == 0 else threads
    words = kernels.TILE_ROWS // 2 * (inputs + outputs)
    sums = torch.zeros(groups, offsets, inputs, outputs)
    kernels.weight_gradient(
        padded_rows,
        padded_gradient,
        plan.sources,
        plan.targets,
        plan.counts,
        plan.tile_rows,
        torch.empty(groups * shares, words, dtype=torch.uint32).numpy() if halved else None,
        shares,
        sums.numpy(),
    )
    total = sums[0]
    for group in sums[1:]:
        total += group
    return total[:, : rows.shape[1], : gradient.shape[1]]
