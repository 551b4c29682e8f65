"""Reading and filling tables by binned offsets: the core of the relative position encoding.

`bins` is int16 [3, queries, keys], each pair's column per axis. Inference on a CPU has kernels of
its own, which take one pass over the pairs and skip those that cannot be seen.
"""

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

_KEYS_AT_ONCE = 32  # their tables stay in the first cache


def add_tables(
    logits: Tensor, by_query: Tensor, by_key: Tensor, bins: Tensor, visible: Tensor
) -> Tensor:
    """Add both [heads, rows, columns] tables to [heads, queries, keys], and hide the unseen."""
    if _has_kernel(logits):
        tables = (by_query.contiguous().numpy(), by_key.contiguous().numpy())
        _add_tables(logits.numpy(), *tables, bins.numpy().view(np.uint16), visible.numpy())
        return logits
    by_key = by_key.mT.contiguous()
    for axis in _columns(bins, len(logits)):
        logits = logits.add_(by_query.gather(2, axis)).add_(by_key.gather(1, axis))
    return logits.add_(torch.where(visible, 0.0, -torch.inf))


def sum_by_bin(weights: Tensor, bins: Tensor, visible: Tensor, columns: int) -> Tensor:
    """[heads, queries, columns]: the attention that falls in each column."""
    sums = weights.new_zeros(*weights.shape[:2], columns)
    if _has_kernel(weights):
        _sum_by_bin(weights.numpy(), bins.numpy().view(np.uint16), visible.numpy(), sums.numpy())
        return sums
    for axis in _columns(bins, len(weights)):
        sums.scatter_add_(2, axis, weights)
    return sums


def _has_kernel(pairs: Tensor) -> bool:
    return pairs.is_cpu and not pairs.requires_grad


def _columns(bins: Tensor, heads: int) -> Tensor:
    return bins.long()[:, None].expand(-1, heads, -1, -1)


@njit(cache=True, nogil=True, parallel=True)
def _add_tables(
    logits: np.ndarray,
    by_query: np.ndarray,
    by_key: np.ndarray,
    bins: np.ndarray,
    visible: np.ndarray,
) -> None:
    heads, queries, keys = logits.shape
    for head in prange(heads):
        for start in range(0, keys, _KEYS_AT_ONCE):
            for i in range(queries):
                # Unsigned indices spare numba's test for negative ones.
                for j in range(np.uint64(start), np.uint64(min(start + _KEYS_AT_ONCE, keys))):
                    total = np.float32(-np.inf)
                    if visible[i, j]:
                        total = logits[head, i, j]
                        for axis in range(3):
                            column = bins[axis, i, j]
                            total += by_query[head, i, column] + by_key[head, j, column]
                    logits[head, i, j] = total


@njit(cache=True, nogil=True, parallel=True)
def _sum_by_bin(
    weights: np.ndarray, bins: np.ndarray, visible: np.ndarray, sums: np.ndarray
) -> None:
    heads, queries, keys = weights.shape
    for i in prange(queries):
        for j in range(keys):
            if visible[i, j]:
                x, y, z = bins[0, i, j], bins[1, i, j], bins[2, i, j]
                for head in range(heads):
                    weight = weights[head, i, j]
                    sums[head, i, x] += weight
                    sums[head, i, y] += weight
                    sums[head, i, z] += weight
