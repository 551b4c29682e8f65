"""The ScanNet decoder: learned query positions that move, and relative position tables.

Modules named `code` handle the Fourier pos_embed, and those named `place` the learned one. Their
names are keys of stored weights.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ease.model.decoders.offset_tables import add_tables, sum_by_bin
from ease.model.layers import (
    FeedForward,
    FourierEmbedding,
    attend,
    attention_mask,
    classifier,
    init_xavier,
    init_zeros,
    merge_heads,
    mlp,
    pool,
    split_heads,
    to_unit_box,
)
from ease.model.outputs import BatchFeatures, BatchOutput, Prediction
from ease.model.prior import SemanticPrior
from ease.model.ragged import Ragged, concatenate
from ease.settings import SuperpointDecoder


class PositionEmbeddings(NamedTuple):
    query_fourier: Tensor  # [scenes, queries, width]
    query_learned: Tensor  # [scenes, queries, width]: an MLP of the Fourier one
    key_fourier: Tensor  # [scenes, keys, width]
    bins: Tensor  # int64 [3, scenes, queries, keys]: each pair's column in the tables, per axis


class SelfAttention(nn.Module):
    def __init__(self, settings: SuperpointDecoder) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.query, self.query_place, self.key, self.key_place, self.value, self.out = (
            nn.Linear(width, width) for _ in range(6)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, queries: Tensor, pos_embed: Tensor) -> Tensor:
        query = self.query(queries) + self.query_place(pos_embed)
        key = self.key(queries) + self.key_place(pos_embed)
        attended = attend(query, key, self.value(queries), self.heads)  # [scenes, queries, width]
        return self.norm(queries + self.out(attended))


class RelativeAttention(nn.Module):
    """Cross-attention in which queries, keys and values each read a table of binned offsets."""

    def __init__(self, settings: SuperpointDecoder, first: bool) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.query, self.query_code, self.key, self.key_code, self.value, self.out = (
            nn.Linear(width, width) for _ in range(6)
        )
        self.query_place = nn.Linear(width, width) if first else None
        self.query_table, self.key_table, self.value_table = (
            nn.Parameter(torch.empty(self.heads, width // self.heads, 3 * settings.bins))
            for _ in range(3)
        )
        self.norm = nn.LayerNorm(width)

    def forward(
        self, queries: Tensor, keys: Tensor, pos_embed: PositionEmbeddings, attn_mask: Tensor
    ) -> Tensor:
        query = self.query(queries)  # [scenes, queries, width]
        key = self.key(keys)  # [scenes, keys, width]
        key_pos = self.key_code(pos_embed.key_fourier)
        if self.query_place is not None:
            query = query + self.query_place(pos_embed.query_learned)
            key = key + key_pos
        query_pos = self.query_code(pos_embed.query_fourier)
        query, query_pos, key, key_pos, value = (
            split_heads(features, self.heads)  # [scenes, heads, queries or keys, head width]
            for features in (query, query_pos, key, key_pos, self.value(keys))
        )

        # Content and position lie side by side, so each is compared only with its own kind.
        scale = (2 * query.shape[3]) ** -0.5
        whole_query = scale * torch.cat([query, query_pos], 3)
        logits = whole_query @ torch.cat([key, key_pos], 3).mT  # [scenes, heads, queries, keys]
        # Each table is multiplied out per bin first, so no pair ever holds a vector.
        by_query = (scale * query @ self.query_table).float()  # [scenes, heads, queries, columns]
        by_key = (key @ self.key_table).float()  # [scenes, heads, keys, columns]
        logits = add_tables(logits.float(), by_query, by_key, pos_embed.bins, attn_mask)

        probs = logits.softmax(3)
        bin_probs = sum_by_bin(probs, pos_embed.bins, by_query.shape[3])
        attended = probs @ value + bin_probs @ self.value_table.mT  # shaped like `query`
        return self.norm(queries + self.out(merge_heads(attended)))


class Layer(nn.Module):
    def __init__(self, settings: SuperpointDecoder, first: bool) -> None:
        super().__init__()
        self.self_attention = SelfAttention(settings)
        self.cross_attention = RelativeAttention(settings, first)
        self.feed_forward = FeedForward(settings, nn.GELU)
        init_xavier(self)

    def forward(
        self, queries: Tensor, keys: Tensor, pos_embed: PositionEmbeddings, attn_mask: Tensor
    ) -> Tensor:
        queries = self.self_attention(queries, pos_embed.query_learned)
        queries = self.cross_attention(queries, keys, pos_embed, attn_mask)
        return self.feed_forward(queries)


class SuperpointMaskDecoder(nn.Module):
    def __init__(
        self, settings: SuperpointDecoder, widths: list[int], prior: SemanticPrior
    ) -> None:
        super().__init__()
        self.settings, self.prior = settings, prior
        width = settings.width
        self.keys = nn.Sequential(nn.Linear(widths[0], width), nn.LayerNorm(width), nn.ReLU())
        self.mask_features = mlp(widths[0], width, width)
        self.start = nn.Parameter(torch.randn(settings.queries, 3))
        self.query_code, self.key_code = FourierEmbedding(width), FourierEmbedding(width)
        self.place = mlp(width, width, width)
        self.layers = nn.ModuleList(Layer(settings, depth == 0) for depth in range(settings.layers))
        self.norm = nn.LayerNorm(width)
        self.move = init_zeros(mlp(width, width, width, 3))
        self.class_head = classifier(width, len(prior.text))
        self.quality_head = mlp(width, width, 1)
        self.centre_head = init_zeros(mlp(width, width, 3))

    def forward(self, batch: BatchFeatures) -> BatchOutput:
        features, key_position, key_rows = superpoint_features(batch)  # a key is a superpoint
        key_position = key_rows.pad(key_position)  # [scenes, keys, 3]
        keys = key_rows.pad(self.keys(features))  # [scenes, keys, width]
        mask_features = key_rows.pad(self.mask_features(features))  # [scenes, keys, width]
        key_fourier = self.key_code(to_unit_box(key_position, key_position))
        low, high = key_position.amin(1, keepdim=True), key_position.amax(1, keepdim=True)
        position = low + self.start.sigmoid() * (high - low)  # [scenes, queries, 3]
        queries = position.new_zeros(*position.shape[:2], self.settings.width)
        query_rows = Ragged([self.settings.queries] * len(queries), queries.device)
        attn_mask = key_rows.real[:, None]  # [scenes, 1, keys]

        predictions = []
        for layer in self.layers:
            query_fourier = self.query_code(to_unit_box(position, key_position))
            query_learned = self.place(query_fourier)
            bins = self._bins(position, key_position)
            pos_embed = PositionEmbeddings(query_fourier, query_learned, key_fourier, bins)
            queries = layer(queries, keys, pos_embed, attn_mask)
            queries, prior_logits = self.prior(queries, query_rows)

            normed = self.norm(queries)
            masks = normed @ mask_features.mT  # [scenes, queries, keys]
            quality = self.quality_head(normed)[..., 0]  # [scenes, queries]
            centres = position + self.centre_head(normed)  # [scenes, queries, 3]
            class_logits = self.class_head(normed)  # [scenes, queries, classes + 1]
            predictions.append(Prediction(class_logits, masks, quality, centres, prior_logits))
            attn_mask = attention_mask(masks, self.settings.attention_threshold, key_rows)
            position = position.detach() + self.move(normed)
        return BatchOutput(
            batch.rows[0], query_rows, key_rows, predictions, queries, batch.edge_logits
        )

    def _bins(self, position: Tensor, key_position: Tensor) -> Tensor:
        """int64 [3, scenes, queries, keys]. The tables hold the bins of x, then of y, then of z."""
        count = self.settings.bins
        query_axes = position.detach().movedim(2, 0)  # [3, scenes, queries]
        key_axes = key_position.movedim(2, 0).contiguous()  # [3, scenes, keys]
        offsets = query_axes[:, :, :, None] - key_axes[:, :, None]
        bins = offsets.div_(self.settings.bin_size).floor_().add_(count // 2)
        bins = bins.nan_to_num_().clamp_(0, count - 1)
        first_column = count * torch.arange(3, device=bins.device)[:, None, None, None]
        return bins.add_(first_column).long().contiguous()


def superpoint_features(batch: BatchFeatures) -> tuple[Tensor, Tensor, Ragged]:
    """Flat: each superpoint's mean of the backbone's output over its points, and its position."""
    superpoints = [sample.superpoints for sample in batch.samples if sample.superpoints]
    positions = [each.position for each in superpoints]
    rows = Ragged.of(positions)
    voxel = batch.rows[0].join([sample.voxel_of_point for sample in batch.samples])  # [points]
    superpoint = rows.join([each.of_point for each in superpoints])  # [points]
    per_point = batch.levels[0].index_select(0, voxel)  # [points, width]
    return pool(per_point, superpoint, rows.total), concatenate(positions), rows
