"""One row for each object: its class, score, size, place and height."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ease.core.cores import worker_threads
from ease.geometry.cells import Grouping
from ease.geometry.frame import Frame
from ease.geometry.plan_grid import rows_of_least
from ease.geometry.runs import run_starts
from ease.io.columns import COLUMNS
from ease.io.repeats import Box, Repeats
from ease.io.seal import write_sealed
from ease.io.source import Chunk

if TYPE_CHECKING:
    from ease.io.inventory import InventoryBuilder

SEGMENT_FIELDS = {"instance": np.int32, "class": np.int32, "score": np.float32}

# What is known of an object, or of a part with one class. Places are in the frame's metres.
_SUMMARY = np.dtype(
    [
        ("instance", np.int32),
        ("class", np.int32),
        ("score", np.float32),
        ("points", np.int64),
        ("xyz_sum", np.float64, 3),
        ("bottom", np.float64),
        ("top", np.float64, 3),
        ("hull", object),
    ]
)
_COMBINE = {"score": np.fmax, "points": np.add, "xyz_sum": np.add, "bottom": np.minimum}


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
    inventory: np.ndarray | None  # INVENTORY records, unless the builder was told to skip them

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        """Tables with the same units and classes, one after another."""
        arrays: dict[str, Any] = {
            name: np.concatenate([t._arrays()[name] for t in tables])
            for name in tables[0]._arrays()
        }
        return replace(tables[0], hulls=[hull for t in tables for hull in t.hulls], **arrays)

    def _arrays(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: v for name, v in values.items() if isinstance(v, np.ndarray)}

    def __len__(self) -> int:
        return len(self.instance)

    def take(self, rows: np.ndarray) -> Self:
        rows = np.arange(len(self))[rows]
        arrays = {name: values[rows] for name, values in self._arrays().items()}
        return replace(self, hulls=[self.hulls[row] for row in rows], **arrays)

    def only(self, ids: np.ndarray) -> Self:
        """The rows of these objects, such as those with points in one file of a survey."""
        return self.take(np.isin(self.instance, ids))

    def columns(self) -> dict[str, list]:
        """The values under COLUMNS, in the units that `column_units` gives."""
        inventory = self.inventory
        assert inventory is not None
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
            *inventory["top"].round(digits).T.tolist(),
            *(inventory[name].round(4).tolist() for name in ("ground_z", "height", "area")),
            inventory["cut"].astype(int).tolist(),
        ]
        return dict(zip(COLUMNS, columns, strict=True))

    def rows(self) -> list[dict[str, str | int | float]]:
        rows = zip(*self.columns().values(), strict=True)
        return [dict(zip(COLUMNS, row, strict=True)) for row in rows]

    def to_csv(self) -> bytes:
        text = StringIO()
        writer = csv.DictWriter(text, COLUMNS)
        writer.writeheader()
        writer.writerows(row | {"class": _as_text(str(row["class"]))} for row in self.rows())
        return text.getvalue().encode()

    def write_csv(self, path: str | Path) -> None:
        write_sealed(Path(path), self.to_csv())


def _as_text(cell: str) -> str:
    """Spreadsheets would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


class TableBuilder:
    """Summarises chunks of labelled points, from any number of files that share ids and a frame.

    Without `inventory` it is quicker, but the table has only boxes and cannot give its rows.
    Given the files' `boxes`, a point that several of them hold counts once.
    """

    def __init__(
        self, frame: Frame, inventory: bool = True, boxes: Mapping[Path, Box] | None = None
    ) -> None:
        self.frame = frame
        self.repeats = Repeats(boxes or {}, frame)
        self.inventory = _start_inventory(frame) if inventory else None
        self.summaries = [np.empty(0, _SUMMARY)]
        self.compact_above = 100_000

    def add_chunk(
        self, chunk: Chunk, instance: np.ndarray, classes: np.ndarray, scores: np.ndarray
    ) -> np.ndarray:
        """As `add`, heeding what the file marks as ground, noise or withheld."""
        xyz = chunk.measured_xyz
        if len(repeated := self.repeats.rows_in(chunk, instance)):
            xyz = xyz.copy(order="F")
            xyz[repeated] = np.nan
        return self.add(xyz, instance, classes, scores, chunk.is_ground)

    def add(
        self,
        xyz: np.ndarray,
        instance: np.ndarray,
        classes: np.ndarray,
        scores: np.ndarray,
        is_ground: np.ndarray | None = None,
    ) -> np.ndarray:
        """Per-point values, with `xyz` in the file's own coordinates. Returns the objects' ids."""
        metres = self.frame.to_metres(xyz)
        finite = np.isfinite(metres[:, 0])
        rows = np.flatnonzero((instance >= 0) & finite)
        if self.inventory is None:
            return self._add_objects(metres, rows, instance, classes, scores)
        is_ground = np.zeros(len(xyz), bool) if is_ground is None else is_ground
        kept = slice(None) if finite.all() else finite
        points = metres[kept], instance[kept] >= 0, classes[kept], is_ground[kept]
        with worker_threads() as threads:
            surroundings = threads.submit(self.inventory.add_points, *points)
            ids = self._add_objects(metres, rows, instance, classes, scores)
            surroundings.result()
        return ids

    def _add_objects(
        self,
        metres: np.ndarray,
        rows: np.ndarray,
        instance: np.ndarray,
        classes: np.ndarray,
        scores: np.ndarray,
    ) -> np.ndarray:
        from ease.geometry.hulls import convex_hulls  # shapely is slow to import

        keys = _part_keys(instance[rows], classes[rows])
        order = np.argsort(keys, kind="stable")
        rows = rows[order]
        if not len(rows):
            return np.empty(0, np.int32)
        metres = metres.T.take(rows, axis=1).T
        starts = run_starts(keys[order])
        summary = np.empty(len(starts), _SUMMARY)
        summary["instance"], summary["class"] = instance[rows[starts]], classes[rows[starts]]
        summary["score"] = np.fmax.reduceat(scores[rows], starts)
        summary["points"] = np.diff(starts, append=len(rows))
        summary["xyz_sum"] = np.add.reduceat(metres, starts)
        summary["bottom"] = np.minimum.reduceat(metres[:, 2], starts)
        summary["top"] = _highest(metres, starts)
        summary["hull"] = convex_hulls(metres[:, :2], starts)
        self.summaries.append(summary)
        if self.inventory is not None:
            self.inventory.add_objects(metres, starts, summary["instance"])
        if sum(map(len, self.summaries)) > self.compact_above:
            self._compact()
        return np.unique(summary["instance"])

    def _compact(self) -> np.ndarray:
        """One summary for each class of each object."""
        parts = np.concatenate(self.summaries)
        summary = _merged(parts, _part_keys(parts["instance"], parts["class"]))
        self.summaries = [summary]
        self.compact_above = max(self.compact_above, 2 * len(summary))
        return summary

    def finish(self, class_names: tuple[str, ...]) -> InstanceTable:
        from ease.geometry.hulls import hull_corners, smallest_rectangles

        # A corrected object may have several classes. The commonest among predicted points counts.
        parts = self._compact()
        parts = parts[np.lexsort((-parts["points"], ~(parts["score"] > 0), parts["class"] < 0))]
        summary = _merged(parts, parts["instance"])
        centre, size, yaw = smallest_rectangles(summary["hull"])
        bottom, top = summary["bottom"], summary["top"][:, 2]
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
            inventory=self.inventory.finish(summary, size[:, 1], class_names)
            if self.inventory
            else None,
        )


def _start_inventory(frame: Frame) -> "InventoryBuilder":
    from ease.io.inventory import InventoryBuilder  # SciPy is slow to import

    return InventoryBuilder(frame)


def _part_keys(instance: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The instance goes in the high half, and the class in the low."""
    return instance.astype(np.int64) << 32 | classes.astype(np.int64) & 0xFFFFFFFF


def _merged(parts: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """One summary for each key, in their order, with the class of its first part."""
    from ease.geometry.hulls import merge_hulls

    order = np.argsort(keys, kind="stable")
    parts, starts = parts[order], run_starts(keys[order])
    summary = parts[starts]
    if len(summary) < len(parts):
        for name, combine in _COMBINE.items():
            summary[name] = combine.reduceat(parts[name], starts)
        summary["top"] = _highest(parts["top"], starts)
        summary["hull"] = merge_hulls(parts["hull"], starts)
    return summary


def _highest(xyz: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return xyz[rows_of_least(Grouping(np.arange(len(xyz)), starts), -xyz[:, 2])]
