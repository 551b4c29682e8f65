"""The pieces that the three decoders are made of."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ease.geometry.voxels import group_mean
from ease.model.ragged import Ragged
from ease.settings import Transformer

_LEAST_EXTENT = 1e-6  # of a box, so that a flat scene divides by no zero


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


def init_zeros(layers: nn.Sequential) -> nn.Sequential:
    for parameter in layers[-1].parameters():
        nn.init.zeros_(parameter)
    return layers


def init_xavier(module: nn.Module) -> None:
    for parameter in module.parameters():
        if parameter.dim() > 1:
            nn.init.xavier_uniform_(parameter)


def pool(features: Tensor, group: Tensor, count: int) -> Tensor:
    """The float32 mean [count, width] of the [rows, width] features in each group."""
    if features.is_cpu and not features.requires_grad:  # torch adds one row a call
        return torch.from_numpy(group_mean(features.float().numpy(), group.numpy(), count))
    sums = features.new_zeros(count, features.shape[1], dtype=torch.float32)
    sums.index_add_(0, group, features.float())
    sizes = sums.new_zeros(count).index_add_(0, group, sums.new_ones(len(group)))  # [count]
    return sums / sizes.clamp(min=1)[:, None]


def to_unit_box(position: Tensor, scene: Tensor) -> Tensor:
    """[scenes, n, 3] positions as shares of the box around each scene's [scenes, m, 3] points."""
    low, high = scene.amin(1, keepdim=True), scene.amax(1, keepdim=True)
    return (position - low) / (high - low).clamp(min=_LEAST_EXTENT)


def attention_mask(mask_logits: Tensor, threshold: float, keys: Ragged) -> Tensor:
    """bool [scenes, queries, keys]: the real keys in a query's mask, or all if that is empty."""
    logits = mask_logits.detach()
    least = torch.tensor(threshold).logit().item()
    has_mask = logits.amax(2, keepdim=True) >= least  # [scenes, queries, 1]
    return keys.mask(logits >= torch.where(has_mask, least, -torch.inf), False)


def split_heads(features: Tensor, heads: int) -> Tensor:
    """[scenes, rows, width] as [scenes, heads, rows, head width]."""
    return features.unflatten(2, (heads, -1)).transpose(1, 2)


def merge_heads(features: Tensor) -> Tensor:
    """[scenes, heads, rows, head width] as [scenes, rows, width]."""
    return features.transpose(1, 2).flatten(2)


def attend(
    query: Tensor, key: Tensor, value: Tensor, heads: int, attn_mask: Tensor | None = None
) -> Tensor:
    """Fused multi-head attention on [scenes, rows, width]. `attn_mask` is true for keys in view."""
    query, key, value = (split_heads(features, heads) for features in (query, key, value))
    for_heads = None if attn_mask is None else attn_mask[:, None]
    return merge_heads(functional.scaled_dot_product_attention(query, key, value, for_heads))


def rotate(features: Tensor, rope: Tensor) -> Tensor:
    """Turn each head's channel pairs by `rope`: unit complex numbers, [..., head width / 2]."""
    pairs = features.float().unflatten(-1, (-1, rope.shape[-1], 2))  # [..., heads, pairs, 2]
    rotated = torch.view_as_complex(pairs) * rope[..., None, :]
    return torch.view_as_real(rotated).flatten(-3).to(features.dtype)  # [..., width]


class Attention(nn.Module):
    """Attention, then the residual and a norm. A pos_embed is added; a complex one is a rope."""

    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.norm = nn.LayerNorm(width)

    def forward(
        self,
        queries: Tensor,  # [scenes, queries, width]
        query_pos_embed: Tensor,
        keys: Tensor,  # [scenes, keys, width]
        key_pos_embed: Tensor,
        attn_mask: Tensor | None = None,  # bool [scenes, queries, keys]
    ) -> Tensor:
        if query_pos_embed.is_complex():
            query = rotate(self.query(queries), query_pos_embed)
            key = rotate(self.key(keys), key_pos_embed)
        else:
            query = self.query(queries + query_pos_embed)
            key = self.key(keys + key_pos_embed)
        attended = attend(query, key, self.value(keys), self.heads, attn_mask)
        return self.norm(queries + self.out(attended))


class FeedForward(nn.Module):
    def __init__(self, settings: Transformer, activation: type[nn.Module] = nn.ReLU) -> None:
        super().__init__()
        self.widen = nn.Linear(settings.width, settings.hidden)
        self.activation = activation()
        self.narrow = nn.Linear(settings.hidden, settings.width)
        self.norm = nn.LayerNorm(settings.width)

    def forward(self, queries: Tensor) -> Tensor:
        hidden = self.activation(self.widen(queries))  # [scenes, queries, hidden]
        return self.norm(queries + self.narrow(hidden))


class DecoderLayer(nn.Module):
    """Masked cross-attention, self-attention, feed-forward."""

    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        self.cross_attention = Attention(settings)
        self.self_attention = Attention(settings)
        self.feed_forward = FeedForward(settings)
        init_xavier(self)

    def forward(
        self,
        queries: Tensor,
        query_pos_embed: Tensor,
        keys: Tensor,
        key_pos_embed: Tensor,
        attn_mask: Tensor,
        self_attn_mask: Tensor | None = None,
    ) -> Tensor:
        queries = self.cross_attention(queries, query_pos_embed, keys, key_pos_embed, attn_mask)
        queries = self.self_attention(
            queries, query_pos_embed, queries, query_pos_embed, self_attn_mask
        )
        return self.feed_forward(queries)


class FourierEmbedding(nn.Module):
    """A pos_embed: sines, then cosines, of fixed random projections of a point in the unit cube."""

    directions: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("directions", torch.randn(3, width // 2))

    def forward(self, position: Tensor) -> Tensor:
        with torch.autocast(position.device.type, enabled=False):
            angles = 2 * math.pi * position.detach() @ self.directions  # [..., width / 2]
        return torch.cat([angles.sin(), angles.cos()], -1)
