"""`ease.geometry.voxels.voxelise` with its sort on a GPU. The result is the same, bit for bit."""

import numpy as np
import torch

from ease.geometry.voxels import AXIS_BITS, Voxels, voxelise
from ease.sparse.pyramid import morton_keys


def voxelise_on(device: torch.device, xyz: np.ndarray, size: float) -> Voxels:
    """Group finite points, at least one."""
    scaled = torch.tensor(np.ascontiguousarray(xyz, np.float32), device=device).double() * (
        1 / size
    )
    steps = scaled - scaled.amin(0)
    if steps.max() >= 1 << AXIS_BITS:
        return voxelise(xyz, size)  # which refuses it
    cells = steps.long()
    keys, order = morton_keys(cells).sort(stable=True)
    starts = keys.diff(prepend=keys.new_full((1,), -1)) != 0
    of_point = torch.empty_like(order).scatter_(0, order, starts.cumsum(0) - 1)
    first_point = order[starts]
    parts = cells[first_point], of_point, first_point
    return Voxels(*(part.int().cpu().numpy() for part in parts))
