"""What passes from the backbone to a decoder, and from the network to losses and inference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from ease.model.ragged import Ragged, concatenate
from ease.model.sample import Sample


@dataclass(frozen=True)
class BatchFeatures:
    """The backbone's output for one scene or several, flat. Lists run from the finest level."""

    samples: Sequence[Sample]
    rows: list[Ragged]  # how each level's voxels divide among the scenes
    levels: list[Tensor]  # [voxels of the level, its width]
    parents: list[Tensor]  # int64: each voxel's row in the next level
    edge_logits: Tensor | None  # [voxels]
    neighbours: Tensor  # int32 [27, voxels]: rows, negative for none

    @property
    def position(self) -> Tensor:
        """[voxels, 3], in metres."""
        return concatenate([sample.position for sample in self.samples])

    def scenes(self) -> list["BatchFeatures"]:
        """Each scene as a batch of its own."""
        if len(self.samples) == 1:
            return [self]
        # One split costs the backward pass less than a slice for each scene.
        levels = [each.split(rows.sizes) for each, rows in zip(self.levels, self.rows, strict=True)]
        scenes = []
        for scene, sample in enumerate(self.samples):
            own = [rows.slices[scene] for rows in self.rows]  # [levels]
            features = [level[scene] for level in levels]
            parents = [each[own[n]] - own[n + 1].start for n, each in enumerate(self.parents)]
            edges = None if self.edge_logits is None else self.edge_logits[own[0]]
            neighbours = self.neighbours[:, own[0]] - own[0].start
            rows = [Ragged.of([level]) for level in features]
            scenes.append(BatchFeatures([sample], rows, features, parents, edges, neighbours))
        return scenes


@dataclass(frozen=True)
class Prediction:
    """What the queries say after one decoder layer. In a BatchOutput, [scenes] comes first."""

    class_logits: Tensor  # [queries, classes + 1], "no object" last
    mask_logits: Tensor | None  # [queries, units]; inference keeps only the last layer's
    quality: Tensor | None = None  # [queries]: the expected IoU
    centres: Tensor | None = None  # [queries, 3]
    prior_logits: Tensor | None = None  # like class_logits


@dataclass(frozen=True)
class Seeds:
    """The per-voxel predictions that the seeded decoder draws its queries from."""

    voxels: Tensor  # int64 [queries]
    class_logits: Tensor  # [voxels, classes + surfaces + 1], other background last
    offsets: Tensor  # [voxels, 3]: metres to the centre of the voxel's instance


@dataclass(frozen=True)
class VoxelGroups:
    """Small groups of voxels, on which the seeded decoder draws its masks at inference.

    The last group is the plain background. A contact is two neighbours in different groups.
    """

    of_voxel: Tensor  # int64 [voxels]
    probs: Tensor  # [groups, classes + 1]: the mean class probabilities of their voxels
    contacts: np.ndarray  # [contacts, 2]: groups
    contact_edge: np.ndarray  # [contacts]: the edge probability there


@dataclass(frozen=True)
class NetworkOutput:
    """For one scene."""

    layers: list[Prediction]
    queries: Tensor  # [queries, width], after the last layer
    edge_logits: Tensor | None
    seeds: Seeds | None = None
    groups: VoxelGroups | None = None


@dataclass(frozen=True)
class BatchOutput:
    """For scenes that were decoded together. Queries and units are padded, and the rest is flat."""

    voxel_rows: Ragged
    query_rows: Ragged
    unit_rows: Ragged
    layers: list[Prediction]
    queries: Tensor  # [scenes, queries, width], after the last layer
    edge_logits: Tensor | None
    seeds: Seeds | None = None
    groups: list[VoxelGroups] | None = None  # [scenes]

    def scene(self, scene: int) -> NetworkOutput:
        voxels, queries = self.voxel_rows.slices[scene], slice(self.query_rows.sizes[scene])

        def own(layer: Prediction) -> Prediction:
            given = {name: value for name, value in vars(layer).items() if value is not None}
            values = {name: value[scene, queries] for name, value in given.items()}
            if layer.mask_logits is not None:
                values["mask_logits"] = values["mask_logits"][:, : self.unit_rows.sizes[scene]]
            return replace(layer, **values)

        seeds = self.seeds and Seeds(
            self.seeds.voxels[self.query_rows.slices[scene]] - voxels.start,
            self.seeds.class_logits[voxels],
            self.seeds.offsets[voxels],
        )
        return NetworkOutput(
            [own(layer) for layer in self.layers],
            self.queries[scene, queries],
            None if self.edge_logits is None else self.edge_logits[voxels],
            seeds,
            None if self.groups is None else self.groups[scene],
        )


@dataclass(frozen=True)
class Outputs:
    """For a whole batch, in the parts that were decoded together. An index gives one scene's."""

    parts: list[BatchOutput]

    def __getitem__(self, index: int) -> NetworkOutput:
        scenes = [(part, scene) for part in self.parts for scene in range(len(part.voxel_rows))]
        part, scene = scenes[index]
        return part.scene(scene)
