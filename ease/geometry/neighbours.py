"""Each point's nearest points."""

import numba
import numpy as np

NEIGHBOURS = 16


def nearest_neighbours(xyz: np.ndarray, k: int = NEIGHBOURS) -> np.ndarray:
    """int32 [points, k]: the rows nearest each point, itself included; fewer in a small cloud."""
    from scipy.spatial import KDTree  # slow to import, and the default network never needs it

    if not len(xyz):
        return np.zeros((0, 1), np.int32)
    tree = KDTree(xyz, leafsize=32, balanced_tree=False, compact_nodes=False)
    threads = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    _, rows = tree.query(xyz, min(k, len(xyz)), workers=threads)
    return np.asarray(rows, np.int32).reshape(len(xyz), -1)
