"""List the objects in a room: `python examples/count_objects.py [CLOUD]`."""

import sys
from pathlib import Path

import numpy as np

import ease

path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("room.ply")
cloud = ease.read_cloud(path)
result = ease.Segmenter.load("indoor").predict(cloud)

for index, (kind, score) in enumerate(zip(result.classes, result.scores, strict=True)):
    x, y, z = np.ptp(cloud.xyz[result.instance == index], axis=0)
    print(f"{result.class_names[kind]:16} {score:.2f}   {x:.1f} x {y:.1f} x {z:.1f} m")
