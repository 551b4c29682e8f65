"""EASE: a sparse U-Net, an edge head, and a mask transformer with a semantic prior."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ease.model.backbones import build_backbone
from ease.model.decoders.seeded import SeededMaskDecoder
from ease.model.decoders.superpoint import SuperpointMaskDecoder
from ease.model.decoders.voxel import VoxelMaskDecoder
from ease.model.layers import mlp
from ease.model.outputs import BatchFeatures, Outputs
from ease.model.precision import mixed_precision
from ease.model.prior import SemanticPrior
from ease.model.ragged import Ragged, concatenate
from ease.model.sample import Sample
from ease.model.surface import SURFACE_CHANNELS, surface_features
from ease.settings import Input, SeededDecoder, Settings, SuperpointDecoder
from ease.sparse.pyramid import Level, build_pyramid

_CHANNELS = {"colour": 3, "position": 3, "normal": 3, "surface": 1, "echo": 2, "zoom": 1}
# Not cuDNN's, which is compiled anew for each number of keys, and so for nearly every scene.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def input_channels(settings: Input) -> list[str]:
    """A name for each channel that the backbone reads."""
    counts: dict[str, int] = {name: _CHANNELS[name] for name in settings.features}
    counts |= {"shape": SURFACE_CHANNELS} if "surface" in counts else {}
    return [f"{name} {index}" for name, count in counts.items() for index in range(count)]


def decodes_whole_batches(device: torch.device) -> bool:
    """A GPU is held up by the number of calls, and a CPU by the work wasted on padding."""
    return device.type != "cpu"


class Network(nn.Module):
    def __init__(self, settings: Settings, text: Tensor, surfaces: int = 0) -> None:
        """`text` holds a vector for each class and, last, for "no instance"."""
        super().__init__()
        self.input, parts = settings.input, settings.network
        inputs = len(input_channels(self.input))
        self.backbone = build_backbone(inputs, parts.backbone)
        widths = self.backbone.widths
        prior = SemanticPrior(parts.decoder.width, text, parts.prior)
        self.decoder: nn.Module
        if isinstance(parts.decoder, SeededDecoder):
            voxel_size = self.input.voxel_size
            self.decoder = SeededMaskDecoder(parts.decoder, widths, prior, voxel_size, surfaces)
        elif isinstance(parts.decoder, SuperpointDecoder):
            self.decoder = SuperpointMaskDecoder(parts.decoder, widths, prior)
        else:
            self.decoder = VoxelMaskDecoder(parts.decoder, widths, prior)
        self.edge_head = mlp(widths[0], parts.edge_width, 1) if parts.edge_head else None

    def forward(self, batch: Sequence[Sample], mixed: bool = False) -> Outputs:
        """`mixed` allows bfloat16."""
        features, device = self._encode(batch, mixed), batch[0].coords.device
        if not decodes_whole_batches(device):
            # In float32: a CPU compiles a bfloat16 product anew for each shape, at a net loss.
            return Outputs([self.decoder(scene) for scene in features.scenes()])
        with mixed_precision(device, mixed), sdpa_kernel(_ATTENTION_KERNELS):
            return Outputs([self.decoder(features)])

    def encode(self, batch: Sequence[Sample], mixed: bool = False) -> list[BatchFeatures]:
        """What the backbone and the edge head give for each scene."""
        return self._encode(batch, mixed).scenes()

    def _encode(self, batch: Sequence[Sample], mixed: bool) -> BatchFeatures:
        own_coords = [sample.coords for sample in batch]
        coords, voxel_rows = concatenate(own_coords), Ragged.of(own_coords)
        levels = build_pyramid(coords, voxel_rows.scene.int(), len(self.backbone.widths))
        # Read before the backbone is queued, or the host would wait for it on a GPU.
        numbers = torch.arange(len(batch) + 1, dtype=torch.int32, device=coords.device)
        starts = torch.stack([torch.searchsorted(level.scene, numbers) for level in levels[1:]])
        rows = [voxel_rows, *(Ragged(sizes, coords.device) for sizes in starts.diff().tolist())]
        inputs = self._inputs(batch, levels[0], voxel_rows)
        with mixed_precision(coords.device, mixed):
            output = self.backbone(inputs, levels)
        return BatchFeatures(
            batch,
            rows,
            [features.float() for features in output.levels],
            [level.parent for level in levels[:-1]],
            None if self.edge_head is None else self.edge_head(output.for_edges.float())[:, 0],
            levels[0].neighbours().forward.rows,
        )

    def _inputs(self, batch: Sequence[Sample], level: Level, rows: Ragged) -> Tensor:
        features = concatenate([sample.features for sample in batch])
        if "surface" not in self.input.features:
            return features
        # In voxels, and shifted so that each lies at about its own cell.
        position = concatenate([sample.position for sample in batch]) / self.input.voxel_size
        shift = level.coords[rows.starts] - position[rows.starts]  # [scenes, 3]
        position = position + shift.index_select(0, rows.scene)
        return torch.cat([features, surface_features(level, position)], 1)
