"""Scoring a model on a prepared dataset."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ease.datasets.info import SceneInfo
from ease.datasets.store import Dataset
from ease.devices import ALONE, Ranks, process_group
from ease.errors import EaseError
from ease.inference import find_instances
from ease.metrics.overlaps import find_overlaps
from ease.metrics.summary import Summary, summarise
from ease.model_file import Model, load_model
from ease.progress import SILENT, Progress
from ease.runs import MODEL_FILE, default_run
from ease.types import Instances, Scene


def evaluate(
    dataset: Dataset,
    fold: int | None = None,
    model: str | None = None,
    device: str = "auto",
    progress: Progress = SILENT,
) -> Summary:
    """Score `model`, or the dataset's own run, on the validation scenes."""
    scenes = dataset.scenes("val", fold)
    if not scenes:
        raise EaseError(
            f"{dataset.info.name} has no validation scenes; add some and prepare it again."
        )
    loaded = load_model(model or default_run(dataset.info.name, fold) / MODEL_FILE, device)
    with process_group(device) as ranks:
        return score_scenes(loaded, dataset, scenes, ranks, progress)


def score_scenes(
    model: Model,
    dataset: Dataset,
    scenes: Sequence[SceneInfo],
    ranks: Ranks = ALONE,
    progress: Progress = SILENT,
) -> Summary:
    info, own = dataset.info, scenes[ranks.rank :: ranks.size]
    overlaps = []
    with progress.task("Scoring", len(own)) as task:
        for entry in own:
            scene = dataset.load(entry)
            overlaps.append(
                find_overlaps(scene, predict_scene(model, scene, info.classes), info.scoring)
            )
            task.advance()
    by_rank = ranks.gather(overlaps)
    in_order = [by_rank[index % ranks.size][index // ranks.size] for index in range(len(scenes))]
    return summarise(in_order, info.classes, info.scoring)


def predict_scene(model: Model, scene: Scene, class_names: Sequence[str]) -> Instances:
    """The model's candidates, with their classes matched to `class_names` by name."""
    found = find_instances(model, scene.cloud, scene.superpoint)
    known = np.array([class_names.index(n) if n in class_names else -1 for n in model.class_names])
    return replace(found, classes=known[found.classes].astype(np.int32))
