"""The S3DIS and STPLS3D decoder: queries read the U-Net's levels, coarse to fine, in rounds."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ease.core.errors import EaseError
from ease.model.layers import (
    ClassOutput,
    DecoderLayer,
    FourierEmbedding,
    attention_mask,
    farthest_points,
    mlp,
    pool,
    to_unit_box,
)
from ease.model.outputs import NetworkOutput, Prediction, SceneFeatures
from ease.model.prior import SemanticPrior
from ease.settings import VoxelDecoder


class _LevelKeys(NamedTuple):
    """What queries read at one level. Each is [the level's voxels, width]."""

    keys: Tensor
    pos_embed: Tensor
    mask_features: Tensor  # pooled from the finest level

    def at_most(self, count: int) -> "_LevelKeys":
        if len(self.keys) <= count:
            return self
        drawn = torch.randperm(len(self.keys), device=self.keys.device)[:count]
        return _LevelKeys(*(tensor.index_select(0, drawn) for tensor in self))


class VoxelMaskDecoder(nn.Module):
    def __init__(self, settings: VoxelDecoder, widths: list[int], prior: SemanticPrior) -> None:
        super().__init__()
        if len(settings.training_keys) != len(widths) - 1:
            raise EaseError(f"`training_keys` needs {len(widths) - 1} values, one for each level.")
        self.settings, self.prior = settings, prior
        width = settings.width
        self.code = FourierEmbedding(width)
        self.query_code = mlp(width, width, width).append(nn.ReLU())
        self.mask_features = nn.Linear(widths[0], width)
        self.keys = nn.ModuleList(nn.Linear(inputs, width) for inputs in widths[:0:-1])
        self.layers = nn.ModuleList(DecoderLayer(settings) for _ in self.keys)
        self.norm = nn.LayerNorm(width)
        self.class_head = ClassOutput(width, len(prior.text))
        self.mask_head = mlp(width, width, width)

    def forward(self, scene: SceneFeatures, query_voxels: Tensor | None = None) -> NetworkOutput:
        position = scene.sample.position
        if query_voxels is None:
            query_voxels = farthest_points(scene.sample.coords, self.settings.queries)
        query_position = to_unit_box(position[query_voxels], position)  # [queries, 3]
        query_pos_embed = self.query_code(self.code(query_position))  # [queries, width]
        queries = torch.zeros_like(query_pos_embed, dtype=torch.float32)
        levels = self._level_keys(scene)
        mask_features = self.mask_features(scene.levels[0])  # [voxels, width]

        predictions, prior_logits = [], None
        one_round = list(zip(self.layers, levels, self.settings.training_keys, strict=True))
        for layer, level, training_keys in one_round * self.settings.layers:
            normed = self.norm(queries)
            mask_embed = self.mask_head(normed)  # [queries, width]
            masks = mask_embed @ mask_features.T if self.training else None  # [queries, voxels]
            class_logits = self.class_head(normed)  # [queries, classes + 1]
            predictions.append(Prediction(class_logits, masks, prior_logits=prior_logits))

            if self.training:
                level = level.at_most(training_keys)
            key_logits = mask_embed.detach() @ level.mask_features.T  # [queries, keys]
            attn_mask = attention_mask(key_logits, self.settings.attention_threshold)
            queries = layer(queries, query_pos_embed, level.keys, level.pos_embed, attn_mask)
            if layer is self.layers[-1]:  # the paper fuses once a round
                queries, prior_logits = self.prior(queries)
            else:
                prior_logits = None

        normed = self.norm(queries)
        masks = self.mask_head(normed) @ mask_features.T
        predictions.append(Prediction(self.class_head(normed), masks, prior_logits=prior_logits))
        return NetworkOutput(predictions, queries, scene.edge_logits)

    def _level_keys(self, scene: SceneFeatures) -> list[_LevelKeys]:
        """Coarsest first. Mask logits are linear in the features, so pooling these pools those."""
        levels = []
        position, pooled = scene.sample.position, scene.levels[0].detach()
        for project, features, parent in zip(
            self.keys[::-1], scene.levels[1:], scene.parents, strict=True
        ):
            position = pool(position, parent, len(features))  # [the level's voxels, 3]
            pooled = pool(pooled, parent, len(features))
            pos_embed = self.code(to_unit_box(position, position))
            mask_features = self.mask_features(pooled).detach()
            levels.append(_LevelKeys(project(features), pos_embed, mask_features))
        return levels[::-1]
