"""The `fast` decoder: queries start at voxels of the scene, and masks start from centre votes.

Every voxel predicts its class and the centre of its object. A mask is the usual product of query
and voxel features, less a penalty for votes far from the query's centre. Masks are therefore
roughly right as soon as the votes are, long before attention has learned anything.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ease.model.decoders.grouping import group_voxels
from ease.model.layers import (
    ClassOutput,
    DecoderLayer,
    classifier,
    farthest_points,
    mlp,
    pool,
    start_at_zero,
    visible_keys,
)
from ease.model.outputs import NetworkOutput, Prediction, SceneFeatures, Seeds
from ease.model.prior import SemanticPrior
from ease.settings import SeededDecoder

_VOXELS_PER_UNIT = 10  # positions are scaled so that an object is about one unit across
_KEY_LEVEL = 2  # queries attend to the voxels of stride 4
_LEAST_QUERIES = 48
_LEAST_OBJECTNESS = 0.02  # below this a voxel is background, whatever the queries say
_OUT_OF_REACH = 1e5
_VOTE = slice(-6, -3)  # of the traits


class SeededMaskDecoder(nn.Module):
    frequencies: Tensor
    spread_start: Tensor

    def __init__(
        self, settings: SeededDecoder, widths: list[int], prior: SemanticPrior, voxel_size: float
    ) -> None:
        super().__init__()
        self.settings, self.prior = settings, prior
        self.unit = _VOXELS_PER_UNIT * voxel_size
        width, classes = settings.width, len(prior.text)
        # Each voxel's prediction is the sum of its own and its coarse cell's.
        self.voxel_classes, self.cell_classes = (
            ClassOutput(widths[level], classes) for level in (0, _KEY_LEVEL)
        )
        self.voxel_traits, self.cell_traits = (
            nn.Linear(widths[level], settings.mask_width + 3) for level in (0, _KEY_LEVEL)
        )
        self.keys = nn.Sequential(
            nn.Linear(widths[0] + widths[_KEY_LEVEL], width), nn.LayerNorm(width)
        )
        self.first_queries = nn.Sequential(
            mlp(widths[0] + width, width, width), nn.LayerNorm(width)
        )
        self.layers = nn.ModuleList(DecoderLayer(settings) for _ in range(settings.layers))
        self.class_head = classifier(width, classes)
        self.quality_head = mlp(width, width, 1)
        self.mask_head = start_at_zero(mlp(width, width, settings.mask_width + 10))

        pairs = torch.arange(width // settings.heads // 2)
        frequencies = torch.zeros(3, len(pairs))
        frequencies[pairs % 3, pairs] = 4 * 0.02 ** (pairs / len(pairs))
        self.register_buffer("frequencies", frequencies, persistent=False)
        spread = torch.tensor([1.5, 1.5, 0.5, -3, -3, -3])  # log weights: of votes, of positions
        self.register_buffer("spread_start", spread, persistent=False)

    def forward(self, scene: SceneFeatures) -> NetworkOutput:
        sample, fine, coarse = scene.sample, scene.levels[0], scene.levels[_KEY_LEVEL]
        cell = scene.parents[1][scene.parents[0]]
        class_logits, outputs = (
            own(fine) + shared(coarse).float().index_select(0, cell)
            for own, shared in [
                (self.voxel_classes, self.cell_classes),
                (self.voxel_traits, self.cell_traits),
            ]
        )
        features, offsets = outputs.tensor_split([-3], 1)
        position = sample.position / self.unit
        # What a mask is drawn from: features, then the vote, then the position.
        traits = torch.cat([features, position + offsets, position], 1)

        with torch.no_grad():
            chance = class_logits.T.contiguous().softmax(0)  # far faster along the long axis
            objectness, votes = 1 - chance[-1], traits[:, _VOTE]
            seeds, cells = self._choose_seeds(scene, cell, votes, objectness)
            key_traits = pool(traits, cell, len(coarse)).index_select(0, cells)
        keys = self.keys(
            torch.cat([pool(fine, cell, len(coarse)), coarse], 1).index_select(0, cells)
        )
        key_code = self._turns(key_traits[:, -3:])
        seed_keys = keys.index_select(0, torch.searchsorted(cells, cell[seeds]))
        queries = self.first_queries(torch.cat([fine.index_select(0, seeds), seed_keys], 1))
        centres = votes[seeds].detach()

        groups = None
        if sample.judged_units is not None:
            traits = traits.index_select(0, sample.judged_units)
        else:
            plausible = objectness > _LEAST_OBJECTNESS
            groups = group_voxels(scene, chance.T, votes, plausible, self.settings.grouping)
            traits = pool(traits, groups.of_voxel, len(groups.chance))
            traits[-1] = 0
            traits[-1, _VOTE] = _OUT_OF_REACH  # the last group is the plain background

        layers: list[Prediction] = []
        prior_logits = None
        for layer in [*self.layers, None]:
            mask_code = self.mask_head(queries).float()
            wanted = self.training or layer is None
            layers.append(
                Prediction(
                    self.class_head(queries),
                    self._mask_logits(mask_code, centres, traits) if wanted else None,
                    # The first queries have not yet looked at their masks.
                    self.quality_head(queries)[:, 0].sigmoid() if layers else None,
                    prior_logits=prior_logits,
                )
            )
            if layer is not None:
                centres, visible = self._look(mask_code, centres, key_traits)
                queries = layer(queries, self._turns(centres), keys, key_code, visible)
                queries, prior_logits = self.prior(queries)
        found = Seeds(seeds, class_logits, offsets * self.unit)
        return NetworkOutput(layers, queries, scene.edge_logits, found, groups)

    def _choose_seeds(
        self, scene: SceneFeatures, cell: Tensor, votes: Tensor, objectness: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The seed voxels, and the cells that may hold an object and so are worth attending to.

        Each cell offers the voxel most surely inside an object. Seeds are those whose votes lie
        far apart, so that a small object gets as many as a large one.
        """
        edges, cell_count = scene.edge_logits, len(scene.levels[_KEY_LEVEL])
        inside = objectness if edges is None else objectness * (1 - 0.8 * edges.sigmoid())
        inside = inside.nan_to_num()
        # The score in the high bits and the row in the low ones, so that a maximum gives the row.
        ranked = (inside * 2**24).long() << 32 | torch.arange(len(cell), device=cell.device)
        offered = ranked.new_zeros(cell_count).scatter_reduce(0, cell, ranked, "amax") & 2**32 - 1
        cells = (inside[offered] >= inside.max().clamp(max=_LEAST_OBJECTNESS)).nonzero()[:, 0]
        offered = offered[cells]
        count = max(_LEAST_QUERIES, int(objectness.nansum()) // self.settings.voxels_per_query)
        # Long votes and their heights scatter most, and would spend seeds on one large object.
        offsets = votes[offered] - scene.sample.position[offered] / self.unit
        weights = inside[offered] ** 3 / (1 + 8 * offsets.square().sum(1))
        places = votes[offered] * votes.new_tensor([1, 1, 0.4])
        return offered[farthest_points(places, min(count, len(cells)), weights)], cells

    @torch.no_grad()
    def _look(self, mask_code: Tensor, centres: Tensor, traits: Tensor) -> tuple[Tensor, Tensor]:
        """Each query's centre moved to the mean vote under its mask, and the keys it may see."""
        logits = self._mask_logits(mask_code, centres, traits)
        visible = visible_keys(logits, self.settings.attention_threshold)
        inside = logits.sigmoid_().sub_(0.2).relu_()
        with torch.autocast(logits.device.type, enabled=False):
            sums = (functional.pad(traits[:, _VOTE], (0, 1), value=1).T @ inside.T).T
        return (sums[:, :3] + centres / 10) / (sums[:, 3:] + 0.1), visible

    def _mask_logits(self, mask_code: Tensor, centres: Tensor, traits: Tensor) -> Tensor:
        features, places = traits.split([self.settings.mask_width, 6], 1)
        wanted, bias, shift, spread = mask_code.split([self.settings.mask_width, 1, 3, 6], 1)
        weights = (self.spread_start + 4 * (spread / 4).tanh()).exp()
        centres = (centres + shift / 4).repeat(1, 2)
        constant, ones = (
            1 + (weights * centres**2).sum(1, keepdim=True),
            torch.ones_like(places[:, :1]),
        )
        with torch.autocast(traits.device.type, enabled=False):
            # One plus the weighted squared distance, expanded so that it is one matrix product.
            terms = torch.cat([weights, -2 * weights * centres, constant], 1)
            distance = terms @ torch.cat([places**2, places, ones], 1).T
            likeness = torch.cat([wanted, bias + 2], 1), torch.cat([features, ones], 1).T
            return distance.clamp_(min=0.5).log_().addmm_(*likeness, beta=-3)

    def _turns(self, position: Tensor) -> Tensor:
        angles = (position[:, :, None] * self.frequencies).sum(1)
        return torch.complex(angles.cos(), angles.sin())
