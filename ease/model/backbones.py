"""The two sparse U-Nets."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from ease.settings import PostActivationUNet, PreActivationUNet
from ease.sparse.convolution import SparseConv, normalise
from ease.sparse.pyramid import KernelMap, Level


@dataclass(frozen=True)
class BackboneOutput:
    levels: list[Tensor]  # the features at each stride, finest first
    for_edges: Tensor  # what the edge head reads, at stride 1


class ConvNorm(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int = 3, momentum: float = 0.1) -> None:
        super().__init__()
        self.conv = SparseConv(inputs, outputs, size)
        self.norm = nn.BatchNorm1d(outputs, momentum=momentum)

    def forward(
        self, rows: Tensor, kernel_map: KernelMap, residual: Tensor | None = None, relu: bool = True
    ) -> Tensor:
        return self.conv(rows, kernel_map, self.norm, residual, relu)


class PostActivationBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, momentum: float) -> None:
        super().__init__()
        self.first = ConvNorm(inputs, outputs)
        self.second = ConvNorm(outputs, outputs)
        self.shortcut = ConvNorm(inputs, outputs, 1, momentum) if inputs != outputs else None

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        kept = self.shortcut(rows, level.neighbours(1), relu=False) if self.shortcut else rows
        return self.second(self.first(rows, level.neighbours()), level.neighbours(), kept)


class PreActivationBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.entry = NormRelu(inputs)
        self.first = SparseConv(inputs, outputs)
        self.middle = NormRelu(outputs)
        self.second = SparseConv(outputs, outputs)
        self.shortcut = SparseConv(inputs, outputs, 1) if inputs != outputs else None

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        kept = self.shortcut(rows, level.neighbours(1)) if self.shortcut else rows
        rows = self.first(self.entry(rows), level.neighbours(), self.middle, relu=True)
        return self.second(rows, level.neighbours(), residual=kept)


class NormRelu(nn.BatchNorm1d):
    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-4)

    def forward(self, rows: Tensor) -> Tensor:
        return normalise(rows, self, relu=True)


class Stage(nn.ModuleList):
    def forward(self, rows: Tensor, level: Level) -> Tensor:
        for block in self:
            rows = block(rows, level)
        return rows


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

    def forward(self, rows: Tensor, levels: list[Level]) -> BackboneOutput:
        skips = [self.stem(rows, levels[0].neighbours(self.stem.conv.size))]
        for down, stage, level in zip(self.down, self.encoder, levels[:-1], strict=True):
            skips.append(stage(down(skips[-1], level.down), level.coarser))
        features = [skips.pop()]
        for up, stage, level in zip(self.up, self.decoder, levels[-2::-1], strict=True):
            features.insert(0, stage(torch.cat([up(features[0], level.up), skips.pop()], 1), level))
        return BackboneOutput(features, features[0])


class NormConv(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm = NormRelu(inputs)
        self.conv = SparseConv(inputs, outputs, 2)

    def forward(self, rows: Tensor, kernel_map: KernelMap) -> Tensor:
        return self.conv(self.norm(rows), kernel_map)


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

    def forward(self, rows: Tensor, levels: list[Level]) -> BackboneOutput:
        skips = [self.encoder[0](self.stem(rows, levels[0].neighbours()), levels[0])]
        for depth, level in enumerate(levels[:-1]):
            rows = self.down[depth](skips[-1], level.down)
            skips.append(self.encoder[depth + 1](rows, level.coarser))
        features = [skips.pop()]
        for depth in reversed(range(len(skips))):
            rows = torch.cat([skips.pop(), self.up[depth](features[0], levels[depth].up)], 1)
            features.insert(0, self.decoder[depth](rows, levels[depth]))
        return BackboneOutput([self.exit(features[0]), *features[1:]], features[0])


def build_backbone(
    inputs: int, settings: PostActivationUNet | PreActivationUNet
) -> PostActivationBackbone | PreActivationBackbone:
    if isinstance(settings, PostActivationUNet):
        return PostActivationBackbone(inputs, settings)
    return PreActivationBackbone(inputs, settings)
