"""The pieces that the three decoders are made of."""

import math
from itertools import pairwise

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn
from torch.nn import functional

from ease.settings import Transformer

_QUERY_BLOCK = 32


def mlp(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


class ClassOutput(nn.Linear):
    """A layer with one row per class and a last one for none; fine-tuning matches rows by name."""


def classifier(width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(width, width), nn.ReLU(inplace=True), ClassOutput(width, outputs)
    )


def start_at_zero(layers: nn.Sequential) -> nn.Sequential:
    for parameter in layers[-1].parameters():
        nn.init.zeros_(parameter)
    return layers


def start_xavier(module: nn.Module) -> None:
    for parameter in module.parameters():
        if parameter.dim() > 1:
            nn.init.xavier_uniform_(parameter)


def pool(rows: Tensor, group: Tensor, count: int) -> Tensor:
    """The float32 mean of the rows in each group."""
    sums = rows.new_zeros(count, rows.shape[1], dtype=torch.float32)
    sizes = sums.new_zeros(count).index_add_(0, group, sums.new_ones(len(group)))
    return sums.index_add_(0, group, rows.float()) / sizes.clamp(min=1)[:, None]


def to_unit_box(position: Tensor, scene: Tensor) -> Tensor:
    low, high = scene.amin(0), scene.amax(0)
    return (position - low) / (high - low).clamp(min=1e-6)


def visible_keys(mask_logits: Tensor, threshold: float) -> Tensor:
    """Masked attention: a query sees the keys inside its mask, or all if its mask is empty."""
    logits, least = mask_logits.detach(), torch.tensor(threshold).logit().item()
    return logits >= torch.where(logits.amax(1, keepdim=True) >= least, least, -torch.inf)


def split_heads(rows: Tensor, heads: int) -> Tensor:
    return rows.unflatten(1, (heads, -1)).transpose(0, 1)


def attend(
    query: Tensor, key: Tensor, value: Tensor, heads: int, visible: Tensor | None = None
) -> Tensor:
    """Fused multi-head attention on [rows, width] tensors."""
    if (
        visible is not None
        and len(query) > 2 * _QUERY_BLOCK
        and query.is_cpu
        and not query.requires_grad
    ):
        return _attend_in_blocks(query, key, value, heads, visible)
    query, key, value = (split_heads(rows, heads)[None] for rows in (query, key, value))
    mixed = functional.scaled_dot_product_attention(query, key, value, visible)
    return mixed[0].transpose(0, 1).flatten(1)


def _attend_in_blocks(
    query: Tensor, key: Tensor, value: Tensor, heads: int, visible: Tensor
) -> Tensor:
    """The same result for less work, where each query sees a small part of a large scene.

    Keys are in Morton order, so queries whose first keys are close see nearly the same ones.
    """
    seen, mixed = visible.numpy(), torch.empty_like(query)
    order = np.argsort(seen.argmax(1), kind="stable")
    for block in np.array_split(order, len(query) // _QUERY_BLOCK):
        block_seen = seen[block]
        columns = np.flatnonzero(block_seen.any(0))
        rows, used = torch.from_numpy(block), torch.from_numpy(columns)
        keys, values = key.index_select(0, used), value.index_select(0, used)
        mixed[rows] = attend(
            query[rows], keys, values, heads, torch.from_numpy(block_seen.take(columns, 1))
        )
    return mixed


def rotate(rows: Tensor, turns: Tensor) -> Tensor:
    """Rotary positions: turn each head's channel pairs by the row's unit complex numbers."""
    pairs = torch.view_as_complex(rows.float().unflatten(1, (-1, turns.shape[1], 2)))
    return torch.view_as_real(pairs * turns[:, None]).flatten(1).to(rows.dtype)


class Attention(nn.Module):
    """Attention, then the residual and a norm. Position codes are added, or rotate if complex."""

    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.norm = nn.LayerNorm(width)

    def forward(
        self,
        queries: Tensor,
        query_code: Tensor,
        keys: Tensor,
        key_code: Tensor,
        visible: Tensor | None = None,
    ) -> Tensor:
        if query_code.is_complex():
            query, key = rotate(self.query(queries), query_code), rotate(self.key(keys), key_code)
        else:
            query, key = self.query(queries + query_code), self.key(keys + key_code)
        mixed = attend(query, key, self.value(keys), self.heads, visible)
        return self.norm(queries + self.out(mixed))


class FeedForward(nn.Module):
    def __init__(self, settings: Transformer, activation: type[nn.Module] = nn.ReLU) -> None:
        super().__init__()
        self.widen = nn.Linear(settings.width, settings.hidden)
        self.activation = activation()
        self.narrow = nn.Linear(settings.hidden, settings.width)
        self.norm = nn.LayerNorm(settings.width)

    def forward(self, queries: Tensor) -> Tensor:
        return self.norm(queries + self.narrow(self.activation(self.widen(queries))))


class DecoderLayer(nn.Module):
    """Masked cross-attention, self-attention, feed-forward."""

    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        self.cross_attention = Attention(settings)
        self.self_attention = Attention(settings)
        self.feed_forward = FeedForward(settings)
        start_xavier(self)

    def forward(
        self, queries: Tensor, query_code: Tensor, keys: Tensor, key_code: Tensor, visible: Tensor
    ) -> Tensor:
        queries = self.cross_attention(queries, query_code, keys, key_code, visible)
        return self.feed_forward(self.self_attention(queries, query_code, queries, query_code))


class FourierCode(nn.Module):
    """Sines, then cosines, of fixed random projections of a point in the unit cube."""

    directions: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("directions", torch.randn(3, width // 2))

    def forward(self, position: Tensor) -> Tensor:
        with torch.autocast(position.device.type, enabled=False):
            angles = 2 * math.pi * position.detach() @ self.directions
        return torch.cat([angles.sin(), angles.cos()], 1)


def farthest_points(points: Tensor, count: int, weights: Tensor | None = None) -> Tensor:
    """Rows that lie far apart. A weight scales a row's squared distance; the greatest starts."""
    columns = points.detach().T.float().cpu().contiguous().numpy()
    scale = torch.ones(len(points)) if weights is None else weights.detach().float().cpu()
    chosen = _farthest_points(columns, scale.contiguous().numpy(), count)
    return torch.from_numpy(chosen).to(points.device)


@njit(cache=True, nogil=True)
def _farthest_points(columns: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    x, y, z = columns[0], columns[1], columns[2]
    gaps = weights * np.float32(1e30)
    # Floats that are not negative sort as their bits do, and LLVM vectorises an integer maximum.
    gap_bits = gaps.view(np.int32)
    chosen = np.empty(count, np.int64)
    for turn in range(count):
        widest = np.int32(-(2**31))
        for row in range(len(gaps)):
            widest = max(widest, gap_bits[row])
        best = 0
        while gap_bits[best] != widest:
            best += 1
        chosen[turn] = best
        best_x, best_y, best_z = x[best], y[best], z[best]
        for row in range(len(gaps)):
            dx, dy, dz = x[row] - best_x, y[row] - best_y, z[row] - best_z
            gap = (dx * dx + dy * dy + dz * dz) * weights[row]
            gaps[row] = gap if gap < gaps[row] else gaps[row]
    return chosen
