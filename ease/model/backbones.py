"""The two sparse U-Nets."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from ease.settings import PostActivationUNet, PreActivationUNet
from ease.sparse.convolution import SparseConv, normalise
from ease.sparse.pyramid import KernelMap, Level

_PRE_ACTIVATION_EPS = 1e-4  # as the published ScanNet weights were trained


@dataclass(frozen=True)
class BackboneOutput:
    levels: list[Tensor]  # [voxels, width] at each stride, finest first
    for_edges: Tensor  # [voxels, width]: what the edge head reads, at stride 1


class ConvNorm(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int = 3, momentum: float = 0.1) -> None:
        super().__init__()
        self.conv = SparseConv(inputs, outputs, size)
        self.norm = nn.BatchNorm1d(outputs, momentum=momentum)

    def forward(
        self,
        features: Tensor,
        kernel_map: KernelMap,
        residual: Tensor | None = None,
        relu: bool = True,
    ) -> Tensor:
        return self.conv(features, kernel_map, self.norm, residual, relu)


class PostActivationBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, momentum: float) -> None:
        super().__init__()
        self.first = ConvNorm(inputs, outputs)
        self.second = ConvNorm(outputs, outputs)
        self.shortcut = ConvNorm(inputs, outputs, 1, momentum) if inputs != outputs else None

    def forward(self, features: Tensor, level: Level) -> Tensor:
        shortcut = (
            self.shortcut(features, level.neighbours(1), relu=False) if self.shortcut else features
        )
        features = self.first(features, level.neighbours())
        return self.second(features, level.neighbours(), residual=shortcut)


class PreActivationBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.entry = NormRelu(inputs)
        self.first = SparseConv(inputs, outputs)
        self.middle = NormRelu(outputs)
        self.second = SparseConv(outputs, outputs)
        self.shortcut = SparseConv(inputs, outputs, 1) if inputs != outputs else None

    def forward(self, features: Tensor, level: Level) -> Tensor:
        shortcut = self.shortcut(features, level.neighbours(1)) if self.shortcut else features
        features = self.first(self.entry(features), level.neighbours(), self.middle, relu=True)
        return self.second(features, level.neighbours(), residual=shortcut)


class NormRelu(nn.BatchNorm1d):
    def __init__(self, width: int) -> None:
        super().__init__(width, eps=_PRE_ACTIVATION_EPS)

    def forward(self, features: Tensor) -> Tensor:
        return normalise(features, self, relu=True)


class Stage(nn.ModuleList):
    def forward(self, features: Tensor, level: Level) -> Tensor:
        for block in self:
            features = block(features, level)
        return features


class PostActivationBackbone(nn.Module):
    """Res16UNet: convolution, then norm and ReLU."""

    def __init__(self, inputs: int, settings: PostActivationUNet) -> None:
        super().__init__()
        momentum = settings.norm_momentum

        def stage(inputs: int, width: int, blocks: int) -> Stage:
            widths = [inputs] + [width] * blocks
            return Stage(PostActivationBlock(*pair, momentum) for pair in pairwise(widths))

        self.stem = ConvNorm(inputs, settings.stem_width, settings.stem_kernel, momentum)
        self.down, self.encoder, self.up, self.decoder = (nn.ModuleList() for _ in range(4))
        skips = [settings.stem_width]
        for width, blocks in settings.down:
            self.down.append(ConvNorm(skips[-1], skips[-1], 2, momentum))
            self.encoder.append(stage(skips[-1], width, blocks))
            skips.append(width)
        self.widths = [skips.pop()]
        for width, blocks in settings.up:
            self.up.append(ConvNorm(self.widths[0], width, 2, momentum))
            self.decoder.append(stage(width + skips.pop(), width, blocks))
            self.widths.insert(0, width)

    def forward(self, features: Tensor, levels: list[Level]) -> BackboneOutput:
        skips = [self.stem(features, levels[0].neighbours(self.stem.conv.size))]
        for down, stage, level in zip(self.down, self.encoder, levels[:-1], strict=True):
            features = down(skips[-1], level.down)  # [coarser voxels, width]
            skips.append(stage(features, level.coarser))
        decoded = [skips.pop()]  # finest first
        for up, stage, level in zip(self.up, self.decoder, levels[-2::-1], strict=True):
            features = up(decoded[0], level.up)  # [voxels, width]
            features = torch.cat([features, skips.pop()], 1)
            decoded.insert(0, stage(features, level))
        return BackboneOutput(decoded, decoded[0])


class NormConv(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm = NormRelu(inputs)
        self.conv = SparseConv(inputs, outputs, 2)

    def forward(self, features: Tensor, kernel_map: KernelMap) -> Tensor:
        return self.conv(self.norm(features), kernel_map)


class PreActivationBackbone(nn.Module):
    """The ScanNet network's U-Net: norm and ReLU, then convolution."""

    def __init__(self, inputs: int, settings: PreActivationUNet) -> None:
        super().__init__()

        def stage(inputs: int, width: int) -> Stage:
            widths = [inputs] + [width] * settings.blocks
            return Stage(PreActivationBlock(*pair) for pair in pairwise(widths))

        self.widths = list(settings.widths)
        self.stem = SparseConv(inputs, self.widths[0])
        # Each list is indexed by level, finest first.
        self.encoder = nn.ModuleList(stage(width, width) for width in self.widths)
        self.down = nn.ModuleList(NormConv(fine, coarse) for fine, coarse in pairwise(self.widths))
        self.up = nn.ModuleList(NormConv(coarse, fine) for fine, coarse in pairwise(self.widths))
        self.decoder = nn.ModuleList(stage(2 * width, width) for width in self.widths[:-1])
        self.exit = NormRelu(self.widths[0])

    def forward(self, features: Tensor, levels: list[Level]) -> BackboneOutput:
        features = self.stem(features, levels[0].neighbours())  # [voxels, width]
        skips = [self.encoder[0](features, levels[0])]
        for depth, level in enumerate(levels[:-1]):
            features = self.down[depth](skips[-1], level.down)  # [coarser voxels, width]
            skips.append(self.encoder[depth + 1](features, level.coarser))
        decoded = [skips.pop()]  # finest first
        for depth in reversed(range(len(skips))):
            features = self.up[depth](decoded[0], levels[depth].up)  # [voxels, width]
            features = torch.cat([skips.pop(), features], 1)
            decoded.insert(0, self.decoder[depth](features, levels[depth]))
        return BackboneOutput([self.exit(decoded[0]), *decoded[1:]], decoded[0])


def build_backbone(
    inputs: int, settings: PostActivationUNet | PreActivationUNet
) -> PostActivationBackbone | PreActivationBackbone:
    if isinstance(settings, PostActivationUNet):
        return PostActivationBackbone(inputs, settings)
    return PreActivationBackbone(inputs, settings)
