"""Surface normals, from a mesh or from bare points."""

import numba
import numpy as np

_VIEWER = 0.5, 0.5, 0.7  # as shares of the cloud's box
_BOX_PERCENTILES, _BOX_SAMPLES = (1, 99), 10_000


def face_cross_products(xyz: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each triangle's normal, as long as twice its area."""
    first, second, third = (xyz.take(corner, axis=0) for corner in faces.T)
    return np.cross(second - first, third - first)


def sum_at_vertices(values: np.ndarray, faces: np.ndarray, vertex_count: int) -> np.ndarray:
    """Add each face's three values to all of its corners."""
    sums = [np.bincount(faces.ravel(), column.repeat(3), vertex_count) for column in values.T]
    return np.stack(sums, axis=1)


def unit(vectors: np.ndarray) -> np.ndarray:
    """The vectors at length one, as float32. Zero stays zero."""
    length = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return (vectors / np.where(length > 0, length, 1)).astype(np.float32)


def mesh_normals(xyz: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Area-weighted unit normals. A vertex of no triangle gets zero."""
    return unit(sum_at_vertices(face_cross_products(xyz, faces), faces, len(xyz)))


def point_normals(xyz: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Unit normals of planes fitted to each row of `neighbours`.

    Bare points do not say which side was scanned. These face a viewer above the middle of the
    cloud, which is right for a room's floor, walls and ceiling and for most of its furniture.
    """
    xyz = np.ascontiguousarray(xyz, np.float32)
    normals = _flattest_directions(xyz, neighbours)
    if len(neighbours):
        low, high = np.percentile(xyz[:: len(xyz) // _BOX_SAMPLES + 1], _BOX_PERCENTILES, axis=0)
        viewer = low + (high - low) * _VIEWER
        faces_away = np.einsum("ij,ij->i", normals, viewer - xyz[neighbours[:, 0]]) < 0
        normals[faces_away] *= -1
    return normals


@numba.njit(cache=True, nogil=True)
def _flattest_directions(xyz: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    normals = np.zeros((len(neighbours), 3), np.float32)
    k = neighbours.shape[1]
    for i in range(len(neighbours)):
        centre = neighbours[i, 0]
        sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
        for j in neighbours[i]:
            x = np.float64(xyz[j, 0] - xyz[centre, 0])
            y = np.float64(xyz[j, 1] - xyz[centre, 1])
            z = np.float64(xyz[j, 2] - xyz[centre, 2])
            sx, sy, sz = sx + x, sy + y, sz + z
            xx, xy, xz = xx + x * x, xy + x * y, xz + x * z
            yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
        xx, xy, xz = xx - sx * sx / k, xy - sx * sy / k, xz - sx * sz / k
        yy, yz, zz = yy - sy * sy / k, yz - sy * sz / k, zz - sz * sz / k
        normals[i, 0], normals[i, 1], normals[i, 2] = _least_eigenvector(xx, xy, xz, yy, yz, zz)
    return normals


@numba.njit(cache=True, nogil=True)
def _least_eigenvector(
    xx: float, xy: float, xz: float, yy: float, yz: float, zz: float
) -> tuple[float, float, float]:
    """Of a symmetric 3 x 3 matrix, in closed form. Straight up if no plane is determined."""
    mean = (xx + yy + zz) / 3
    a, b, c = xx - mean, yy - mean, zz - mean
    spread = np.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    if spread == 0:
        return 0.0, 0.0, 1.0
    determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
    angle = np.arccos(min(max(determinant / (2 * spread**3), -1.0), 1.0)) / 3
    least = mean + 2 * spread * np.cos(angle + 2 * np.pi / 3)
    a, b, c = xx - least, yy - least, zz - least
    # Each row of the adjugate of (matrix - least) lies along it; the longest is the most exact.
    best, longest = (0.0, 0.0, 1.0), 0.0
    for x, y, z in (
        (b * c - yz * yz, xz * yz - xy * c, xy * yz - b * xz),
        (xz * yz - xy * c, a * c - xz * xz, xy * xz - a * yz),
        (xy * yz - b * xz, xy * xz - a * yz, a * b - xy * xy),
    ):
        length = np.sqrt(x * x + y * y + z * z)
        if length > longest:
            best, longest = (x / length, y / length, z / length), length
    return best
