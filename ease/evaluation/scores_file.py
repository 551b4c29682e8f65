"""The scores of `ease eval` as a JSON file."""

from pathlib import Path

import msgspec

from ease.core.errors import EaseError
from ease.core.files import make_folder_for
from ease.datasets.store import INFO_FILE, Dataset
from ease.io.seal import write_sealed
from ease.metrics.summary import Summary

FORMAT_VERSION = 2


def check_scores_path(path: Path, dataset: Dataset | None) -> None:
    """Refuse, before the evaluation, a path that cannot be written or may hold an input."""
    if path.suffix.lower() != ".json" or path.is_dir():
        raise EaseError(f"Cannot write the scores to {path}: name a file that ends in .json.")
    inside = dataset and path.resolve().is_relative_to(dataset.folder.resolve())
    if path.name.lower() == INFO_FILE or inside:
        raise EaseError(
            f"Cannot write the scores to {path}: name a file outside a dataset's folder "
            f"that is not called {INFO_FILE}."
        )
    make_folder_for(path)


def write_scores(path: Path, summary: Summary, compared: Summary | None = None) -> None:
    content = {"version": FORMAT_VERSION} | msgspec.to_builtins(summary) | {"compared": compared}
    write_sealed(path, msgspec.json.format(msgspec.json.encode(content)))
