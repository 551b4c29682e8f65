"""EASE: a sparse U-Net, an edge head, and a mask transformer with a semantic prior."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ease.model.backbones import build_backbone
from ease.model.decoders.seeded import SeededMaskDecoder
from ease.model.decoders.superpoint import SuperpointMaskDecoder
from ease.model.decoders.voxel import VoxelMaskDecoder
from ease.model.layers import mlp
from ease.model.outputs import NetworkOutput, SceneFeatures
from ease.model.precision import mixed_precision
from ease.model.prior import SemanticPrior
from ease.model.sample import Sample
from ease.model.surface import SURFACE_CHANNELS, surface_features
from ease.settings import Input, SeededDecoder, Settings, SuperpointDecoder
from ease.sparse.pyramid import Level, build_pyramid

_CHANNELS = {"colour": 3, "position": 3, "normal": 3, "surface": 1, "echo": 2, "zoom": 1}


def input_channels(settings: Input) -> list[str]:
    """A name for each channel that the backbone reads."""
    counts: dict[str, int] = {name: _CHANNELS[name] for name in settings.features}
    counts |= {"shape": SURFACE_CHANNELS} if "surface" in counts else {}
    return [f"{name} {index}" for name, count in counts.items() for index in range(count)]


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

    def forward(self, batch: Sequence[Sample], mixed: bool = False) -> list[NetworkOutput]:
        """`mixed` allows bfloat16."""
        scenes, device = self.encode(batch, mixed), batch[0].coords.device
        # A CPU compiles a bfloat16 product anew for each shape, which costs more than it saves.
        with mixed_precision(device, mixed and device.type != "cpu"):
            return [self.decoder(scene) for scene in scenes]

    def encode(self, batch: Sequence[Sample], mixed: bool = False) -> list[SceneFeatures]:
        """Run the backbone and the edge head on the whole batch, and split the result by scene."""
        coords = torch.cat([sample.coords for sample in batch])
        scene = torch.cat(
            [coords.new_full((len(sample.coords),), index) for index, sample in enumerate(batch)]
        )
        levels = build_pyramid(coords, scene, len(self.backbone.widths))
        # Read before the backbone is queued, or the host would wait for it on a GPU.
        counts = torch.stack([level.scene.bincount(minlength=len(batch)) for level in levels])
        sizes, starts = counts.tolist(), (counts.cumsum(1) - counts).tolist()
        inputs = self._inputs(batch, levels[0])
        with mixed_precision(coords.device, mixed):
            output = self.backbone(inputs, levels)
        edges = None if self.edge_head is None else self.edge_head(output.for_edges.float())[:, 0]

        features = [
            rows.float().split(size) for rows, size in zip(output.levels, sizes, strict=True)
        ]
        parents = [level.parent.split(size) for level, size in zip(levels, sizes, strict=True)]
        neighbours = levels[0].neighbours().forward.rows.split(sizes[0], 1)
        return [
            SceneFeatures(
                sample,
                [rows[index] for rows in features],
                [
                    rows[index] - start[index]
                    for rows, start in zip(parents, starts[1:], strict=False)
                ],
                None if edges is None else edges.narrow(0, starts[0][index], sizes[0][index]),
                neighbours[index],
                starts[0][index],
            )
            for index, sample in enumerate(batch)
        ]

    def _inputs(self, batch: Sequence[Sample], level: Level) -> Tensor:
        features = torch.cat([sample.features for sample in batch])
        if "surface" not in self.input.features:
            return features
        # In voxels, and shifted so that each lies at about its own cell.
        scaled = [(sample.position / self.input.voxel_size, sample.coords) for sample in batch]
        position = torch.cat([at + (coords[0] - at[0]) for at, coords in scaled])
        return torch.cat([features, surface_features(level, position)], 1)
