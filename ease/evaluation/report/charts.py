"""The figures' contents, in the form that the templates lay out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from ease.datasets.info import DatasetInfo
from ease.evaluation.report.inspection import Inspection
from ease.evaluation.report.queries import QuerySample
from ease.metrics.average_precision import Curve
from ease.metrics.confusion import confusion
from ease.metrics.overlaps import Overlaps

_MOST_MISTAKES = 8
_MOST_MAP_ROWS = 24
_SHADES = np.array([(247, 249, 252), (150, 190, 232), (42, 102, 181), (14, 36, 84)])


def polyline(curve: Curve) -> str:
    """SVG points in a square of 100, without those too close to tell apart."""
    points = np.rint(250 * np.column_stack([curve.recall, 1 - curve.precision])) / 2.5
    moved = np.append(True, np.diff(points, axis=0).any(1))
    return " ".join(f"{x:g},{y:g}" for x, y in points[moved])


@dataclass(frozen=True)
class Cell:
    row: int
    column: int
    count: int
    share: float  # of its row


@dataclass(frozen=True)
class Confusion:
    rows: list[str]  # the classes that have objects
    columns: list[str]  # the same, then whatever else was predicted; a last column is for missed
    cells: list[Cell]  # those that are not zero

    @property
    def right_shares(self) -> list[float]:
        """For each row. They tell of errors even where the matrix is wider than the window."""
        diagonal = {cell.row: cell.share for cell in self.cells if cell.row == cell.column}
        return [diagonal.get(row, 0) for row in range(len(self.rows))]

    @property
    def mistakes(self) -> list[Cell]:
        wrong = [cell for cell in self.cells if cell.row != cell.column < len(self.columns)]
        return sorted(wrong, key=lambda cell: -cell.count)[:_MOST_MISTAKES]


def confusion_chart(scenes: Sequence[Overlaps], info: DatasetInfo) -> Confusion:
    names = (*info.classes, "(another class)")
    named = [replace(scene, classes=scene.classes % len(names)) for scene in scenes]
    counts = confusion(named, len(names), info.scoring.min_points)
    rows = np.flatnonzero(counts.any(1))
    columns = [*rows, *np.setdiff1d(np.flatnonzero(counts[:, :-1].any(0)), rows)]
    counts = counts[rows][:, [*columns, -1]]
    cells = [
        Cell(row, column, counts[row, column], counts[row, column] / counts[row].sum())
        for row, column in np.argwhere(counts).tolist()
    ]
    return Confusion([names[i] for i in rows], [names[i] for i in columns], cells)


@dataclass(frozen=True)
class Scatter:
    """Entries of (x, y, class), in a square of 100."""

    points: list[tuple[float, float, int]]
    labels: list[tuple[float, float, int]]


def scatter_chart(queries: QuerySample) -> Scatter | None:
    flat = queries.embedding()
    if flat is None:
        return None
    flat = (100 * flat.astype(float)).round(1)
    points = [(x, y, int(index)) for (x, y), index in zip(flat, queries.classes, strict=True)]
    labels: list[tuple[float, float, int]] = []
    for index in np.unique(queries.classes).tolist():
        own = flat[queries.classes == index]
        crowd = (np.linalg.norm(own[:, None] - own, axis=2) < 6).sum(1)
        # The label goes where its class is densest and no other label stands.
        for x, y in own[np.argsort(-crowd, kind="stable")]:
            if all(abs(x - u) > 14 or abs(y - v) > 4 for u, v, _ in labels):
                labels.append((x, y, index))
                break
    return Scatter(points, labels)


@dataclass(frozen=True)
class ProbabilityMap:
    picture: Image.Image  # a pixel for each row and query
    rows: list[str]  # the model's classes; the picture has a last row for "no object"
    left_out: int  # classes with no row
    groups: list[tuple[int, int]]  # from the left: a true class (negative for none), its queries


def probability_map(
    seen: Inspection, model_classes: Sequence[str], dataset_classes: Sequence[str]
) -> ProbabilityMap:
    probs, truth, scene = seen.probs, seen.true_classes, seen.scene
    group = truth % (len(dataset_classes) + 1)  # those with no object come last
    present = {dataset_classes[index] for index in np.unique(scene.label[scene.instance >= 0])}
    interest = probs[:, :-1].max(0) + [name in present for name in model_classes]
    rows = np.sort(np.argsort(-interest, kind="stable")[:_MOST_MAP_ROWS])
    order = np.lexsort((-probs.max(1), probs.argmax(1), group))
    level = probs[order][:, [*rows, -1]].T * (len(_SHADES) - 1)
    rgb = np.dstack([np.interp(level, range(len(_SHADES)), channel) for channel in _SHADES.T])
    _, first, _, counts = np.unique_all(group)
    return ProbabilityMap(
        Image.fromarray(rgb.round().astype(np.uint8)),
        [model_classes[index] for index in rows],
        len(model_classes) - len(rows),
        list(zip(truth[first].tolist(), counts.tolist(), strict=True)),
    )
