"""Find the tallest trees of a lidar tile: `python examples/tree_heights.py [CLOUD]`."""

import sys
from pathlib import Path

import ease

path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("tile.laz")
rows = ease.Segmenter.load("aerial").predict(path).table().rows()
trees = [row for row in rows if row["class"] == "tree"]

for tree in sorted(trees, key=lambda row: row["height_m"], reverse=True)[:10]:
    print(f"tree of {tree['height_m']:4.1f} m at {tree['top_x']:.1f}, {tree['top_y']:.1f}")
