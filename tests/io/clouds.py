"""Rooms made of boxes, as points and as meshes."""

import numpy as np

from ease.core.types import PointCloud

FURNITURE = [
    ((2.0, 1.4, 0.5), (0.1, 0.1, 0)),
    ((0.9, 0.5, 0.8), (2.4, 0.1, 0)),
    ((0.6, 1.0, 1.8), (0.1, 2.4, 0)),
    ((0.5, 0.5, 0.45), (2.0, 2.2, 0)),
]


def box(size, corner=(0, 0, 0), lid=True, base=True, density=300):
    random, faces = np.random.default_rng(0), []
    for axis, end in [(0, 0), (0, 1), (1, 0), (1, 1)] + [(2, 0)] * base + [(2, 1)] * lid:
        points = random.random((int(density * np.prod(size) / size[axis]), 3))
        points[:, axis] = end
        faces.append(points * size + corner)
    return np.concatenate(faces) + random.normal(0, 0.003, (sum(map(len, faces)), 3))


def room(size=(5, 4, 2.5), ceiling=False):
    """With the furniture that fits, which hides the floor under it."""
    shell, parts = box(size, lid=ceiling), []
    for sides, corner in FURNITURE:
        if (np.add(sides, corner) < size).all():
            hidden = ((shell > np.subtract(corner, 0.02)) & (shell < np.add(sides, corner))).all(1)
            shell = shell[~hidden]
            parts.append(box(sides, corner, base=False))
    return np.concatenate([shell, *parts])


def room_mesh(cuts=2):
    """The room in a few large triangles, and each vertex's object, or -1. Objects are red."""
    steps = np.linspace(0, 1, cuts + 1)
    square = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    first = np.flatnonzero((square < 1).all(axis=1))[:, None]
    triangles = np.vstack(
        [first + np.array(t) for t in ([0, 1, cuts + 1], [1, cuts + 2, cuts + 1])]
    )
    xyz, ids = [], []
    for index, (size, corner) in enumerate([((5, 4, 2.5), (-0.3, -0.3, 0)), *FURNITURE], -1):
        for axis, end in (0, 0), (0, 1), (1, 0), (1, 1), (2, int(index >= 0)):
            xyz.append(np.insert(square, axis, end, axis=1) * size + corner)
            ids += [index] * len(square)
    faces = np.vstack([triangles + side * len(square) for side in range(len(xyz))])
    rgb = np.outer(np.array(ids) >= 0, [200, 0, 0]).astype(np.uint8) + 20
    return PointCloud(np.vstack(xyz), rgb, faces=faces), np.array(ids, np.int32)
