"""A value for each stored voxel, on disk."""

import math
from pathlib import Path

import numpy as np

_ROWS_AT_ONCE = 1 << 20


class VoxelColumn:
    """Every row starts as `blank`. Row -1 stays so, for points that are in no voxel."""

    def __init__(self, path: Path, voxels: int, blank: np.ndarray) -> None:
        self.path, self.dtype, self.shape = path, blank.dtype, (voxels + 1, *blank.shape)
        # Written out in full, because a full disk under a memory map would kill the process.
        with path.open("wb") as stream:
            for start in range(0, voxels + 1, _ROWS_AT_ONCE):
                stream.write(blank.tobytes() * min(_ROWS_AT_ONCE, voxels + 1 - start))

    def read(self, rows: np.ndarray) -> np.ndarray:
        return self._mapped().take(rows, axis=0)

    def write(self, rows: np.ndarray, values: np.ndarray) -> None:
        row = f"V{self.dtype.itemsize * math.prod(self.shape[1:])}"  # far faster copied as one item
        self._mapped().view(row).put(rows, np.ascontiguousarray(values, self.dtype).view(row))

    def _mapped(self) -> np.ndarray:
        # Anew for each use, so that the pages touched do not pile up in memory.
        return np.asarray(np.memmap(self.path, self.dtype, "r+", shape=self.shape))
