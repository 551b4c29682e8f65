"""Local shape and height, handed to the network so that it need not learn them."""

from functools import cache

import torch
from torch import Tensor

from ease.sparse.convolution import convolve
from ease.sparse.pyramid import Level, kernel_offsets

SURFACE_CHANNELS = 12

_PAIRS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
_COLUMN_LEVELS = 3  # the ground is sought in columns of 8 by 8 voxels
_LEAST_GROUND_VOXELS = 8  # in a cell of that size; fewer is stray noise
_NEAR, _FAR = 1, 4  # in columns
_KEY_BASE = 1 << 20  # more than the columns along an axis


def surface_features(level: Level, position: Tensor) -> Tensor:
    """[voxels, SURFACE_CHANNELS] from positions in voxels, which any translation leaves alone."""
    x, y, z, xx, yy, zz, xy, xz, yz = _neighbourhood_moments(level, position)
    # For a flat patch, the adjugate of the covariance is the outer product of its normal.
    adjugate = [
        yy * zz - yz * yz,
        xx * zz - xz * xz,
        xx * yy - xy * xy,
        xz * yz - xy * zz,
        xy * yz - xz * yy,
        xy * xz - yz * xx,
    ]
    trace = adjugate[0] + adjugate[1] + adjugate[2] + 1e-3
    thickness = ((xx * adjugate[0] + xy * adjugate[3] + xz * adjugate[4]) / trace).relu().sqrt()
    heights = _heights(level, position[:, 2])
    shape = [2 * entry / trace for entry in adjugate]
    return torch.stack([3 * x, 3 * y, 3 * z, *shape, 5 * thickness, *heights], 1)


@cache
def _moment_weights(device: torch.device) -> Tensor:
    """A convolution that moves the neighbours' (1, position, products) into a voxel's own cell."""
    offsets = kernel_offsets(3).float()
    weight = torch.eye(10).repeat(27, 1, 1)
    weight[:, 0, 1:4] = offsets
    for column, (a, b) in enumerate(_PAIRS, 4):
        weight[:, 0, column] = offsets[:, a] * offsets[:, b]
        weight[:, 1 + a, column] += offsets[:, b]
        weight[:, 1 + b, column] += offsets[:, a]
    return weight.to(device)


def _neighbourhood_moments(level: Level, position: Tensor) -> list[Tensor]:
    """The way from each voxel to its neighbourhood's mean, and that neighbourhood's covariance."""
    own = (position - level.coords).T.contiguous()  # [3, voxels]
    moments = torch.stack([torch.ones_like(own[0]), *own, *(own[a] * own[b] for a, b in _PAIRS)], 1)
    sums = convolve(moments, _moment_weights(position.device), level.neighbours()).T.contiguous()
    mean, products = (sums[1:] / sums[0]).split([3, 6])
    return [*(mean - own), *(products[i] - mean[a] * mean[b] for i, (a, b) in enumerate(_PAIRS))]


def _heights(level: Level, z: Tensor) -> list[Tensor]:
    """Height over the lowest surface nearby, and over the lowest one further out."""
    cells, cell = level, torch.arange(len(level), device=z.device)
    for _ in range(_COLUMN_LEVELS):
        cells, cell = cells.coarser, cells.parent[cell]
    lowest = z.new_zeros(len(cells)).scatter_reduce(0, cell, z, "amin", include_self=False)
    lowest[torch.bincount(cell) < _LEAST_GROUND_VOXELS] = torch.inf

    # One number for each scene, x and y, so that a neighbour's is a fixed step away.
    keys = (cells.scene.long() * _KEY_BASE + cells.coords[:, 0]) * _KEY_BASE + cells.coords[:, 1]
    columns, column = keys.unique(return_inverse=True)
    ground = z.new_full((len(columns),), torch.inf).scatter_reduce(0, column, lowest, "amin")

    def height(reach: int) -> Tensor:
        steps = torch.arange(-reach, reach + 1, device=z.device)
        wanted = (
            columns[:, None] + (steps[:, None] * _KEY_BASE + steps).flatten()
        )  # [columns, around]
        found = torch.searchsorted(columns, wanted).clamp(max=len(columns) - 1)
        base = torch.where(columns[found] == wanted, ground[found], torch.inf).amin(1)
        return (z - base[column][cell]).clamp(0, 100)

    return [height(_NEAR).log1p() / 1.5 - 1, height(_FAR) / 15 - 1]
