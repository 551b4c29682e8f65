"""Reading and filling tables by binned offsets: the core of the relative position encoding.

`bins` is int64 [3, queries, keys]: each pair's column in the tables, per axis.
"""

import torch
from torch import Tensor


def add_tables(
    logits: Tensor, by_query: Tensor, by_key: Tensor, bins: Tensor, attn_mask: Tensor
) -> Tensor:
    """Add both [heads, rows, columns] tables to [heads, queries, keys] in place, and mask it."""
    by_key = by_key.mT.contiguous()  # [heads, columns, keys]
    for columns in bins:
        columns = columns.expand_as(logits)
        logits.add_(by_query.gather(2, columns))
        logits.add_(by_key.gather(1, columns))
    return logits.add_(torch.where(attn_mask, 0.0, -torch.inf))


def sum_by_bin(probs: Tensor, bins: Tensor, column_count: int) -> Tensor:
    """[heads, queries, columns]: how much of `probs` [heads, queries, keys] falls in each."""
    sums = probs.new_zeros(*probs.shape[:2], column_count)
    for columns in bins:
        sums.scatter_add_(2, columns.expand_as(probs), probs)
    return sums
