"""One page that shows where a model succeeds and fails on a dataset."""

from collections.abc import Sequence
from pathlib import Path

from ease.core.devices import process_group
from ease.core.errors import EaseError
from ease.core.files import make_folder_for
from ease.core.progress import SILENT, Progress
from ease.datasets.store import Dataset
from ease.evaluation.report.diagnostics import Diagnostics
from ease.evaluation.report.model_results import ModelResults
from ease.evaluation.report.page import write_page
from ease.evaluation.scoring import evaluate, plan_comparison
from ease.metrics.summary import Summary


def write_report(
    out: Path,
    dataset: Dataset,
    fold: int | str | None = None,
    models: Sequence[str | None] = (None,),
    device: str = "auto",
    progress: Progress = SILENT,
    assignments: Sequence[str] = (),
) -> list[Summary]:
    """Score one model, or two side by side, as `evaluate` does."""
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise EaseError(f"Cannot write the report to {out}: name a file that ends in .html.")
    plans = plan_comparison(dataset, fold, models, assignments)
    make_folder_for(out)

    by_fold = [dataset.scenes("val", each) for each in plans[0]]
    compared = []
    with process_group(device) as ranks:
        for model, plan in zip(models, plans, strict=True):
            own = Diagnostics.for_scenes(by_fold[0])
            summary = evaluate(dataset, fold, model, device, progress, own.observe, assignments)
            diagnostics, *others = ranks.gather(own)
            for other in others:
                diagnostics.absorb(other)
            name = model if model and len(plan) > 1 else ", ".join(plan.values())
            compared.append(
                ModelResults(name, plan, dataset, device, assignments, summary, diagnostics)
            )
    if ranks.rank == 0:
        write_page(out, compared, [scene for scenes in by_fold for scene in scenes], progress)
    return [results.summary for results in compared]
