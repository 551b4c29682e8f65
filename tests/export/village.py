"""A small segmented scene whose every measurement is known."""

from typing import NamedTuple

import laspy
import numpy as np
import pyproj

from ease.io import copy_writer, open_cloud
from ease.io.stamp import FORMAT_VERSION, Stamp
from ease.io.table import SEGMENT_FIELDS

FORMULA = '=1+2, "sum"'
MARKUP = "</script><img src=x onerror=document.title='ran'>{{7*7}}"
ACCENTS = "../chêne d'été"
CLASS_NAMES = (FORMULA, MARKUP, ACCENTS, "absent")
ORIGIN = np.array([500_000.0, 5_000_000.0, 100.0])  # on the 9° E meridian in EPSG:32632


class Truth(NamedTuple):
    class_index: int
    score: float
    area: float
    height: float
    xyz: np.ndarray


def sheet(x0, y0, x1, y1, z, step=0.25):
    x, y = np.meshgrid(np.arange(x0, x1 + step / 2, step), np.arange(y0, y1 + step / 2, step))
    return np.column_stack([x.ravel(), y.ravel(), np.full(x.size, z)])


def building(x0, y0, x1, y1, height, cut=(0, 0, 0, 0)):
    """A flat roof without the rectangle `cut`, and one point on the ground."""
    roof = sheet(x0, y0, x1, y1, height)
    inside = ((roof[:, :2] > cut[:2]) & (roof[:, :2] < cut[2:])).all(axis=1)
    return np.vstack([roof[~inside], [x0, y0, 0]])


OBJECTS = {
    0: Truth(0, 0.9, 60, 4, building(2, 2, 12, 8, 4)),
    3: Truth(1, 0.7, 256, 8, building(20, 10, 40, 30, 8, cut=(28, 18, 41, 31))),  # an L
    4: Truth(1, 0.5, 108, 6, building(2, 20, 14, 32, 6, cut=(5, 23, 11, 29))),  # a courtyard
    12: Truth(2, 0.3, 0, 9, np.array([[45.0, 5, z] for z in range(10)])),  # a pole
}


def village():
    """Shuffled points in metres from ORIGIN, and their instance ids."""
    parts = {-1: sheet(0, 0, 50, 36, 0, step=0.5)} | {id: o.xyz for id, o in OBJECTS.items()}
    xyz = np.vstack(list(parts.values()))
    instance = np.concatenate([np.full(len(points), id) for id, points in parts.items()])
    order = np.random.default_rng(0).permutation(len(xyz))
    return xyz[order], instance[order].astype(np.int32)


def write_raw(path, xyz, crs=None):
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.scales, header.offsets = [0.001] * 3, xyz.min(axis=0).round()
    if crs:
        header.add_crs(pyproj.CRS(crs))
    las = laspy.LasData(header)
    las.xyz = xyz
    las.red, las.green, las.blue = (np.full(len(xyz), 257 * value) for value in (20, 60, 250))
    las.intensity = np.arange(len(xyz)) % 60_000
    las.write(path)
    return path


def write_segmented(raw, out, instance, up="z"):
    """Add the fields that `ease predict` adds. Ids outside OBJECTS get class 0 and score 1."""
    ids, inverse = np.unique(instance, return_inverse=True)
    known = {-1: (-1, 0)} | {id: truth[:2] for id, truth in OBJECTS.items()}
    classes, scores = np.array([known.get(id, (0, 1)) for id in ids])[inverse].T
    source, stamp = open_cloud(raw), Stamp(FORMAT_VERSION, classes=CLASS_NAMES, up=up)
    fields = dict(zip(SEGMENT_FIELDS, (instance, classes, scores), strict=True))
    with copy_writer(source, out, SEGMENT_FIELDS, stamp=stamp) as writer:
        for chunk in source.chunks():
            rows = slice(chunk.start, chunk.start + len(chunk))
            writer.write(chunk, {name: values[rows] for name, values in fields.items()})
    return out
