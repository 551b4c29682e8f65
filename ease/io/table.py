"""One row for each object: its class, score, size and place."""

import csv
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from ease.core.errors import EaseError
from ease.core.files import atomic_path
from ease.geometry.frame import Frame
from ease.geometry.hulls import convex_hulls, smallest_rectangles
from ease.geometry.runs import run_starts
from ease.io.source import CloudFile

SEGMENT_FIELDS = {"instance": np.int32, "class": np.int32, "score": np.float32}
COLUMNS = (
    *("instance", "class", "score", "points"),
    *("centroid_x", "centroid_y", "centroid_z", "box_x", "box_y", "box_z"),
    *("box_length", "box_width", "box_height", "box_yaw"),
)


@dataclass(frozen=True)
class InstanceTable:
    frame: Frame
    class_names: tuple[str, ...]
    instance: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    points: np.ndarray
    centroid: np.ndarray  # the file's coordinates
    box_centre: np.ndarray  # the file's coordinates
    box_size: np.ndarray  # metres: length, width, height
    box_yaw: np.ndarray  # degrees from the frame's x axis to the length, anticlockwise from above
    hulls: list[np.ndarray]  # convex footprints, anticlockwise, in the frame's metres
    bottom: np.ndarray  # in the frame's metres
    top: np.ndarray

    def __len__(self) -> int:
        return len(self.instance)

    def take(self, rows: np.ndarray) -> Self:
        rows = np.arange(len(self))[rows]
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: v[rows] for name, v in values.items() if isinstance(v, np.ndarray)}
        return replace(self, hulls=[self.hulls[row] for row in rows], **arrays)

    def rows(self) -> list[dict[str, str | int | float]]:
        """The values under COLUMNS, with places and sizes in the file's own units."""
        digits = 4 + max(0, round(np.log10(np.abs(self.frame.matrix).max())))
        columns = [
            self.instance.tolist(),
            [self.class_names[index] for index in self.classes],
            [float(str(score)) for score in self.scores],  # the digits that float32 has
            self.points.tolist(),
            *self.centroid.round(digits).T.tolist(),
            *self.box_centre.round(digits).T.tolist(),
            *(self.box_size / self.frame.length_units).round(4).T.tolist(),
            self.box_yaw.round(3).tolist(),
        ]
        return [dict(zip(COLUMNS, row, strict=True)) for row in zip(*columns, strict=True)]

    def write_csv(self, path: Path) -> None:
        with (
            atomic_path(path) as temporary,
            temporary.open("w", encoding="utf-8", newline="") as out,
        ):
            writer = csv.DictWriter(out, COLUMNS)
            writer.writeheader()
            writer.writerows(row | {"class": _as_text(str(row["class"]))} for row in self.rows())


def _as_text(cell: str) -> str:
    """Spreadsheets would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


class TableBuilder:
    """Summarises chunks of labelled points, keeping only a few numbers for each object."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.corners = [np.empty((0, 3))]  # instance, x, y
        self.summaries = [np.empty((0, 9))]  # instance, class, score, points, sum of xyz, z range
        self.compact_above = 1_000_000

    def add(
        self, xyz: np.ndarray, instance: np.ndarray, classes: np.ndarray, scores: np.ndarray
    ) -> None:
        """Per-point values, with `xyz` in the file's own coordinates."""
        rows = np.flatnonzero((instance >= 0) & np.isfinite(xyz.sum(axis=1)))
        rows = rows[np.argsort(instance[rows], kind="stable")]
        if not len(rows):
            return
        ids = instance[rows]
        x, y, z = self.frame.to_metres(xyz.T.take(rows, axis=1).T).T
        starts = run_starts(ids)
        first = rows[starts]
        sums = [np.add.reduceat(axis, starts) for axis in (x, y, z)]
        heights = np.minimum.reduceat(z, starts), np.maximum.reduceat(z, starts)
        counts = np.diff(starts, append=len(ids))
        summary = [ids[starts], classes[first], scores[first], counts, *sums, *heights]
        self.summaries.append(np.column_stack(summary))
        on_hull = convex_hulls(ids, x, y)
        self.corners.append(np.column_stack([ids[on_hull], x[on_hull], y[on_hull]]))
        if sum(map(len, self.corners)) > self.compact_above:
            self._compact()

    def _compact(self) -> None:
        corners, parts = (_sorted_by_instance(parts) for parts in (self.corners, self.summaries))
        starts = run_starts(parts[:, 0])
        summary = parts[starts]
        for columns, combine in ((slice(3, 7), np.add), (7, np.minimum), (8, np.maximum)):
            summary[:, columns] = combine.reduceat(parts[:, columns], starts)
        self.corners, self.summaries = [corners[convex_hulls(*corners.T)]], [summary]
        self.compact_above = max(self.compact_above, 2 * len(self.corners[0]))

    def finish(self, class_names: tuple[str, ...]) -> InstanceTable:
        self._compact()
        (corners,), (summary,) = self.corners, self.summaries
        starts = run_starts(corners[:, 0])
        centre, size, yaw = smallest_rectangles(corners[:, 1:], starts)
        instance, classes, scores, points, *_, bottom, top = summary.T
        return InstanceTable(
            self.frame,
            class_names,
            instance.astype(np.int32),
            classes.astype(np.int32),
            scores.astype(np.float32),
            points.astype(np.int64),
            self.frame.to_file(summary[:, 4:7] / points[:, None]),
            self.frame.to_file(np.column_stack([centre, (bottom + top) / 2])),
            np.column_stack([size, top - bottom]),
            np.degrees(yaw),
            np.split(corners[:, 1:], starts)[1:],
            bottom,
            top,
        )


def _sorted_by_instance(parts: list[np.ndarray]) -> np.ndarray:
    rows = np.concatenate(parts)
    return rows[np.argsort(rows[:, 0], kind="stable")]


def read_table(source: CloudFile, frame: Frame) -> InstanceTable:
    """The table of a file that `predict` wrote."""
    builder = TableBuilder(frame)
    for chunk in source.chunks():
        builder.add(chunk.xyz, *map(chunk.field, SEGMENT_FIELDS))
    table = builder.finish(source.class_names)
    if ((table.classes < 0) | (table.classes >= len(source.class_names))).any():
        raise EaseError(f"{source.path} lacks the names of its classes; run ease predict again.")
    return table
