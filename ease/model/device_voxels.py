"""`ease.geometry.voxels.voxelise` with its sort on a GPU. The result is the same, bit for bit."""

import numpy as np
import torch

from ease.geometry.voxels import FURTHEST_CELL, Voxels, aligned_corner
from ease.sparse.pyramid import morton_keys


def voxelise_on(
    device: torch.device, xyz: np.ndarray, size: float, origin: np.ndarray | None = None
) -> Voxels:
    """Group finite points, at least one."""
    points = torch.tensor(np.ascontiguousarray(xyz, np.float32), device=device).double()
    start = points.amin(0) if origin is None else points.new_tensor(origin)
    steps = points * (1 / size) - start * (1 / size)  # [points, 3]
    cells = steps.clamp(max=FURTHEST_CELL).floor().long()
    low, high = torch.stack(cells.aminmax(dim=0)).cpu().numpy()
    cells -= cells.new_tensor(aligned_corner(low, high))
    keys, order = morton_keys(cells).sort(stable=True)
    starts = keys.diff(prepend=keys.new_full((1,), -1)) != 0
    of_point = torch.empty_like(order).scatter_(0, order, starts.cumsum(0) - 1)
    first_point = order[starts]
    parts = cells[first_point], of_point, first_point
    return Voxels(*(part.int().cpu().numpy() for part in parts))
