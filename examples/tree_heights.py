"""Find the tallest trees of a lidar tile: `python examples/tree_heights.py [CLOUD]`."""

import sys
from pathlib import Path

import ease
from ease.io import find_frame, open_cloud
from ease.io.table import TableBuilder

source = open_cloud(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("tile.laz"))
result = ease.Segmenter.load("aerial").predict(ease.read_cloud(source))

builder = TableBuilder(find_frame(source))
for chunk in source.chunks():
    part = result.take(slice(chunk.start, chunk.start + len(chunk)))
    builder.add_chunk(chunk, part.instance, part.point_classes, part.point_scores)
trees = [row for row in builder.finish(result.class_names).rows() if row["class"] == "tree"]

for tree in sorted(trees, key=lambda row: row["height_m"], reverse=True)[:10]:
    print(f"tree of {tree['height_m']:4.1f} m at {tree['top_x']:.1f}, {tree['top_y']:.1f}")
