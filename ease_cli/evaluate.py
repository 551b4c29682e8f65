"""ease eval"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ease.core.errors import EaseError
from ease_cli import label_options as labels
from ease_cli.console import TerminalProgress, results
from ease_cli.options import DEFAULT_DATA, Data, Device, Overwrite
from ease_cli.score_tables import show_scores
from ease_cli.startup import quick_imports

if TYPE_CHECKING:
    from ease.datasets.store import Dataset
    from ease.metrics.summary import Summary

EXAMPLE = "Example: ease eval --dataset s3dis --fold 5 --json scores.json --report report.html"

_of_files = partial(typer.Option, rich_help_panel="Results in files")


def evaluate(
    dataset: Annotated[str | None, typer.Option(help="A dataset made by `ease prepare`.")] = None,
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
        str | None, typer.Option(metavar="MODEL|DIR", help="A second model, or set of results.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change one of the model's settings."),
    ] = None,
    predictions: Annotated[
        Path | None, _of_files(metavar="DIR", help="Results to score in place of a model.")
    ] = None,
    truth: Annotated[
        Path | None, _of_files(metavar="DIR", help="Labelled files, in place of a dataset.")
    ] = None,
    min_points: Annotated[
        int | None, _of_files(min=1, help="In the smallest object that counts.")
    ] = None,
    min_score: Annotated[
        float | None, _of_files(help="Count only the predictions that reach it. AP takes all.")
    ] = None,
    predicted_instance_field: Annotated[str | None, _of_files(help="Another tool's ids.")] = None,
    predicted_class_field: Annotated[str | None, _of_files(help="Its classes.")] = None,
    predicted_score_field: Annotated[str | None, _of_files(help="Its confidences.")] = None,
    predicted_background: Annotated[
        list[float] | None, _of_files(help="Its id for no object, besides -1 and NaN.")
    ] = None,
    instance_field: labels.InstanceField = None,
    class_field: labels.ClassField = None,
    background: labels.Background = None,
    unscored: labels.Unscored = None,
    ids_per_class: labels.IdsPerClass = False,
    classes_of: labels.ClassesOf = None,
    overwrite: Overwrite = False,
    data: Data = DEFAULT_DATA,
    device: Device = "auto",
) -> None:
    """Score a model on a dataset's validation scenes, or any tool's results against the truth."""
    if bool(dataset) == bool(truth) or (truth and not (predictions and instance_field)):
        raise EaseError(
            "Give either --dataset, or --truth with --predictions and --instance-field."
        )
    if predictions and (fold or model or report or assignments):
        raise EaseError("--fold, --model, --report and --set are for a model, not --predictions.")
    if not predictions and min_score is not None:
        raise EaseError("--min-score is for --predictions; use --set inference.min_score=S.")
    predicted = predicted_instance_field, predicted_class_field, predicted_score_field
    markers = background, unscored, predicted_background, ids_per_class
    if not truth and any(
        (instance_field, class_field, classes_of, min_points, *predicted, *markers)
    ):
        raise EaseError("A dataset has its own labels and --min-points; such options need --truth.")
    if report and json and report.resolve() == json.resolve():
        raise EaseError("--json and --report name the same file; give each its own.")

    with quick_imports():
        from ease.datasets.store import Dataset
        from ease.evaluation.results.clouds import ResultFields, score_clouds
        from ease.evaluation.results.masks import score_submission
        from ease.evaluation.scores_file import check_scores_path, write_scores
        from ease.io.claims import claim_output
        from ease.metrics.published import CAVEATS, PUBLISHED

    chosen = int(fold) if fold and fold.isdecimal() else fold
    opened, progress = Dataset.open(data, dataset) if dataset else None, TerminalProgress()
    if json:
        check_scores_path(json, opened)
    scored = [str(predictions) if predictions else model, *([compare] if compare else [])]
    writes = bool(predictions) or _is_first_process()
    page = report if report and report.suffix.lower() in (".html", ".htm") else None  # or refused
    with ExitStack() as claims:
        for out in filter(None, (json, page)) if writes else ():
            claims.enter_context(claim_output(out, overwrite))
        folders = [Path(name) for name in scored if name and predictions]
        if truth:
            summaries = score_clouds(
                truth,
                folders,
                labels.label_fields(
                    instance_field, class_field, background, unscored, ids_per_class
                ),
                ResultFields(
                    predicted_instance_field or "instance",
                    predicted_class_field,
                    predicted_score_field,
                    tuple(predicted_background or ()),
                ),
                min_points,
                min_score,
                labels.model_classes(classes_of),
                progress,
            )
        elif opened and predictions:
            summaries = [score_submission(opened, each, min_score, progress) for each in folders]
        elif opened:
            summaries = _score_models(opened, chosen, scored, device, report, assignments or ())
        if not writes:
            return
        for letter, name, summary in zip("AB", scored, summaries, strict=False):
            if compare:
                title = name or f"the run of {dataset}"
                results.print("\n" * (letter == "B") + f"{letter}: {title}", style="bold")
            show_scores(summary, PUBLISHED.get((dataset or "", chosen), {}))
        if dataset in CAVEATS:
            results.print(CAVEATS[dataset])
        if json:
            write_scores(json, *summaries)
    if report:
        results.print(f"Report: {report}")


def _is_first_process() -> bool:
    with quick_imports():
        from ease.core.devices import is_first_process

    return is_first_process()


def _score_models(
    dataset: "Dataset",
    fold: int | str | None,
    models: Sequence[str | None],
    device: str,
    report: Path | None,
    assignments: Sequence[str],
) -> "list[Summary]":
    with quick_imports():
        from ease.core.devices import process_group
        from ease.evaluation import scoring

    progress = TerminalProgress()
    if report:
        from ease.evaluation.report.write import write_report

        return write_report(report, dataset, fold, models, device, progress, assignments)
    scoring.plan_comparison(dataset, fold, models, assignments)
    with process_group(device):  # one for both models
        return [
            scoring.evaluate(dataset, fold, model, device, progress, assignments=assignments)
            for model in models
        ]
