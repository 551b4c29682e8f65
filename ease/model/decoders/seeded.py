"""The `fast` decoder: Mask3D's masked attention, with queries and masks that start from votes.

1. Every voxel predicts its class, a mask feature f, and a vote v for its object's centre. Its class
   may be a surface, such as ground or wall, for which there are no queries.
2. Queries start at seed voxels, which are surely inside objects and whose votes lie far apart.
   There are more in a larger scene, and several for each object. A query's centre c starts at its
   seed's vote.
3. In each layer the queries attend to the voxels of stride 4 under their masks, and then to each
   other, with rotary positions. Before that, c moves to the mean vote under the mask.
4. From a query, the mask head gives an embedding e, a bias b, a shift s of the centre, and
   weights w and u for each axis. With m = c + s, a voxel at position p has the mask logit

       e . f + b - 3 log(1 + sum(w (v - m)^2) + sum(u (p - m)^2))

   The first two terms are Mask3D's. The last penalises votes far from the centre, so masks are
   roughly right as soon as the votes are, long before attention has learned anything.

After each layer, the semantic prior fuses a query with the CLIP text of the class it seems to be,
and a head predicts its mask's IoU. Matching is in `training/matching.py`, and `predict/window`
merges the queries that found the same object. On a CPU, a large scene goes through steps 3 and 4
in blocks of neighbouring queries.

Positions, votes and centres are measured in tens of voxels, so that an object is about one across.
`units` are what masks are drawn on: some of the voxels in training, and groups of them otherwise.
Steps 1 and 2 run on flat tensors, scene after scene, and steps 3 and 4 on padded [scenes, ...]
ones. Each `Ragged`, named `..._rows`, says how many rows each scene has.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ease.model.decoders.blocks import query_blocks
from ease.model.decoders.grouping import group_voxels
from ease.model.farthest_points import farthest_points
from ease.model.layers import (
    ClassOutput,
    DecoderLayer,
    attention_mask,
    classifier,
    init_zeros,
    mlp,
    pool,
)
from ease.model.outputs import BatchFeatures, BatchOutput, Prediction, Seeds, VoxelGroups
from ease.model.prior import SemanticPrior
from ease.model.ragged import Ragged, send
from ease.settings import SeededDecoder

_SCALE_IN_VOXELS = 10
_KEY_LEVEL = 2  # the level of stride 4, whose voxels are called cells here
_LEAST_OBJECTNESS = 0.02  # below this a voxel is background, whatever the queries say

# Choosing seeds.
_LEAST_QUERIES = 48
_EDGE_DISCOUNT = 0.8  # of a voxel's claim to be inside an object, if it is surely an edge
_CONFIDENCE_POWER = 3  # how strongly sure voxels are preferred to distant ones
_LONG_VOTE_PENALTY = 8  # long votes scatter most, and would spend seeds on one large object
_SEED_AXIS_SCALES = (1, 1, 0.4)  # as would the votes' heights

# The mask formula. An untrained mask head gives zeros, and so these starting values.
_MASK_HEAD_PARTS = (1, 3, 6)  # after e: b, s, and the logarithms of w and u
_START_BIAS = 2
_START_LOG_WEIGHTS = (1.5, 1.5, 0.5, -3, -3, -3)
_LOG_WEIGHT_RANGE = 4  # either side of the start
_SHIFT_SCALE = 0.25
_DISTANCE_PENALTY = 3
_LEAST_DISTANCE = 0.5  # guards the logarithm against rounding; the true least is 1
_OUT_OF_REACH = 1e5  # a vote that is in no mask

# Moving a centre.
_LEAST_MASK_PROB = 0.2  # fainter cells have no say
_CENTRE_INERTIA = 0.1  # the old centre's weight, in cells

# A large scene on a CPU.
_MOST_AT_ONCE = 192  # more queries go in blocks
_OUT_OF_SIGHT = -20.0  # the mask logit of the units that a block does not see

# Rotary positions, in radians per ten voxels. The channel pairs cycle through the three axes.
_HIGHEST_FREQUENCY = 4
_FREQUENCY_RANGE = 0.02  # the lowest over the highest


class SemanticOutput(ClassOutput):
    """One row for each class, then for each surface, and a last one for none."""


@dataclass(frozen=True)
class MaskInputs:
    """What masks are drawn from, for voxels or for groups of them: flat, or padded."""

    features: Tensor  # [n, mask_width]: f
    votes: Tensor  # [n, 3]: v
    position: Tensor  # [n, 3]: p

    def take(self, rows: Tensor) -> Self:
        return type(self)(*(values.index_select(0, rows) for values in vars(self).values()))

    def padded(self, rows: Ragged) -> Self:
        return type(self)(*(rows.pad(values) for values in vars(self).values()))

    def pooled(self, group: Tensor, count: int) -> Self:
        means = pool(torch.cat([self.features, self.votes, self.position], 1), group, count)
        return type(self)(*means.tensor_split([-6, -3], 1))


@dataclass(frozen=True)
class _Keys:
    """The cells that queries attend to, padded."""

    rows: Ragged
    features: Tensor  # [scenes, keys, width]
    rope: Tensor  # [scenes, keys, head width / 2]
    mask_inputs: MaskInputs

    @classmethod
    def padded(cls, rows: Ragged, features: Tensor, rope: Tensor, inputs: MaskInputs) -> Self:
        return cls(rows, rows.pad(features), rows.pad(rope), inputs.padded(rows))


class SeededMaskDecoder(nn.Module):
    frequencies: Tensor
    start_log_weights: Tensor

    def __init__(
        self,
        settings: SeededDecoder,
        widths: list[int],
        prior: SemanticPrior,
        voxel_size: float,
        surfaces: int,
    ) -> None:
        super().__init__()
        self.settings, self.prior = settings, prior
        self.scale = _SCALE_IN_VOXELS * voxel_size  # metres
        width, classes = settings.width, len(prior.text)
        self.classes = classes - 1  # without "no object"
        voxel_width, cell_width = widths[0], widths[_KEY_LEVEL]
        self.voxel_classes = SemanticOutput(voxel_width, classes + surfaces)
        self.cell_classes = SemanticOutput(cell_width, classes + surfaces)
        # These two give f and the vote's offset. Their names are keys of stored weights.
        self.voxel_traits = nn.Linear(voxel_width, settings.mask_width + 3)
        self.cell_traits = nn.Linear(cell_width, settings.mask_width + 3)
        self.keys = nn.Sequential(nn.Linear(voxel_width + cell_width, width), nn.LayerNorm(width))
        self.first_queries = nn.Sequential(
            mlp(voxel_width + width, width, width), nn.LayerNorm(width)
        )
        self.layers = nn.ModuleList(DecoderLayer(settings) for _ in range(settings.layers))
        self.class_head = classifier(width, classes)
        self.quality_head = mlp(width, width, 1)
        mask_outputs = settings.mask_width + sum(_MASK_HEAD_PARTS)
        self.mask_head = init_zeros(mlp(width, width, mask_outputs))

        pairs = torch.arange(width // settings.heads // 2)
        frequencies = torch.zeros(3, len(pairs))
        falling = _HIGHEST_FREQUENCY * _FREQUENCY_RANGE ** (pairs / len(pairs))
        frequencies[pairs % 3, pairs] = falling
        self.register_buffer("frequencies", frequencies, persistent=False)
        self.register_buffer("start_log_weights", torch.tensor(_START_LOG_WEIGHTS), False)

    def forward(self, batch: BatchFeatures) -> BatchOutput:
        fine, coarse = batch.levels[0], batch.levels[_KEY_LEVEL]
        cell = batch.parents[1][batch.parents[0]]  # [voxels]: each one's row in `coarse`

        # Step 1: what each voxel predicts.
        class_logits, offsets, voxels = self._predict_voxels(batch, cell)

        # Step 2: which cells are keys, and which voxels are seeds.
        with torch.no_grad():
            # Transposed, since a softmax is far faster along the long axis.
            probs = class_logits.T.contiguous().softmax(0).T  # [voxels, classes + surfaces + 1]
            objectness = 1 - probs[:, self.classes :].sum(1)  # [voxels]
            inside = _insideness(objectness, batch.edge_logits)  # [voxels]
            offered = _best_in_group(inside, cell, len(coarse))  # [cells]: each one's best voxel
            key_cells, key_rows = _choose_keys(inside[offered], batch.rows[_KEY_LEVEL])
            offered = offered[key_cells]  # [keys]: voxels
            query_rows = self._count_queries(objectness, batch.rows[0], key_rows)
            seed_keys = _choose_seeds(voxels.take(offered), inside[offered], key_rows, query_rows)
            seeds = offered[seed_keys]  # [queries]: voxels
            at_keys = voxels.pooled(cell, len(coarse)).take(key_cells)

        cells = torch.cat([pool(fine, cell, len(coarse)), coarse], 1)  # [cells, both widths]
        key_features = self.keys(cells.index_select(0, key_cells))  # [keys, width]
        at_seeds = [fine.index_select(0, seeds), key_features.index_select(0, seed_keys)]
        queries = self.first_queries(torch.cat(at_seeds, 1))  # [queries, width]
        centres = voxels.votes[seeds].detach()  # [queries, 3]

        # Training draws masks on a sample of the voxels, and inference on small groups of them.
        if judged := [each.judged_units for each in batch.samples if each.judged_units is not None]:
            units = voxels.take(batch.rows[0].join(judged))
            unit_rows, groups = Ragged.of(judged), None
        else:
            units, unit_rows, groups = self._group(batch, voxels, probs, objectness)

        # Steps 3 and 4: the layers and their masks.
        is_large = len(query_rows) == 1 and query_rows.total > _MOST_AT_ONCE
        if is_large and queries.is_cpu and not torch.is_grad_enabled():
            layers, queries = self._refine_blocks(queries, centres, key_features, at_keys, units)
        else:
            queries, centres = query_rows.pad(queries), query_rows.pad(centres)
            keys = _Keys.padded(key_rows, key_features, self._rope(at_keys.position), at_keys)
            units = units.padded(unit_rows)
            layers, queries = self._refine(queries, centres, query_rows, keys, units)
        found = Seeds(seeds, class_logits, offsets * self.scale)
        return BatchOutput(
            batch.rows[0], query_rows, unit_rows, layers, queries, batch.edge_logits, found, groups
        )

    def _predict_voxels(
        self, batch: BatchFeatures, cell: Tensor
    ) -> tuple[Tensor, Tensor, MaskInputs]:
        """Class logits, offsets and mask inputs. Each is the voxel's own part plus its cell's."""
        fine, coarse = batch.levels[0], batch.levels[_KEY_LEVEL]
        from_cells = self.cell_classes(coarse).float().index_select(0, cell)
        class_logits = self.voxel_classes(fine) + from_cells  # [voxels, classes + surfaces + 1]
        from_cells = self.cell_traits(coarse).float().index_select(0, cell)
        outputs = self.voxel_traits(fine) + from_cells  # [voxels, mask_width + 3]
        features, offsets = outputs.tensor_split([-3], 1)
        position = batch.position / self.scale  # [voxels, 3]
        return class_logits, offsets, MaskInputs(features, position + offsets, position)

    def _count_queries(self, objectness: Tensor, voxel_rows: Ragged, key_rows: Ragged) -> Ragged:
        """One for so many voxels on objects or so many keys, and at most one for each key."""
        on_objects = voxel_rows.mask(voxel_rows.pad(objectness), 0).nansum(1)  # [scenes]
        wanted = on_objects.long().cpu().numpy() // self.settings.voxels_per_query
        if self.settings.keys_per_query:  # a sparse crown has few voxels, but many cells
            wanted = np.maximum(wanted, np.array(key_rows.sizes) // self.settings.keys_per_query)
        counts = np.minimum(np.maximum(wanted, _LEAST_QUERIES), key_rows.sizes)
        return Ragged(counts.tolist(), objectness.device)

    def _group(
        self, batch: BatchFeatures, voxels: MaskInputs, probs: Tensor, objectness: Tensor
    ) -> tuple[MaskInputs, Ragged, list[VoxelGroups]]:
        plausible, votes = objectness > _LEAST_OBJECTNESS, voxels.votes.detach()
        probs = torch.cat([probs[:, : self.classes], 1 - objectness[:, None]], 1)
        groups = [
            group_voxels(scene, probs[own], votes[own], plausible[own], self.settings.grouping)
            for scene, own in zip(batch.scenes(), batch.rows[0].slices, strict=True)
        ]
        rows = Ragged.of([each.probs for each in groups])
        units = voxels.pooled(rows.join([each.of_voxel for each in groups]), rows.total)
        last = rows.starts + rows.counts - 1  # [scenes]: the groups of plain background
        units.features[last], units.votes[last], units.position[last] = 0, _OUT_OF_REACH, 0
        return units, rows, groups

    def _refine(
        self, queries: Tensor, centres: Tensor, query_rows: Ragged, keys: _Keys, units: MaskInputs
    ) -> tuple[list[Prediction], Tensor]:
        """What the queries predict at first and after each layer, and the last queries."""
        real_queries = query_rows.real[:, None] if query_rows.has_padding else None
        predictions: list[Prediction] = []
        quality = prior_logits = None  # the first queries have not yet seen their masks
        for layer in [*self.layers, None]:  # the heads run once more than the layers
            mask_params = self.mask_head(queries).float()  # [scenes, queries, mask_width + 10]
            class_logits = self.class_head(queries)  # [scenes, queries, classes + 1]
            masks = None
            if self.training or layer is None:
                masks = self._mask_logits(mask_params, centres, units)  # [scenes, queries, units]
            predictions.append(Prediction(class_logits, masks, quality, prior_logits=prior_logits))
            if layer is None:
                break
            centres, attn_mask = self._recentre(mask_params, centres, keys)
            query_rope = self._rope(centres)
            queries = layer(queries, query_rope, keys.features, keys.rope, attn_mask, real_queries)
            queries, prior_logits = self.prior(queries, query_rows)
            quality = self.quality_head(queries)[..., 0].float().sigmoid()  # [scenes, queries]
        return predictions, queries

    def _refine_blocks(
        self, queries: Tensor, centres: Tensor, keys: Tensor, at_keys: MaskInputs, units: MaskInputs
    ) -> tuple[list[Prediction], Tensor]:
        """As `_refine`, for one scene's flat inputs. It gives only the last prediction."""
        count, refined = len(queries), torch.empty_like(queries)
        class_logits, quality = queries.new_empty(count, self.classes + 1), queries.new_empty(count)
        masks = queries.new_full((count, len(units.votes)), _OUT_OF_SIGHT)
        rope = self._rope(at_keys.position)
        for query, key, unit in query_blocks(centres, at_keys.votes, units.votes):
            query_rows, key_rows, unit_rows = (Ragged.of([rows]) for rows in (query, key, unit))
            features, key_rope = keys.index_select(0, key), rope.index_select(0, key)
            near_keys = _Keys.padded(key_rows, features, key_rope, at_keys.take(key))
            near_units = units.take(unit).padded(unit_rows)
            (*_, last), own = self._refine(
                queries[query][None], centres[query][None], query_rows, near_keys, near_units
            )
            assert last.mask_logits is not None and last.quality is not None
            refined[query], class_logits[query] = own[0], last.class_logits[0]
            quality[query], masks[query[:, None], unit] = last.quality[0], last.mask_logits[0]
        return [Prediction(class_logits[None], masks[None], quality[None])], refined[None]

    @torch.no_grad()
    def _recentre(self, mask_params: Tensor, centres: Tensor, keys: _Keys) -> tuple[Tensor, Tensor]:
        """Each centre moved to the mean vote under its mask, and the attention mask."""
        at_keys = keys.mask_inputs
        logits = self._mask_logits(mask_params, centres, at_keys)  # [scenes, queries, keys]
        attn_mask = attention_mask(logits, self.settings.attention_threshold, keys.rows)
        weights = keys.rows.mask(logits.sigmoid_().sub_(_LEAST_MASK_PROB).relu_(), 0)
        votes_and_ones = functional.pad(at_keys.votes, (0, 1), value=1)  # [scenes, keys, 4]
        with torch.autocast(logits.device.type, enabled=False):
            vote_sums, totals = (votes_and_ones.mT @ weights.mT).mT.split([3, 1], 2)
        return (vote_sums + _CENTRE_INERTIA * centres) / (totals + _CENTRE_INERTIA), attn_mask

    def _mask_logits(self, mask_params: Tensor, centres: Tensor, units: MaskInputs) -> Tensor:
        """[scenes, queries, units], by the formula at the top, as two matrix products."""
        parts = [self.settings.mask_width, *_MASK_HEAD_PARTS]
        embedding, bias, shift, log_weights = mask_params.split(parts, 2)
        bounded = _LOG_WEIGHT_RANGE * (log_weights / _LOG_WEIGHT_RANGE).tanh()
        weights = (self.start_log_weights + bounded).exp()  # [scenes, queries, 6]: w and u
        m = (centres + _SHIFT_SCALE * shift).repeat(1, 1, 2)  # [scenes, queries, 6]
        x = torch.cat([units.votes, units.position], 2)  # [scenes, units, 6]: v and p
        ones = torch.ones_like(x[..., :1])  # [scenes, units, 1]
        with torch.autocast(x.device.type, enabled=False):
            # 1 + sum(w (x - m)^2) = sum(w x^2) - sum(2 w m x) + (1 + sum(w m^2))
            constant = 1 + (weights * m**2).sum(2, keepdim=True)  # [scenes, queries, 1]
            factors = torch.cat([weights, -2 * weights * m, constant], 2)  # [scenes, queries, 13]
            distance = factors.bmm(torch.cat([x**2, x, ones], 2).mT)  # [scenes, queries, units]
            log_distance = distance.clamp_(min=_LEAST_DISTANCE).log_()
            e_and_b = torch.cat([embedding, bias + _START_BIAS], 2)  # [..., mask_width + 1]
            f_and_one = torch.cat([units.features, ones], 2)  # [scenes, units, mask_width + 1]
            return log_distance.baddbmm_(e_and_b, f_and_one.mT, beta=-_DISTANCE_PENALTY)

    def _rope(self, position: Tensor) -> Tensor:
        """Unit complex numbers [..., head width / 2] that turn each head's channel pairs."""
        with torch.autocast(position.device.type, enabled=False):
            angles = position @ self.frequencies
        return torch.complex(angles.cos(), angles.sin())


def _insideness(objectness: Tensor, edge_logits: Tensor | None) -> Tensor:
    """[voxels]: how surely each lies inside an object, and not at its edge."""
    away_from_edges = 1 if edge_logits is None else 1 - _EDGE_DISCOUNT * edge_logits.sigmoid()
    return (objectness * away_from_edges).nan_to_num()


def _choose_keys(inside: Tensor, cell_rows: Ragged) -> tuple[Tensor, Ragged]:
    """The cells that may hold an object [keys], from each cell's best voxel's `inside`."""
    least = cell_rows.pad(inside).amax(1).clamp(max=_LEAST_OBJECTNESS)  # [scenes]: one cell passes
    key_cells = (inside >= least[cell_rows.scene]).nonzero()[:, 0]
    ends = torch.searchsorted(key_cells, cell_rows.starts + cell_rows.counts)  # [scenes]
    return key_cells, Ragged(np.diff(ends.tolist(), prepend=0).tolist(), inside.device)


def _choose_seeds(
    offered: MaskInputs, inside: Tensor, key_rows: Ragged, query_rows: Ragged
) -> Tensor:
    """[queries]: the keys whose best voxels become seeds.

    Their votes lie far apart, so that a small object gets as many as a large one.
    """
    squared_length = (offered.votes - offered.position).square().sum(1)  # [keys]
    weights = inside**_CONFIDENCE_POWER / (1 + _LONG_VOTE_PENALTY * squared_length)
    places = offered.votes.cpu().numpy() * np.array(_SEED_AXIS_SCALES, np.float32)  # [keys, 3]
    host_weights = weights.cpu().numpy()
    chosen = [
        own.start + farthest_points(places[own], count, host_weights[own])
        for own, count in zip(key_rows.slices, query_rows.sizes, strict=True)
    ]
    return send(np.concatenate(chosen), inside.device)


def _best_in_group(scores: Tensor, group: Tensor, count: int) -> Tensor:
    """[count]: the row with the highest score in each group; of equals, the last."""
    highest = scores.new_zeros(count).scatter_reduce(0, group, scores, "amax", include_self=False)
    rows = torch.arange(len(scores), device=scores.device)
    return rows.new_zeros(count).scatter_reduce(0, group, rows * (scores == highest[group]), "amax")
