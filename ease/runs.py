"""Where a training run keeps its files."""

from pathlib import Path

MODEL_FILE = "model.safetensors"
LAST_MODEL_FILE = "last.safetensors"


def default_run(dataset: str, fold: int | None) -> Path:
    return Path("runs") / (dataset if fold is None else f"{dataset}-fold{fold}")
