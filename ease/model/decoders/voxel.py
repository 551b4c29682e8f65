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
    mlp,
    pool,
    to_unit_box,
)
from ease.model.outputs import BatchFeatures, BatchOutput, Prediction
from ease.model.prior import SemanticPrior
from ease.model.ragged import Ragged, pick
from ease.settings import VoxelDecoder


class _LevelKeys(NamedTuple):
    """What queries read at one level. Each tensor is [scenes, the level's voxels, width]."""

    rows: Ragged
    keys: Tensor
    pos_embed: Tensor
    mask_features: Tensor  # pooled from the finest level

    def at_most(self, count: int) -> "_LevelKeys":
        """So many of each scene's keys, drawn at random."""
        if self.rows.longest <= count:
            return self
        device = self.keys.device
        lots = self.rows.mask(torch.rand(self.keys.shape[:2], device=device), torch.inf)
        drawn = lots.topk(count, largest=False).indices  # [scenes, count], any padding last
        scene = torch.arange(len(drawn), device=device)[:, None]
        rows = Ragged([min(size, count) for size in self.rows.sizes], device)
        return _LevelKeys(rows, *(pick(tensor, scene, drawn) for tensor in self[1:]))


class VoxelMaskDecoder(nn.Module):
    def __init__(self, settings: VoxelDecoder, widths: list[int], prior: SemanticPrior) -> None:
        super().__init__()
        if len(settings.training_keys) != len(widths) - 1:
            raise EaseError(f"`training_keys` needs {len(widths) - 1} values, one for each level.")
        self.settings, self.prior = settings, prior
        width = settings.width
        # `code` means pos_embed here. These names are keys of stored weights.
        self.code = FourierEmbedding(width)
        self.query_code = mlp(width, width, width).append(nn.ReLU())
        self.mask_features = nn.Linear(widths[0], width)
        self.keys = nn.ModuleList(nn.Linear(inputs, width) for inputs in widths[:0:-1])
        self.layers = nn.ModuleList(DecoderLayer(settings) for _ in self.keys)
        self.norm = nn.LayerNorm(width)
        self.class_head = ClassOutput(width, len(prior.text))
        self.mask_head = mlp(width, width, width)

    def forward(self, batch: BatchFeatures) -> BatchOutput:
        own_voxels = [each.query_voxels for each in batch.samples if each.query_voxels is not None]
        voxel_rows, query_rows, position = batch.rows[0], Ragged.of(own_voxels), batch.position
        query_position = query_rows.pad(position[voxel_rows.join(own_voxels)])
        in_box = to_unit_box(query_position, voxel_rows.pad(position))  # [scenes, queries, 3]
        query_pos_embed = self.query_code(self.code(in_box))  # [scenes, queries, width]
        queries = torch.zeros_like(query_pos_embed, dtype=torch.float32)
        levels = self._level_keys(batch)
        mask_features = voxel_rows.pad(self.mask_features(batch.levels[0]))

        predictions, prior_logits = [], None
        one_round = list(zip(self.layers, levels, self.settings.training_keys, strict=True))
        for layer, level, training_keys in one_round * self.settings.layers:
            normed = self.norm(queries)
            mask_embed = self.mask_head(normed)  # [scenes, queries, width]
            masks = None
            if self.training:
                masks = mask_embed @ mask_features.mT  # [scenes, queries, voxels]
            class_logits = self.class_head(normed)  # [scenes, queries, classes + 1]
            predictions.append(Prediction(class_logits, masks, prior_logits=prior_logits))

            if self.training:
                level = level.at_most(training_keys)
            key_logits = mask_embed.detach() @ level.mask_features.mT  # [scenes, queries, keys]
            attn_mask = attention_mask(key_logits, self.settings.attention_threshold, level.rows)
            queries = layer(queries, query_pos_embed, level.keys, level.pos_embed, attn_mask)
            if layer is self.layers[-1]:  # the paper fuses once a round
                queries, prior_logits = self.prior(queries, query_rows)
            else:
                prior_logits = None

        normed = self.norm(queries)
        masks = self.mask_head(normed) @ mask_features.mT
        predictions.append(Prediction(self.class_head(normed), masks, prior_logits=prior_logits))
        return BatchOutput(
            voxel_rows, query_rows, voxel_rows, predictions, queries, batch.edge_logits
        )

    def _level_keys(self, batch: BatchFeatures) -> list[_LevelKeys]:
        """Coarsest first. Mask logits are linear in the features, so pooling these pools those."""
        levels = []
        position, pooled = batch.position, batch.levels[0].detach()
        for project, rows, features, parent in zip(
            self.keys[::-1], batch.rows[1:], batch.levels[1:], batch.parents, strict=True
        ):
            position = pool(position, parent, len(features))  # [the level's voxels, 3]
            pooled = pool(pooled, parent, len(features))
            padded = rows.pad(position)  # [scenes, the level's voxels, 3]
            pos_embed = self.code(to_unit_box(padded, padded))
            mask_features = rows.pad(self.mask_features(pooled).detach())
            levels.append(_LevelKeys(rows, rows.pad(project(features)), pos_embed, mask_features))
        return levels[::-1]
