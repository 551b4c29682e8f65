"""Output rows ordered so that a tile of them can skip the offsets that none of its rows reads.

Nothing here waits for the device: every shape follows from the kernel map's.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

TILE_ROWS = 64
MASK_OFFSETS = 27  # a mask tells of no more offsets than this, so that it fits an int32


@dataclass(frozen=True)
class SortedRows:
    order: Tensor  # int32 [outputs]: output rows by mask, and in Morton order where masks are equal
    masks: Tensor  # int32 [outputs], in that order
    tiles: Tensor  # int32 [offsets, tiles, TILE_ROWS]: the indices in that order, padded with -1
    used: Tensor  # bool [offsets, tiles]: whether any row of the tile reads the offset


def sort_rows(indices: Tensor) -> SortedRows:
    masks, order = bit_masks(indices >= 0).sort(stable=True)
    missing = -len(order) % TILE_ROWS  # to fill the last tile
    padded = pad(indices.index_select(1, order), (0, missing), value=-1)
    tiles = padded.unflatten(1, (-1, TILE_ROWS))
    return SortedRows(order.int(), masks, tiles, tiles.amax(2) >= 0)


def bit_masks(present: Tensor) -> Tensor:
    """int32 per column, with bit k set where row k is true."""
    bits = present[:MASK_OFFSETS].int()
    places = torch.arange(len(bits), dtype=torch.int32, device=bits.device)
    return (bits << places[:, None]).sum(0, dtype=torch.int32)


def list_true(present: Tensor) -> tuple[Tensor, Tensor]:
    """Per row, its column numbers with the true ones first, and how many those are; int32."""
    columns = (~present).to(torch.uint8).argsort(dim=1, stable=True)
    return columns.int().contiguous(), present.sum(1, dtype=torch.int32)
