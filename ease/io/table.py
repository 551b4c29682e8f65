"""One row for each object: its class, score, size and place."""

import csv
from dataclasses import dataclass, fields, replace
from io import StringIO
from pathlib import Path
from typing import Self

import numpy as np

from ease.core.errors import EaseError
from ease.core.files import write_bytes
from ease.geometry.frame import Frame
from ease.geometry.runs import run_starts
from ease.io.source import CloudFile

SEGMENT_FIELDS = {"instance": np.int32, "class": np.int32, "score": np.float32}
COLUMNS = (
    *("instance", "class", "score", "points"),
    *("centroid_x", "centroid_y", "centroid_z", "box_x", "box_y", "box_z"),
    *("box_length", "box_width", "box_height", "box_yaw"),
)

# What is known of an object, or of its part in one chunk. Places are in the frame's metres.
_SUMMARY = np.dtype(
    [
        ("instance", np.int32),
        ("class", np.int32),
        ("score", np.float32),
        ("points", np.int64),
        ("xyz_sum", np.float64, 3),
        ("bottom", np.float64),
        ("top", np.float64),
        ("hull", object),
    ]
)
_COMBINE = {"points": np.add, "xyz_sum": np.add, "bottom": np.minimum, "top": np.maximum}


def table_path(cloud: Path) -> Path:
    return cloud.with_suffix(".csv")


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

    def to_csv(self) -> bytes:
        text = StringIO()
        writer = csv.DictWriter(text, COLUMNS)
        writer.writeheader()
        writer.writerows(row | {"class": _as_text(str(row["class"]))} for row in self.rows())
        return text.getvalue().encode()

    def write_csv(self, path: Path) -> None:
        write_bytes(path, self.to_csv())


def _as_text(cell: str) -> str:
    """Spreadsheets would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


class TableBuilder:
    """Summarises chunks of labelled points, keeping only a few numbers for each object."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.summaries = [np.empty(0, _SUMMARY)]
        self.compact_above = 100_000

    def add(
        self, xyz: np.ndarray, instance: np.ndarray, classes: np.ndarray, scores: np.ndarray
    ) -> None:
        """Per-point values, with `xyz` in the file's own coordinates."""
        from ease.geometry.hulls import convex_hulls  # shapely is slow to import

        rows = np.flatnonzero((instance >= 0) & np.isfinite(xyz.sum(axis=1)))
        rows = rows[np.argsort(instance[rows], kind="stable")]
        if not len(rows):
            return
        metres = self.frame.to_metres(xyz.T.take(rows, axis=1).T)
        starts = run_starts(instance[rows])
        summary = np.empty(len(starts), _SUMMARY)
        for name, values in zip(SEGMENT_FIELDS, (instance, classes, scores), strict=True):
            summary[name] = values[rows[starts]]
        summary["points"] = np.diff(starts, append=len(rows))
        summary["xyz_sum"] = np.add.reduceat(metres, starts)
        summary["bottom"] = np.minimum.reduceat(metres[:, 2], starts)
        summary["top"] = np.maximum.reduceat(metres[:, 2], starts)
        summary["hull"] = convex_hulls(metres[:, :2], starts)
        self.summaries.append(summary)
        if sum(map(len, self.summaries)) > self.compact_above:
            self._compact()

    def _compact(self) -> np.ndarray:
        """Merge the parts of each object into one summary, in order of instance."""
        from ease.geometry.hulls import merge_hulls

        parts = np.concatenate(self.summaries)
        parts = parts[np.argsort(parts["instance"], kind="stable")]
        starts = run_starts(parts["instance"])
        summary = parts[starts]
        if len(summary) < len(parts):
            for name, combine in _COMBINE.items():
                summary[name] = combine.reduceat(parts[name], starts)
            summary["hull"] = merge_hulls(parts["hull"], starts)
        self.summaries = [summary]
        self.compact_above = max(self.compact_above, 2 * len(summary))
        return summary

    def finish(self, class_names: tuple[str, ...]) -> InstanceTable:
        from ease.geometry.hulls import hull_corners, smallest_rectangles

        summary = self._compact()
        centre, size, yaw = smallest_rectangles(summary["hull"])
        bottom, top = summary["bottom"], summary["top"]
        return InstanceTable(
            frame=self.frame,
            class_names=class_names,
            instance=summary["instance"].copy(),
            classes=summary["class"].copy(),
            scores=summary["score"].copy(),
            points=summary["points"].copy(),
            centroid=self.frame.to_file(summary["xyz_sum"] / summary["points"][:, None]),
            box_centre=self.frame.to_file(np.column_stack([centre, (bottom + top) / 2])),
            box_size=np.column_stack([size, top - bottom]),
            box_yaw=yaw,
            hulls=hull_corners(summary["hull"]),
            bottom=bottom.copy(),
            top=top.copy(),
        )


def read_table(source: CloudFile, frame: Frame) -> InstanceTable:
    """The table of a file that `predict` wrote."""
    builder = TableBuilder(frame)
    for chunk in source.chunks():
        builder.add(chunk.xyz, *map(chunk.field, SEGMENT_FIELDS))
    table = builder.finish(source.class_names)
    if ((table.classes < 0) | (table.classes >= len(source.class_names))).any():
        raise EaseError(f"{source.path} lacks the names of its classes; run ease predict again.")
    return table
