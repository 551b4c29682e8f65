"""Small segmented scenes in which points outside objects have classes too."""

import numpy as np

from ease.io import copy_writer, open_cloud
from ease.io.stamp import FORMAT_VERSION, Stamp
from ease.io.table import SEGMENT_FIELDS
from tests.export.village import sheet, write_raw

ROOM = ("chair", "table", "wall", "floor", "ceiling")
LAND = ("building", "tree", "ground", "noise")


def write_parts(path, names, parts):
    """Each part is (points, instance, class name or None)."""
    sizes = [len(points) for points, _, _ in parts]
    instance = np.repeat([id for _, id, _ in parts], sizes)
    classes = np.repeat([names.index(name) if name else -1 for _, _, name in parts], sizes)
    fields = dict(zip(SEGMENT_FIELDS, (instance, classes, instance >= 0), strict=True))
    source = open_cloud(write_raw(path.with_name("raw.las"), np.vstack([p[0] for p in parts])))
    stamp = Stamp(FORMAT_VERSION, classes=names, up="z", units="m")
    with copy_writer(source, path, SEGMENT_FIELDS, stamp=stamp) as writer:
        (chunk,) = source.chunks()
        writer.write(chunk, fields)
    return path


def room(path, ceiling=(0, 0, 5, 4), surfaces=True):
    """A table under the middle of the ceiling, and a chair in a corner."""
    floor, lid = ("floor", "ceiling") if surfaces else (None, None)
    parts = [
        (sheet(0, 0, 5, 4, 0, step=0.05), -1, floor),
        (sheet(*ceiling, 2.5, step=0.05), -1, lid),
        (sheet(2, 1.5, 3, 2.5, 0.7, step=0.05), 0, "table"),
        (sheet(4.4, 3.4, 4.9, 3.9, 0.4, step=0.05), 1, "chair"),
    ]
    return write_parts(path, ROOM if surfaces else ROOM[:2], parts)


def land(path, noise=0):
    """A roof, and a low tree under canopy that is in no single tree."""
    parts = [
        (sheet(0, 0, 40, 40, 0, step=0.5), -1, "ground"),
        (sheet(2, 2, 12, 12, 4, step=0.5), 0, "building"),
        (sheet(25, 25, 35, 35, 3, step=0.5), 1, "tree"),
        (sheet(20, 20, 40, 40, 20, step=0.5), -1, "tree"),
        (np.random.default_rng(0).uniform(500, 3000, (noise, 3)), -1, "noise"),
    ]
    return write_parts(path, LAND, parts)
