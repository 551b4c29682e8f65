"""The CPU backend: tensors handed to the numba kernels without a copy."""

from dataclasses import dataclass

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ease.sparse import numba_kernels as kernels
from ease.sparse.backend import Epilogue
from ease.sparse.register_block import LANES, ROWS

_TILE_ROWS = 512


@dataclass(frozen=True)
class Plan:
    sources: np.ndarray  # int32 [tiles, offsets, tile_rows + ROWS]: input rows
    targets: np.ndarray  # the same shape: rows within the tile
    counts: np.ndarray  # int32 [tiles, offsets]
    tile_rows: int
    output_count: int


def _share_threads() -> int:
    """Make numba use as many threads as torch, so that one setting rules both."""
    wanted = torch.get_num_threads()
    threads = min(wanted, numba.config.NUMBA_NUM_THREADS)
    numba.set_num_threads(threads)
    if torch.get_num_threads() != wanted:  # numba resets the shared OpenMP pool when it starts
        torch.set_num_threads(wanted)
    return threads


def _floats(values: Tensor, columns_multiple: int = 1) -> np.ndarray:
    values = values.detach().float()
    if missing := -values.shape[-1] % columns_multiple:
        values = pad(values, (0, missing))
    return values.contiguous().numpy()


def descend(coarse: Tensor, children: Tensor, place: Tensor, steps: Tensor) -> Tensor:
    _share_threads()
    table = place.new_empty(len(steps), len(place))
    kernels.descend(coarse.numpy(), children.numpy(), place.numpy(), steps.numpy(), table.numpy())
    return table


def plan(table: Tensor) -> Plan:
    _share_threads()
    offsets, outputs = table.shape
    # Small levels get small tiles, so that several threads still have work.
    tile_rows = min(_TILE_ROWS, max(128, -(-outputs // 8)))
    tiles = -(-outputs // tile_rows)
    sources, targets = np.empty((2, tiles, offsets, tile_rows + ROWS), np.int32)
    counts = np.empty((tiles, offsets), np.int32)
    kernels.list_pairs(table.numpy(), tile_rows, sources, targets, counts)
    return Plan(sources, targets, counts, tile_rows, outputs)


def convolve(rows: Tensor, weight: Tensor, plan: Plan, epilogue: Epilogue) -> Tensor:
    outputs = weight.shape[2]
    padded_weight = _floats(weight, LANES)
    affine = np.empty((2, outputs), np.float32)
    affine[0] = 1 if epilogue.scale is None else _floats(epilogue.scale)
    affine[1] = 0 if epilogue.shift is None else _floats(epilogue.shift)
    # Allocated by torch, which aligns to cache lines.
    scratch = torch.empty(_share_threads(), plan.tile_rows + 1, padded_weight.shape[2])
    out = torch.empty(plan.output_count, outputs)
    kernels.convolve(
        _floats(rows),
        padded_weight,
        plan.sources,
        plan.targets,
        plan.counts,
        affine,
        _floats(out[:0] if epilogue.residual is None else epilogue.residual),
        np.float32(0 if epilogue.relu else -np.inf),
        scratch.numpy(),
        out.numpy(),
    )
    return out


def weight_gradient(rows: Tensor, gradient: Tensor, plan: Plan) -> Tensor:
    padded_rows, padded_gradient = _floats(rows, ROWS), _floats(gradient, LANES)
    tiles, offsets = plan.counts.shape
    groups = min(16, max(1, tiles // 32))  # fixed by the data alone: it sets the order of the sum
    threads = _share_threads()
    sums = torch.zeros(groups, offsets, padded_rows.shape[1], padded_gradient.shape[1])
    kernels.weight_gradient(
        padded_rows,
        padded_gradient,
        plan.sources,
        plan.targets,
        plan.counts,
        plan.tile_rows,
        1 if groups % threads == 0 else threads,
        sums.numpy(),
    )
    total = sums[0]
    for group in sums[1:]:
        total += group
    return total[:, : rows.shape[1], : gradient.shape[1]]
