"""The voxels of a batch at every stride, and the kernel maps that link them."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Any

import torch
from torch import Tensor

from ease.geometry.voxels import AXIS_BITS, spread_bits
from ease.sparse.backend import SLOTS, Backend, default_backend


class OneWayMap:
    """For each kernel offset and output row, the input row that it reads, or -1."""

    def __init__(self, rows: Tensor, backend: Backend) -> None:
        self.rows = rows  # int32 [offsets, outputs]
        self.backend = backend

    @cached_property
    def plan(self) -> Any:
        return self.backend.plan(self.rows)


@dataclass(frozen=True)
class KernelMap:
    """A convolution's map, and the one that carries gradients back.

    A submanifold map is its own reverse, with the offsets mirrored.
    """

    forward: OneWayMap
    reverse: OneWayMap


@cache
def kernel_offsets(size: int) -> Tensor:
    """[size**3, 3], x changing fastest. Odd kernels are centred; a kernel of 2 starts at 0."""
    steps = range(-((size - 1) // 2), size // 2 + 1)
    return torch.tensor([(x, y, z) for z, y, x in product(steps, repeat=3)])


@cache
def _descent_steps(size: int, device: torch.device) -> Tensor:
    """The `steps` of `Backend.descend`."""
    target = kernel_offsets(size)[:, None] + kernel_offsets(2)  # [offsets, SLOTS, 3]
    # Each product is a row number of `kernel_offsets`: of size 3, then of size 2.
    between_parents = (target // 2 + 1) @ torch.tensor([1, 3, 9])
    slot = (target % 2) @ torch.tensor([1, 2, 4])
    return (SLOTS * between_parents + slot).to(device, torch.int32)


def morton_keys(coords: Tensor) -> Tensor:
    """`ease.geometry.voxels.morton_keys` for a tensor [..., 3]."""
    x, y, z = spread_bits(coords.long()).unbind(-1)
    return x | y << 1 | z << 2


def _keys(coords: Tensor, scene: Tensor) -> Tensor:
    """Keys that ascend along a level's rows: the scene, in the bits above the Morton key."""
    return morton_keys(coords) | (scene.long() << 3 * AXIS_BITS)


class Level:
    """The voxels at one stride: scene after scene, each in Morton order."""

    def __init__(self, coords: Tensor, scene: Tensor, levels_above: int, backend: Backend) -> None:
        self.coords = coords  # int32 [voxels, 3], in this level's own cells
        self.scene = scene  # int32 [voxels]
        self.backend = backend
        self._levels_above = levels_above
        self._neighbours: dict[int, KernelMap] = {}

    def __len__(self) -> int:
        return len(self.coords)

    @cached_property
    def parent(self) -> Tensor:
        """int64 [voxels]: the row of the coarser level that holds each voxel."""
        # Siblings are adjacent rows, whose coordinates differ only in the lowest bit. So a new
        # parent starts wherever the XOR with the row before has any other bit set.
        x, y, z = ((self.coords[1:] ^ self.coords[:-1]) >> 1).unbind(1)
        starts_new = (x | y | z | (self.scene[1:] ^ self.scene[:-1])) != 0  # [voxels - 1]
        return torch.cat([starts_new.new_zeros(1), starts_new]).cumsum(0)[: len(self)]

    @cached_property
    def coarser(self) -> "Level":
        first = self.parent.diff(prepend=self.parent.new_full((1,), -1)).nonzero()[:, 0]
        coords, scene = self.coords.index_select(0, first), self.scene.index_select(0, first)
        return Level(coords // 2, scene, self._levels_above - 1, self.backend)

    @cached_property
    def down(self) -> KernelMap:
        """The 2x2x2 convolution of stride 2 from this level to the coarser one."""
        own = torch.arange(len(self), device=self.coords.device)
        children = self.coords.new_full((SLOTS, len(self.coarser)), -1)
        children[self._slot, self.parent] = own.int()
        parents = self.coords.new_full((SLOTS, len(self)), -1)
        parents[self._slot, own] = self.parent.int()
        return KernelMap(OneWayMap(children, self.backend), OneWayMap(parents, self.backend))

    @property
    def up(self) -> KernelMap:
        """The transposed convolution from the coarser level back to this one."""
        return KernelMap(self.down.reverse, self.down.forward)

    def neighbours(self, size: int = 3) -> KernelMap:
        """The submanifold convolution with a kernel of 1, 3 or 5."""
        if size not in self._neighbours:
            one_way = OneWayMap(self._find_neighbours(size), self.backend)
            self._neighbours[size] = KernelMap(one_way, one_way)
        return self._neighbours[size]

    @cached_property
    def _slot(self) -> Tensor:
        """int32 [voxels]: the corner of its parent that each fills, by its coordinates' parity."""
        x, y, z = (self.coords & 1).unbind(1)
        return x + 2 * y + 4 * z

    def _find_neighbours(self, size: int) -> Tensor:
        device = self.coords.device
        if size == 1:
            return torch.arange(len(self), dtype=torch.int32, device=device)[None]
        if self._levels_above > 0:
            # A neighbour is a child of one of the parent's neighbours: no hashing, no search.
            return self.backend.descend(
                self.coarser.neighbours().forward.rows,
                self.down.forward.rows,
                SLOTS * self.parent.int() + self._slot,
                _descent_steps(size, device),
            )
        wanted = self.coords + kernel_offsets(size).to(device)[:, None]  # [offsets, voxels, 3]
        keys, wanted_keys = _keys(self.coords, self.scene), _keys(wanted, self.scene)
        found = torch.searchsorted(keys, wanted_keys).clamp(max=len(self) - 1)
        inside = ((wanted >= 0) & (wanted < 2**AXIS_BITS)).all(-1)
        return torch.where(inside & (keys[found] == wanted_keys), found, -1).int()


def build_pyramid(
    coords: Tensor, scene: Tensor, depth: int, backend: Backend | None = None
) -> list[Level]:
    """`depth` levels, finest first, from voxels ordered as `ease.geometry.voxels` orders them."""
    levels = [Level(coords, scene, depth, backend or default_backend(coords.device))]
    while len(levels) < depth:
        levels.append(levels[-1].coarser)
    return levels
