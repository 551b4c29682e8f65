"""A segmentation that knows its cloud, and so can measure and save its objects."""

from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
from msgspec.structs import replace as restamp

from ease.core.errors import EaseError
from ease.core.progress import SILENT
from ease.core.types import PointCloud, Segmentation
from ease.geometry.frame import Frame
from ease.io.claims import claim_output, dropping_stale_table
from ease.io.reading import open_cloud
from ease.io.source import CloudFile
from ease.io.stamp import Stamp
from ease.io.table import SEGMENT_FIELDS, InstanceTable, TableBuilder
from ease.io.writing import check_suffix, write_cloud, write_copy


@dataclass(frozen=True, kw_only=True)
class SegmentedCloud(Segmentation):
    source: Path | PointCloud = field(repr=False)  # as it was given
    frame: Frame = field(repr=False)  # from the file's coordinates, or from the cloud's `xyz`
    surfaces: int | None = None  # how many of the last classes form no objects
    whole: bool = True  # whether it has all of the source's rows, in order

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(super().take(rows), whole=False)

    def table(self) -> InstanceTable:
        """One row for each object, in the coordinates of the file, or of `xyz + origin`."""
        values = self._values()
        if isinstance(cloud := self.source, PointCloud):
            builder = TableBuilder(self._saved_frame)
            builder.add(cloud.xyz + cloud.origin, *values, cloud.ground)
        else:
            builder = TableBuilder(self.frame)
            for chunk in self._open(cloud).chunks():
                rows = slice(chunk.start, chunk.start + len(chunk))
                builder.add_chunk(chunk, *(each[rows] for each in values))
        return builder.finish(self.class_names)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write what `ease predict` would: the file or the cloud, with each point's object."""
        out, cloud = Path(path), self.source
        check_suffix(out)
        fields = dict(zip(SEGMENT_FIELDS, self._values(), strict=True))
        with TemporaryDirectory(prefix="ease-") as folder:
            if isinstance(cloud, PointCloud):
                write_cloud(plain := Path(folder, "cloud.ply"), cloud)
            else:
                plain = cloud
            source = self._open(plain)
            stamp = segmented_stamp(source, self.class_names, self.surfaces, self._saved_frame)
            with (
                claim_output(out, overwrite, source=plain),
                dropping_stale_table(out, plain, overwrite, SILENT),
            ):
                write_copy(source, out, fields, stamp=stamp)

    @property
    def _saved_frame(self) -> Frame:
        shift = self.source.origin if isinstance(self.source, PointCloud) else 0
        return replace(self.frame, anchor=self.frame.anchor + shift)

    def _values(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In the order of SEGMENT_FIELDS."""
        if not self.whole:
            raise EaseError("This is a part of a result; measure or save the whole one.")
        return self.instance, self.point_classes.astype(np.int32), self.point_scores

    def _open(self, path: Path) -> CloudFile:
        if (source := open_cloud(path)).count != len(self.instance):
            raise EaseError(f"{path} has changed since it was segmented; predict it again.")
        return source


def segmented_stamp(
    source: CloudFile,
    class_names: tuple[str, ...],
    surfaces: int | None,
    frame: Frame,
    survey: str | None = None,
) -> Stamp:
    """For a copy with new objects, which shares no ids with any survey that the source was in."""
    return restamp(
        source.stamp,
        classes=class_names,
        surfaces=surfaces,
        up=frame.up,
        units=frame.units,
        anchor=tuple(frame.anchor.tolist()),
        survey=survey,
        box=source.statistics.summary.box if survey else None,
    )
