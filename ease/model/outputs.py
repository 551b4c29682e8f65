"""What passes from the backbone to a decoder, and from the network to losses and inference."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ease.model.sample import Sample


@dataclass(frozen=True)
class SceneFeatures:
    """One scene's part of the backbone's output. Lists run from the finest level."""

    sample: Sample
    levels: list[Tensor]  # [voxels of the level, its width]
    parents: list[Tensor]  # int64: each voxel's row in the next level
    edge_logits: Tensor | None  # [voxels]
    neighbours: Tensor  # int32 [27, voxels]: rows of the whole batch, or -1
    first_row: int  # of this scene in the batch


@dataclass(frozen=True)
class Prediction:
    """What the queries say after one decoder layer."""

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
