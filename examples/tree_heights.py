"""Find the tallest trees of a lidar tile: `python examples/tree_heights.py [CLOUD]`."""

import sys
from pathlib import Path

import numpy as np

import ease

path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("tile.laz")
cloud = ease.read_cloud(path)
result = ease.Segmenter.load("aerial").predict(cloud)

trees = []
for index in np.flatnonzero(result.classes == result.class_names.index("tree")):
    crown = cloud.xyz[result.instance == index]
    top = crown[crown[:, 2].argmax()]
    beneath = np.linalg.norm(cloud.xyz[:, :2] - top[:2], axis=1) < 3
    trees.append((top[2] - cloud.xyz[beneath, 2].min(), *(top + cloud.origin)[:2]))

for height, x, y in sorted(trees, reverse=True)[:10]:
    print(f"tree of {height:4.1f} m at {x:.1f}, {y:.1f}")
