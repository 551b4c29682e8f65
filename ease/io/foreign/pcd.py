"""Reading the Point Cloud Library's files."""

import warnings
from pathlib import Path

import numpy as np
from pypcd4 import Encoding, PointCloud

from ease.core.errors import EaseError
from ease.io.foreign.file import Block, ForeignFile, parsing
from ease.io.foreign.names import named_columns
from ease.io.source import RGB, TRUNCATED, UNCOUNTED

_PADDING = "#$%&~~"  # how pypcd4 starts its names for the fields called _
_PACKED_SHIFTS = {"rgb": dict(zip(RGB, (16, 8, 0), strict=True))}
_PACKED_SHIFTS["rgba"] = _PACKED_SHIFTS["rgb"] | {"alpha": 24}


def read(path: Path) -> ForeignFile:
    with parsing("PCD"), warnings.catch_warnings(action="ignore"):
        cloud = PointCloud.from_path(path)
    header, records = cloud.metadata, np.atleast_1d(cloud.pc_data)
    if len(records) != header.points:
        raise EaseError(TRUNCATED if len(records) < header.points else UNCOUNTED)
    fields = [name for name in records.dtype.names or () if not name.startswith(_PADDING)]
    arrays = []
    if header.data not in (Encoding.ASCII, Encoding.BINARY):  # pypcd4 scrambles those
        arrays = [name for name, n in zip(header.fields, header.count, strict=False) if n > 1]
        fields = [name for name in fields if name.rpartition("__")[0] not in arrays]
    if (names := named_columns(fields)) is None:
        raise EaseError("has no fields named x, y and z, so it holds no points.")
    block: Block = {}
    for name, field in zip(names, fields, strict=True):
        if name in _PACKED_SHIFTS and records.dtype[field].itemsize == 4:
            packed = records[field].view(np.uint32)
            block |= {c: (packed >> n).astype(np.uint8) for c, n in _PACKED_SHIFTS[name].items()}
        else:
            block[name] = records[field]
    return ForeignFile(path, [block], left_out=[a for a in arrays if not a.startswith(_PADDING)])
