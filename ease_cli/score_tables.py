"""The tables that `ease eval` prints."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.table import Table

from ease_cli.console import results

if TYPE_CHECKING:
    from ease.metrics.summary import Summary

_PRECISION = {"ap": "AP", "ap50": "AP50", "ap25": "AP25"}
_DETECTION = {
    "objects": "true",
    "predicted": "found",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "count_error": "count error",
    "point_iou": "point IoU",
}
_COVERAGE = {
    "precision": "mPrec",
    "recall": "mRec",
    "coverage": "mCov",
    "weighted_coverage": "mWCov",
}


def show_scores(summary: "Summary", paper: dict[str, float]) -> None:
    totals = summary.groups | {"mean": summary.mean, "any class": summary.any_class}
    results.print(_table("class", _PRECISION, summary.classes, totals, paper))
    if found := summary.detection:
        present = {name: row for name, row in found.classes.items() if row.objects or row.predicted}
        sums = {"mean": found.mean, "any class": found.any_class}
        results.print("", _table("class", _DETECTION, present, sums))
        results.print(
            f"A match has an IoU above 0.5, and objects at least {summary.min_points} points."
        )
    if summary.iou:
        rows = {name: {"iou": value} for name, value in summary.iou.items()}
        results.print(
            "", _table("points", {"iou": "IoU"}, rows, {"mean": {"iou": summary.mean_iou}})
        )
    if summary.coverage:
        results.print("", _table("", _COVERAGE, {}, {"mean": summary.coverage}, paper))


def _table(
    title: str,
    columns: dict[str, str],
    rows: Mapping[str, object],
    totals: Mapping[str, object],
    paper: dict[str, float] | None = None,
) -> Table:
    table = Table(title, box=None, pad_edge=False)
    for heading in columns.values():
        table.add_column(heading, justify="right")
    for part, style in ((rows, None), (totals, "bold"), ({"paper's mean": paper}, "dim")):
        for name, row in part.items():
            if row:
                values = (row.get(k) if isinstance(row, dict) else getattr(row, k) for k in columns)
                table.add_row(name, *map(_cell, values), style=style)
    return table


def _cell(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.1f}"
