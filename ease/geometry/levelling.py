"""An up axis for a cloud that has none, such as a scan in its camera's frame."""

import numpy as np

_PROBES, _PLANES = 1024, 128


def levelling_turn(xyz: np.ndarray, tolerance: float) -> np.ndarray:
    """A rotation of row vectors that makes the largest plane level, with the other points above."""
    rng = np.random.default_rng(0)
    probes = xyz[rng.integers(len(xyz), size=_PROBES)].astype(np.float64)
    first, second, third = probes[: 3 * _PLANES].reshape(3, -1, 3)
    normals = np.cross(second - first, third - first)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    on_plane = np.abs(probes @ normals.T - (first * normals).sum(1)) < tolerance
    plane = probes[on_plane[:, (on_plane.sum(0) * normals.any(1)).argmax()]]
    middle = plane.mean(0)
    up, _, along = np.linalg.eigh((plane - middle).T @ (plane - middle))[1].T
    if ((probes - middle) @ up).sum() < 0:
        up = -up
    return np.stack([along, np.cross(up, along), up], 1)
