"""A stand-in for a network, whose right answer is known: touching red voxels are one object.

Run as a module, it is the `ease` command with that stand-in.
"""

import os
from itertools import count
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ease.core.types import PointCloud, Segmentation

CLASSES = ('=hut, "old"', "Bäume")
VOXEL = 0.5


def find_blobs(cloud, limit=None):
    red = np.flatnonzero(cloud.rgb[:, 0] > 128) if cloud.rgb is not None else np.empty(0, int)
    origin = cloud.xyz.min(axis=0) if cloud.grid_origin is None else cloud.grid_origin
    cells = np.floor((cloud.xyz - origin)[red] / VOXEL)
    voxels, voxel = np.unique(cells, axis=0, return_inverse=True)
    pairs = KDTree(voxels).query_pairs(1, p=np.inf, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(voxels),) * 2)
    blob = connected_components(links, directed=False)[1]
    kept = np.flatnonzero(np.bincount(blob) >= 2)[:limit]
    instance = np.full(len(cloud), -1, np.int32)
    classes = np.zeros(len(kept), np.int32)
    for index, number in enumerate(kept):
        members = red[blob[voxel] == number]
        instance[members] = index
        classes[index] = cloud.rgb[members, 1].mean() > 128
    return Segmentation(instance, classes, np.full(len(kept), 0.75, np.float32), CLASSES)


def plate(x, y, width, depth, z):
    across, along = np.meshgrid(np.arange(0, width, 0.4), np.arange(0, depth, 0.4))
    return np.column_stack([x + across.ravel(), y + along.ravel(), np.full(across.size, z)])


def village(seed=0, side=64):
    """Ground, small huts, and a U-shaped hall longer than any tile. Returns the cloud and truth."""
    random = np.random.default_rng(seed)
    hall = [plate(1, 1, side - 4, 2, 6), plate(1, 5, side - 4, 2, 6), plate(side - 4, 1, 2, 6, 6)]
    objects = [np.concatenate(hall)]
    for x in range(1, side - 6, 7):
        for y in range(10, side - 6, 7):
            left, front, width, depth = random.uniform([0, 0, 1.5, 1.5], [2, 2, 3.4, 3.4])
            objects.append(plate(x + left, y + front, width, depth, random.uniform(2, 9)))
    parts = [plate(0, 0, side, side, 0), *objects]
    truth = np.repeat(np.arange(len(parts)) - 1, list(map(len, parts)))
    rgb = np.column_stack([(truth >= 0) * 200 + 20, truth % 2 * 200, np.zeros_like(truth)])
    xyz = np.concatenate(parts) + random.uniform(0, 0.02, (len(truth), 3))
    order = random.permutation(len(truth))
    return PointCloud(xyz[order].astype(np.float32), rgb[order].astype(np.uint8)), truth[order]


def same_objects(found, truth):
    pairs = np.unique(np.column_stack([found, truth]), axis=0)
    one_to_one = len(pairs) == len(np.unique(found)) == len(np.unique(truth))
    return one_to_one and np.array_equal(found < 0, truth < 0)


if __name__ == "__main__":
    from ease.predict.window import run as inference
    from ease_cli.main import main

    calls = count()

    def segment(model, cloud):
        if next(calls) == int(os.environ.get("KILL_AFTER", -1)):
            os._exit(9)
        with Path(f"calls{os.environ['RANK']}").open("a") as log:
            log.write(".")
        return find_blobs(cloud)

    inference.segment = segment
    main()
