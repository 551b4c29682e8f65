"""A model's predictions on a benchmark's test set, as the zip file that its server takes."""

from collections.abc import Iterator
from pathlib import Path

from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.core.runs import default_model
from ease.core.types import Instances
from ease.datasets.benchmarks.submission import write_submission
from ease.datasets.store import Dataset
from ease.evaluation.scoring import predict_scene
from ease.model.file import load_model


def submit(
    dataset: Dataset,
    out: Path,
    model: str | None = None,
    device: str = "auto",
    progress: Progress = SILENT,
) -> int:
    """Write the submission of `model`, or of the dataset's own run. Returns the scene count."""
    name = dataset.info.name
    if out.suffix.lower() != ".zip":
        raise EaseError(f"A submission is a zip file; use -o {name}.zip.")
    entries = [entry for entry in dataset.info.scenes if entry.split == "test"]
    if not entries:
        raise EaseError(
            f"{name} has no test scenes; only scannet, scannet200 and stpls3d take submissions, "
            "and their test sets must be in the download that `ease prepare` reads."
        )
    loaded = load_model(model or default_model(name, None), device)

    def predictions() -> Iterator[tuple[str, int, Instances]]:
        with progress.task("Predicting", len(entries)) as task:
            for entry in entries:
                scene = dataset.load(entry)
                found = predict_scene(loaded, entry.name, scene, loaded.class_names, progress)
                yield entry.name, entry.points, found
                task.advance()

    write_submission(out, name, loaded.class_names, predictions())
    return len(entries)
