"""The two published backbones written with spconv, as the peer to time against."""

from itertools import pairwise

import spconv.pytorch as spconv
import torch
from spconv.core import ConvAlgo
from spconv.pytorch.conv import SparseConvolution
from torch import Tensor, nn

from ease.settings import PostActivationUNet, PreActivationUNet


def _same(inputs: int, outputs: int, level: int, size: int = 3) -> nn.Module:
    return spconv.SubMConv3d(inputs, outputs, size, indice_key=f"same{level}-{size}", bias=False)


def _down(inputs: int, outputs: int, level: int) -> nn.Module:
    return spconv.SparseConv3d(inputs, outputs, 2, 2, indice_key=f"down{level}", bias=False)


def _up(inputs: int, outputs: int, level: int) -> nn.Module:
    return spconv.SparseInverseConv3d(inputs, outputs, 2, indice_key=f"down{level}", bias=False)


def _act(width: int) -> list[nn.Module]:
    return [nn.BatchNorm1d(width), nn.ReLU(inplace=True)]


class _Block(spconv.SparseModule):
    def __init__(self, inputs: int, outputs: int, level: int, norm_first: bool) -> None:
        super().__init__()
        middle = [_same(inputs, outputs, level), *_act(outputs), _same(outputs, outputs, level)]
        layers = [*_act(inputs), *middle] if norm_first else [*middle, nn.BatchNorm1d(outputs)]
        self.branch = spconv.SparseSequential(*layers)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs, False)
        self.exit = nn.Identity() if norm_first else nn.ReLU(inplace=True)

    def forward(self, rows: spconv.SparseConvTensor) -> spconv.SparseConvTensor:
        kept, out = self.shortcut(rows.features), self.branch(rows)
        return out.replace_feature(self.exit(out.features + kept))


def _stage(inputs: int, width: int, blocks: int, level: int, norm_first: bool) -> list[nn.Module]:
    return [_Block(*pair, level, norm_first) for pair in pairwise([inputs] + [width] * blocks)]


class PeerUNet(nn.Module):
    def __init__(self, inputs: int, settings: PreActivationUNet | PostActivationUNet) -> None:
        super().__init__()
        encoder, up, decoder = [], [], []
        if isinstance(settings, PreActivationUNet):
            first, blocks = settings.widths[0], settings.blocks
            encoder.append([_same(inputs, first, 0), *_stage(first, first, blocks, 0, True)])
            for level, (fine, coarse) in enumerate(pairwise(settings.widths)):
                stage = _stage(coarse, coarse, blocks, level + 1, True)
                encoder.append([*_act(fine), _down(fine, coarse, level), *stage])
                up.insert(0, [*_act(coarse), _up(coarse, fine, level)])
                decoder.insert(0, _stage(2 * fine, fine, blocks, level, True))
            decoder[-1] += _act(first)
        else:
            skips = [settings.stem_width]
            encoder.append([_same(inputs, skips[0], 0, settings.stem_kernel), *_act(skips[0])])
            for level, (width, blocks) in enumerate(settings.down):
                fine = skips[-1]
                stage = _stage(fine, width, blocks, level + 1, False)
                encoder.append([_down(fine, fine, level), *_act(fine), *stage])
                skips.append(width)
            coarse = skips.pop()
            for width, blocks in settings.up:
                level = len(skips) - 1
                up.append([_up(coarse, width, level), *_act(width)])
                decoder.append(_stage(width + skips.pop(), width, blocks, level, False))
                coarse = width
        self.encoder, self.up, self.decoder = (
            nn.ModuleList(spconv.SparseSequential(*layers) for layers in part)
            for part in (encoder, up, decoder)
        )

    def for_cpu(self) -> "PeerUNet":
        """spconv's default algorithm, its fastest, runs only on a GPU."""
        for module in self.modules():
            if isinstance(module, SparseConvolution):
                module.algo = ConvAlgo.Native
        return self

    def forward(self, features: Tensor, coords: Tensor, scene: Tensor) -> Tensor:
        """`coords` [voxels, 3] and `scene` [voxels] are int32."""
        indices = torch.cat([scene[:, None], coords], 1)
        last_scene, *highest = indices.amax(0).tolist()
        shape = [each // 16 * 16 + 16 for each in highest]
        rows = spconv.SparseConvTensor(features, indices, shape, last_scene + 1)
        skips = [rows := stage(rows) for stage in self.encoder][:-1]
        for up, stage in zip(self.up, self.decoder, strict=True):
            rows = up(rows)
            rows = stage(rows.replace_feature(torch.cat([rows.features, skips.pop().features], 1)))
        return rows.features
