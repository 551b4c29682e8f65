"""Finding the points that several files of a survey hold, as tiles with buffers do."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ease.geometry.frame import Frame
from ease.io.source import Chunk

_STEPS_IN_A_METRE = 1 << 14  # a power of two, so that no decimal coordinate lies between two steps
_MIXERS = np.random.default_rng(0).integers(1 << 62, size=4) * 2 + 1
_SLACK = 1e-8  # in a file's units: LAS files with other offsets differ in the last binary digit
_NO_KEYS = np.empty(0, np.int64)

Box = tuple[float, ...]  # the lowest corner and then the highest, in a file's own coordinates


class Repeats:
    """Takes one file after another. It keeps 8 bytes for each point of an object that lies in the
    box of a file still to come."""

    def __init__(self, boxes: Mapping[Path, Box], frame: Frame) -> None:
        self.frame = frame
        self.number_of = {path: number for number, path in enumerate(boxes)}
        low, high = np.reshape(list(boxes.values()), (-1, 2, 3)).transpose(1, 0, 2)
        self.low, self.high = low - _SLACK, high + _SLACK
        self.to_come = np.ones(len(boxes), bool)
        self.waiting: dict[int, list[np.ndarray]] = defaultdict(list)  # keys, for a file to come
        self.earlier = _NO_KEYS  # of earlier files' points in the present file's box

    def rows_in(self, chunk: Chunk, instance: np.ndarray) -> np.ndarray:
        """Those that an earlier file had in the same object."""
        if (own := self.number_of.get(chunk.source.path)) is None:
            return _NO_KEYS
        if self.to_come[own]:
            self.to_come[own] = False
            self.earlier = np.concatenate([_NO_KEYS, *self.waiting.pop(own, ())])
        meets = ((self.low <= self.high[own]) & (self.high >= self.low[own])).all(axis=1)
        later = np.flatnonzero(meets & self.to_come).tolist()
        if not (later or len(self.earlier)):
            return _NO_KEYS
        rows = np.flatnonzero((instance >= 0) & np.isfinite(chunk.measured_xyz).all(axis=1))
        xyz = chunk.measured_xyz[rows]
        steps = (self.frame.to_metres(xyz) * _STEPS_IN_A_METRE).round().astype(np.int64)
        keys = np.column_stack([steps, instance[rows]]) @ _MIXERS  # a hash, which wraps around
        for other in later:
            inside = ((xyz >= self.low[other]) & (xyz <= self.high[other])).all(axis=1)
            self.waiting[other].append(keys[inside])
        return rows[np.isin(keys, self.earlier)]
