"""Points on a mesh's faces, for where its vertices are too far apart to show the surface."""

from dataclasses import dataclass, replace

import numpy as np

from ease.core.types import PointCloud, Scene

LEAST_FACES = 50  # fewer are a plain shape, not a scan
_POINTS_IN_A_VOXEL = 5  # on a face that crosses it
_MOST_POINTS = 2_000_000
_SMALLEST_FACE = 0.5  # in squares of the voxel size; with two faces to a vertex, smaller ones do
_COARSE_FACE = 16  # the same; most of a scanner's own mesh is far finer


@dataclass(frozen=True)
class FacePoints:
    corners: np.ndarray  # [points, 3]: the vertices of each one's face
    weights: np.ndarray  # float32 [points, 3]: barycentric

    def blend(self, values: np.ndarray) -> np.ndarray:
        """From [vertices, channels] to [points, channels]."""
        return np.einsum("nc,nck->nk", self.weights, values.take(self.corners, axis=0))

    def source_vertex(self, ids: np.ndarray) -> np.ndarray:
        """A corner that shares its id with another corner, or else the nearest."""
        own = ids[self.corners]
        shared = (own == np.roll(own, 1, axis=1)) | (own == np.roll(own, 2, axis=1))
        return self.corners[np.arange(len(own)), (shared + self.weights).argmax(axis=1)]


def face_areas(xyz: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Zero for a face with a corner that has no position."""
    a, b, c = (xyz.take(corner, axis=0).astype(np.float64) for corner in faces.T)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.nan_to_num(np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2, posinf=0)


def sample_faces(faces: np.ndarray, areas: np.ndarray, count: int) -> FacePoints:
    """`count` points, shared among the faces by area. The same arguments give the same points."""
    ends = areas.cumsum()
    face = np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / max(count, 1)))
    weights = np.random.default_rng(0).dirichlet(np.ones(3), count).astype(np.float32)
    return FacePoints(faces.take(face, axis=0), weights)


def is_coarse(cloud: PointCloud, voxel_size: float) -> bool:
    """Whether most of a mesh's area is in faces that span many voxels."""
    if cloud.faces is None:
        return False
    areas = face_areas(cloud.xyz, cloud.faces)
    return bool(areas[areas > _COARSE_FACE * voxel_size**2].sum() > areas.sum() / 2)


def _filling(cloud: PointCloud, voxel_size: float) -> FacePoints | None:
    if cloud.faces is None:
        return None
    areas = face_areas(cloud.xyz, cloud.faces) / voxel_size**2
    areas[areas < _SMALLEST_FACE] = 0
    count = int(min(areas.sum() * _POINTS_IN_A_VOXEL, _MOST_POINTS))
    return sample_faces(cloud.faces, areas, count) if count else None


def _filled(cloud: PointCloud, filling: FacePoints, vertex: np.ndarray) -> PointCloud:
    """What cannot be blended comes from `vertex`."""
    filled = cloud.take(np.concatenate([np.arange(len(cloud)), vertex]))
    filled.xyz[len(cloud) :] = filling.blend(cloud.xyz)
    if cloud.rgb is not None and filled.rgb is not None:
        filled.rgb[len(cloud) :] = filling.blend(cloud.rgb).round()
    return filled


def filled_cloud(cloud: PointCloud, voxel_size: float) -> PointCloud:
    """The vertices, then points on every face that is larger than the voxels. It has no faces."""
    if (filling := _filling(cloud, voxel_size)) is None:
        return replace(cloud, faces=None)
    return _filled(cloud, filling, filling.source_vertex(np.arange(len(cloud))))


def filled_scene(scene: Scene, voxel_size: float) -> Scene:
    """The same for a labelled mesh. A face belongs to the object that most of its corners do."""
    if (filling := _filling(scene.cloud, voxel_size)) is None:
        return replace(scene, cloud=replace(scene.cloud, faces=None))
    owner = (scene.instance.astype(np.int64) << 32) + scene.label  # one number for each such pair
    vertex = filling.source_vertex(owner)
    labelled = scene.take(np.concatenate([np.arange(len(scene.cloud)), vertex]))
    return replace(labelled, cloud=_filled(scene.cloud, filling, vertex))


def faces_among(faces: np.ndarray | None, rows: np.ndarray, vertices: int) -> np.ndarray | None:
    """The faces whose corners are all among these rows, numbered as the rows are."""
    if faces is None:
        return None
    number = np.full(vertices, -1, np.int32)
    number[rows] = np.arange(len(rows))
    kept = number[faces]
    return kept[(kept >= 0).all(axis=1)]
