"""List the objects in a room: `python examples/count_objects.py [CLOUD]`."""

import sys
from pathlib import Path

import ease

path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("room.ply")
result = ease.Segmenter.load("indoor").predict(path)

for row in result.table().rows():
    size = " x ".join(f"{row[f'box_{side}']:.1f}" for side in ("length", "width"))
    print(f"{row['class']:16} {row['score']:.2f}   {size}, {row['height_m']:.1f} m high")
