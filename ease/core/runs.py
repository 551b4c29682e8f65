"""Where a training run keeps its files."""

from pathlib import Path

from ease.core.errors import EaseError

MODEL_FILE = "model.safetensors"
LAST_MODEL_FILE = "last.safetensors"
SETTINGS_FILE = "settings.json"
METRICS_FILE = "metrics.jsonl"


def default_run(dataset: str, fold: int | None) -> Path:
    return Path("runs") / (dataset if fold is None else f"{dataset}-fold{fold}")


def default_model(dataset: str, fold: int | None) -> Path:
    """The model of the dataset's own run, which has to exist."""
    path = default_run(dataset, fold) / MODEL_FILE
    if not path.is_file():
        command = f"ease train --dataset {dataset}" + ("" if fold is None else f" --fold {fold}")
        raise EaseError(f"There is no model at {path}; run `{command}`, or name one with --model.")
    return path
