"""The S3DIS and STPLS3D decoder: queries read the U-Net's levels, coarse to fine, in rounds."""

import torch
from torch import Tensor, nn

from ease.core.errors import EaseError
from ease.model.layers import (
    ClassOutput,
    DecoderLayer,
    FourierCode,
    farthest_points,
    mlp,
    pool,
    to_unit_box,
    visible_keys,
)
from ease.model.outputs import NetworkOutput, Prediction, SceneFeatures
from ease.model.prior import SemanticPrior
from ease.settings import VoxelDecoder


class VoxelMaskDecoder(nn.Module):
    def __init__(self, settings: VoxelDecoder, widths: list[int], prior: SemanticPrior) -> None:
        super().__init__()
        if len(settings.training_keys) != len(widths) - 1:
            raise EaseError(f"`training_keys` needs {len(widths) - 1} values, one for each level.")
        self.settings, self.prior = settings, prior
        width = settings.width
        self.code = FourierCode(width)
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
        query_code = self.query_code(self.code(to_unit_box(position[query_voxels], position)))
        queries = torch.zeros_like(query_code, dtype=torch.float32)
        levels = self._describe_levels(scene)
        mask_features = self.mask_features(scene.levels[0])

        layers, prior_logits = [], None
        steps = list(zip(self.layers, levels, self.settings.training_keys, strict=True))
        for step in [*steps * self.settings.layers, None]:
            normed = self.norm(queries)
            mask_code = self.mask_head(normed)
            masks = mask_code @ mask_features.T if self.training or step is None else None
            layers.append(Prediction(self.class_head(normed), masks, prior_logits=prior_logits))
            if step is None:
                break
            layer, (keys, key_code, pooled_features), most = step
            if self.training and len(keys) > most:
                drawn = torch.randperm(len(keys), device=keys.device)[:most]
                keys, key_code = keys.index_select(0, drawn), key_code[drawn]
                pooled_features = pooled_features[drawn]
            logits = mask_code.detach() @ pooled_features.T
            visible = visible_keys(logits, self.settings.attention_threshold)
            queries = layer(queries, query_code, keys, key_code, visible)
            if layer is self.layers[-1]:  # the paper fuses once a round
                queries, prior_logits = self.prior(queries)
            else:
                prior_logits = None
        return NetworkOutput(layers, queries, scene.edge_logits)

    def _describe_levels(self, scene: SceneFeatures) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Per level, coarsest first: keys, their position codes, and pooled mask features.

        Mask logits are linear in the features, so pooling these equals pooling the logits.
        """
        levels = []
        position, pooled = scene.sample.position, scene.levels[0].detach()
        for keys, rows, parent in zip(
            self.keys[::-1], scene.levels[1:], scene.parents, strict=True
        ):
            position, pooled = pool(position, parent, len(rows)), pool(pooled, parent, len(rows))
            code = self.code(to_unit_box(position, position))
            levels.append((keys(rows), code, self.mask_features(pooled).detach()))
        return levels[::-1]
