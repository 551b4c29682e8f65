"""A model as tiling sees it: something that segments one window at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from ease.core.types import PointCloud, Segmentation
from ease.predict.tiling.grid import Cells
from ease.predict.tiling.tiles import Tile, plan_tiles
from ease.predict.window.ground import NOISE


@dataclass(frozen=True)
class WindowModel:
    segment: Callable[[PointCloud], Segmentation]  # finite points, at least one
    class_names: tuple[str, ...]
    voxel_size: float
    tile_voxels: int  # the most in one window
    min_voxels: int  # in an object
    max_objects: int | None = None  # in one window, if the model has a fixed number of queries
    upright: bool = True
    uses_mesh: bool = False  # whether it reads normals and faces
    concurrent: bool = False  # whether several threads may each segment a window
    checksum: int = 0  # tiles finished by another model are not resumed
    # How to segment the windows of a cloud of so many voxels, if small clouds get more care.
    segment_for: Callable[[int], Callable[[PointCloud], Segmentation]] | None = None

    def plan(self, cells: Cells) -> list[Tile]:
        return plan_tiles(cells, self.tile_voxels, self.min_voxels, NOISE in self.class_names)

    def for_cloud(self, voxels: int) -> Self:
        return replace(self, segment=self.segment_for(voxels)) if self.segment_for else self
