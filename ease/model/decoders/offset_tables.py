"""Reading and filling tables by binned offsets: the core of the relative position encoding.

`bins` is int64 [3, scenes, queries, keys]: each pair's column in the tables, per axis.
"""

import torch
from torch import Tensor


def add_tables(
    logits: Tensor, by_query: Tensor, by_key: Tensor, bins: Tensor, attn_mask: Tensor
) -> Tensor:
    """Add both tables to [scenes, heads, queries, keys] in place, and mask it.

    The tables are [scenes, heads, queries or keys, columns].
    """
    by_key = by_key.mT.contiguous()  # [scenes, heads, columns, keys]
    for columns in bins:
        columns = columns[:, None].expand_as(logits)
        logits.add_(by_query.gather(3, columns))
        logits.add_(by_key.gather(2, columns))
    return logits.add_(torch.where(attn_mask[:, None], 0.0, -torch.inf))


def sum_by_bin(probs: Tensor, bins: Tensor, column_count: int) -> Tensor:
    """[scenes, heads, queries, columns]: how much of `probs` [..., keys] falls in each."""
    sums = probs.new_zeros(*probs.shape[:3], column_count)
    for columns in bins:
        sums.scatter_add_(3, columns[:, None].expand_as(probs), probs)
    return sums
