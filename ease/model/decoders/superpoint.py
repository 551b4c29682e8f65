"""The ScanNet decoder: learned query positions that move, and relative position tables."""

import torch
from torch import Tensor, nn

from ease.model.decoders.offset_tables import add_tables, sum_by_bin
from ease.model.layers import (
    FeedForward,
    FourierCode,
    attend,
    classifier,
    mlp,
    pool,
    split_heads,
    start_at_zero,
    start_xavier,
    to_unit_box,
    visible_keys,
)
from ease.model.outputs import NetworkOutput, Prediction, SceneFeatures
from ease.model.prior import SemanticPrior
from ease.settings import SuperpointDecoder


class SelfAttention(nn.Module):
    def __init__(self, settings: SuperpointDecoder) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.query, self.query_place, self.key, self.key_place, self.value, self.out = (
            nn.Linear(width, width) for _ in range(6)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, queries: Tensor, place: Tensor) -> Tensor:
        query = self.query(queries) + self.query_place(place)
        key = self.key(queries) + self.key_place(place)
        return self.norm(queries + self.out(attend(query, key, self.value(queries), self.heads)))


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
        self,
        queries: Tensor,
        codes: tuple[Tensor, Tensor, Tensor],
        keys: Tensor,
        bins: Tensor,
        visible: Tensor,
    ) -> Tensor:
        """`bins` is [3, queries, keys]: each pair's column in the tables, per axis."""
        query_code, place, key_code = codes
        query, key, key_code = self.query(queries), self.key(keys), self.key_code(key_code)
        if self.query_place is not None:
            query, key = query + self.query_place(place), key + key_code
        query, query_code, key, key_code, value = (
            split_heads(rows, self.heads)
            for rows in (query, self.query_code(query_code), key, key_code, self.value(keys))
        )
        scale = (2 * query.shape[2]) ** -0.5
        logits = (scale * torch.cat([query, query_code], 2)) @ torch.cat([key, key_code], 2).mT
        # Each table is multiplied out per bin first, so no pair ever holds a vector.
        by_query, by_key = scale * query @ self.query_table, key @ self.key_table
        logits = add_tables(logits.float(), by_query.float(), by_key.float(), bins, visible)
        weights = logits.softmax(2)
        per_bin = sum_by_bin(weights, bins, visible, by_query.shape[2])
        mixed = weights @ value + per_bin @ self.value_table.mT
        return self.norm(queries + self.out(mixed.transpose(0, 1).flatten(1)))


class Layer(nn.Module):
    def __init__(self, settings: SuperpointDecoder, first: bool) -> None:
        super().__init__()
        self.self_attention = SelfAttention(settings)
        self.cross_attention = RelativeAttention(settings, first)
        self.feed_forward = FeedForward(settings, nn.GELU)
        start_xavier(self)

    def forward(
        self,
        queries: Tensor,
        codes: tuple[Tensor, Tensor, Tensor],
        keys: Tensor,
        bins: Tensor,
        visible: Tensor,
    ) -> Tensor:
        queries = self.self_attention(queries, codes[1])
        return self.feed_forward(self.cross_attention(queries, codes, keys, bins, visible))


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
        self.query_code, self.key_code = FourierCode(width), FourierCode(width)
        self.place = mlp(width, width, width)
        self.layers = nn.ModuleList(Layer(settings, depth == 0) for depth in range(settings.layers))
        self.norm = nn.LayerNorm(width)
        self.move = start_at_zero(mlp(width, width, width, 3))
        self.class_head = classifier(width, len(prior.text))
        self.quality_head = mlp(width, width, 1)
        self.centre_head = start_at_zero(mlp(width, width, 3))

    def forward(self, scene: SceneFeatures) -> NetworkOutput:
        assert scene.sample.superpoints is not None
        key_position = scene.sample.superpoints.position
        features = superpoint_features(scene)
        keys, mask_features = self.keys(features), self.mask_features(features)
        key_code = self.key_code(to_unit_box(key_position, key_position))
        low, high = key_position.amin(0), key_position.amax(0)
        position = low + self.start.sigmoid() * (high - low)
        queries = position.new_zeros(len(position), self.settings.width)

        layers, visible = [], keys.new_ones(len(queries), len(keys), dtype=torch.bool)
        for layer in self.layers:
            query_code = self.query_code(to_unit_box(position, key_position))
            codes = query_code, self.place(query_code), key_code
            queries = layer(queries, codes, keys, self._bins(position, key_position), visible)
            queries, prior_logits = self.prior(queries)
            normed = self.norm(queries)
            masks = normed @ mask_features.T
            quality, centres = self.quality_head(normed)[:, 0], position + self.centre_head(normed)
            layers.append(
                Prediction(self.class_head(normed), masks, quality, centres, prior_logits)
            )
            visible = visible_keys(masks, self.settings.attention_threshold)
            position = position.detach() + self.move(normed)
        return NetworkOutput(layers, queries, scene.edge_logits)

    def _bins(self, position: Tensor, key_position: Tensor) -> Tensor:
        count = self.settings.bins
        offsets = position.detach().T[:, :, None] - key_position.T.contiguous()[:, None]
        bins = offsets.div_(self.settings.bin_size).floor_().add_(count // 2).nan_to_num_()
        first = count * torch.arange(3, device=bins.device)[:, None, None]
        return bins.clamp_(0, count - 1).add_(first).short().contiguous()


def superpoint_features(scene: SceneFeatures) -> Tensor:
    """The backbone's output, averaged over each superpoint's points."""
    superpoints = scene.sample.superpoints
    assert superpoints is not None
    per_point = scene.levels[0].index_select(0, scene.sample.voxel_of_point)
    return pool(per_point, superpoints.of_point, len(superpoints.position))
