"""Writing a survey's result into a copy of each file, and each file's table."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from ease.core.ahead import one_ahead
from ease.core.progress import Progress
from ease.core.types import BACKGROUND, Segmentation
from ease.io import Chunk, CloudFile, copy_writer
from ease.io.reading import positions_in_frame
from ease.io.repeats import Box
from ease.io.result import segmented_stamp
from ease.io.seal import remove_sealed, sealed_path
from ease.io.table import SEGMENT_FIELDS, InstanceTable, TableBuilder, table_path
from ease.predict.files.classify import Surface, asprs_codes
from ease.predict.files.options import Options
from ease.predict.files.plan import SurveyPlan, is_wanted
from ease.predict.window.ground import settle_points

Label = Callable[[int, np.ndarray], Segmentation]  # from a first row in the survey, and positions
LabelledChunks = Generator[tuple[Chunk, np.ndarray, Segmentation], None, None]


class SurveyWriter:
    def __init__(
        self,
        plan: SurveyPlan,
        label: Label,
        class_names: tuple[str, ...],
        key: str | None,
        boxes: Mapping[Path, Box],
        options: Options,
        progress: Progress,
    ) -> None:
        self.plan, self.label, self.class_names, self.key = plan, label, class_names, key
        self.options, self.progress = options, progress
        self.table = TableBuilder(plan.frame, boxes=boxes) if options.table else None
        self.surface = Surface(plan.summary.points - plan.frame.origin)
        self.ids: dict[Path, np.ndarray] = {}  # of the objects in each output

    def write(self, source: CloudFile, start: int, out: Path, alone: bool) -> dict[str, int]:
        """Returns the objects by class, commonest first. A file that is `alone` gets its table."""
        frame, classify = self.plan.frame, self.options.classify
        stamp = segmented_stamp(source, self.class_names, self.plan.surfaces, frame, self.key)
        objects: dict[int, int] = {}
        with (
            ExitStack() as after_cloud,
            self.progress.task(f"Writing {out.name}", source.count) as task,
            copy_writer(
                source, out, SEGMENT_FIELDS, classify=classify, stamp=stamp, progress=self.progress
            ) as writer,
            closing(self._labelled_ahead(source, start)) as labelled,
        ):
            for chunk, xyz, found in labelled:
                codes = asprs_codes(found, chunk, xyz, self.surface) if classify else None
                values = self._wanted_values(found)
                writer.write(
                    chunk, dict(zip(SEGMENT_FIELDS, values, strict=True)), classification=codes
                )
                objects |= _objects_among(values[0], found)
                task.advance(len(chunk))
            ids = np.array(list(objects), np.int32)
            if alone and self.table:  # neither file gets its name until both are written
                partial = after_cloud.enter_context(sealed_path(table_path(out)))
                partial.write_bytes(self.table.finish(self.class_names).only(ids).to_csv())
        if self.table and not alone:
            remove_sealed(table_path(out))  # it describes the cloud that was replaced
            self.ids[out] = ids
        return dict(Counter(self.class_names[index] for index in objects.values()).most_common())

    def measure(self, source: CloudFile, start: int, out: Path | None) -> None:
        """A file that is not written now still has parts of objects. `out` gets a table."""
        objects: dict[int, int] = {}
        for _, _, found in self._labelled(source, start):
            objects |= _objects_among(self._wanted_values(found)[0], found)
        if out is not None:
            self.ids[out] = np.array(list(objects), np.int32)

    def tables(self) -> Iterator[tuple[Path, InstanceTable]]:
        """Of each of several outputs, once all files have been seen and every object is whole."""
        if self.table and self.ids:
            with self.progress.task("Measuring objects"):
                table = self.table.finish(self.class_names)
            yield from ((out, table.only(ids)) for out, ids in self.ids.items())

    def _labelled_ahead(self, source: CloudFile, start: int) -> LabelledChunks:
        """The next chunk is labelled while the last is compressed."""
        with closing(self._labelled(source, start)) as labelled:
            yield from one_ahead(labelled) if source.is_chunked else labelled

    def _labelled(self, source: CloudFile, start: int) -> LabelledChunks:
        """The table sees every class, since its heights need the ground."""
        for chunk in source.chunks():
            xyz = positions_in_frame(chunk, self.plan.frame)
            known = chunk.is_ground if source.statistics.has_ground else None
            found = settle_points(self.label(start + chunk.start, xyz), xyz, known, chunk.is_noise)
            if self.table is not None:
                self.table.add_chunk(chunk, found.instance, found.point_classes, found.point_scores)
            yield chunk, xyz, found

    def _wanted_values(self, found: Segmentation) -> tuple[np.ndarray, ...]:
        """In the order of SEGMENT_FIELDS."""
        values = found.instance, found.point_classes, found.point_scores
        if not self.options.classes:
            return values
        kept = is_wanted(self.class_names, self.options.classes)[values[1]]
        blanks = BACKGROUND, BACKGROUND, 0
        return tuple(np.where(kept, v, blank) for v, blank in zip(values, blanks, strict=True))


def _objects_among(instance: np.ndarray, found: Segmentation) -> dict[int, int]:
    """The class of each."""
    ids = np.flatnonzero(np.bincount(instance + 1)[1:])
    return dict(zip(ids.tolist(), found.classes[ids].tolist(), strict=True))
