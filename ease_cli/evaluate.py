from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from ease.core.errors import EaseError
from ease_cli.console import TerminalProgress, results
from ease_cli.options import DEFAULT_DATA, Data, Device, Overwrite
from ease_cli.startup import quick_imports

if TYPE_CHECKING:
    from ease.metrics.summary import Summary

EXAMPLE = "Example: ease eval --dataset s3dis --fold 5 --json scores.json --report report.html"

_COLUMNS = {"ap": "AP", "ap50": "AP50", "ap25": "AP25"}
_COVERAGE = {
    "precision": "mPrec",
    "recall": "mRec",
    "coverage": "mCov",
    "weighted_coverage": "mWCov",
}


def evaluate(
    dataset: Annotated[str, typer.Option(help="A dataset made by `ease prepare`.")],
    fold: Annotated[str | None, typer.Option(metavar="N|all", help="The S3DIS area.")] = None,
    model: Annotated[
        str | None, typer.Option(help="A file, indoor or aerial. Default: the dataset's run.")
    ] = None,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Also write the scores to this file.")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Also write a page of curves, features and scenes."),
    ] = None,
    compare: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A second model, for the report.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change one of the model's settings."),
    ] = None,
    overwrite: Overwrite = False,
    data: Data = DEFAULT_DATA,
    device: Device = "auto",
) -> None:
    """Score a model on a dataset's validation scenes."""
    if compare and not report:
        raise EaseError("--compare sets a second model in the report; add --report FILE.html.")
    if assignments and report:
        raise EaseError("The report shows models as they are stored; leave out --set or --report.")
    if report and json and report.resolve() == json.resolve():
        raise EaseError("--json and --report name the same file; give each its own.")

    with quick_imports():
        from ease.core.devices import is_first_process
        from ease.datasets.store import Dataset
        from ease.evaluation import scoring as evaluation
        from ease.evaluation.scores_file import check_scores_path, write_scores
        from ease.io.claims import claim_output
        from ease.metrics.published import CAVEATS, PUBLISHED

    chosen = int(fold) if fold and fold.isdecimal() else fold
    opened, progress = Dataset.open(data, dataset), TerminalProgress()
    if json:
        check_scores_path(json, opened)
    page = report if report and report.suffix.lower() in (".html", ".htm") else None  # or refused
    with ExitStack() as claims:
        for out in filter(None, (json, page)) if is_first_process() else ():
            claims.enter_context(claim_output(out, overwrite))
        if report:
            from ease.evaluation.report.write import write_report

            models = [model, compare] if compare else [model]
            summary = write_report(report, opened, chosen, models, device, progress)
        else:
            summary = evaluation.evaluate(
                opened, chosen, model, device, progress, assignments=assignments or ()
            )
        if not is_first_process():
            return
        _show(summary, PUBLISHED.get((dataset, chosen), {}))
        if dataset in CAVEATS:
            results.print(CAVEATS[dataset])
        if json:
            write_scores(json, summary)
    if report:
        results.print(f"Report: {report}")


def _show(summary: "Summary", paper: dict[str, float]) -> None:
    def table(first: str, columns: dict[str, str]) -> Table:
        made = Table(first, box=None, pad_edge=False)
        for title in columns.values():
            made.add_column(title, justify="right")
        return made

    def cells(values: object, columns: dict[str, str]) -> list[str]:
        found = (values.get(k) if isinstance(values, dict) else getattr(values, k) for k in columns)
        return ["-" if value is None else f"{value:.1f}" for value in found]

    precision = table("class", _COLUMNS)
    for name, values in summary.classes.items():
        precision.add_row(name, *cells(values, _COLUMNS))
    for name, values in (
        summary.groups | {"mean": summary.mean, "any class": summary.any_class}
    ).items():
        precision.add_row(name, *cells(values, _COLUMNS), style="bold")
    if paper:
        precision.add_row("paper's mean", *cells(paper, _COLUMNS), style="dim")
    results.print(precision)
    if summary.iou:
        points = table("points", {"iou": "IoU"})
        for name, value in summary.iou.items():
            points.add_row(name, f"{value:.1f}")
        points.add_row("mean", f"{summary.mean_iou:.1f}", style="bold")
        results.print("", points)
    if summary.coverage:
        coverage = table("", _COVERAGE)
        coverage.add_row("mean", *cells(summary.coverage, _COVERAGE), style="bold")
        if paper:
            coverage.add_row("paper's mean", *cells(paper, _COVERAGE), style="dim")
        results.print("", coverage)
