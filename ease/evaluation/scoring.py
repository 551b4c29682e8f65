"""Scoring a model on a prepared dataset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ease.core.devices import ALONE, Ranks, process_group
from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.core.runs import default_model
from ease.core.types import Instances, Scene
from ease.datasets.benchmarks.catalogue import BENCHMARKS
from ease.datasets.info import UNNAMED, SceneInfo
from ease.datasets.store import Dataset
from ease.evaluation.tally import compare_scene, with_classes_of
from ease.geometry.summary import summarise_cloud
from ease.geometry.voxels import voxelise
from ease.metrics.overlaps import Overlaps
from ease.metrics.summary import Summary, mean_of_folds, summarise
from ease.model.file import Model, ModelHeader, load_model, read_header
from ease.predict.segmenter import Segmenter
from ease.predict.window.run import NetworkRun, find_instances

# Benchmarks score a scene in one piece, so only those far above a model's window are tiled.
_WINDOWS_IN_ONE_PIECE = 2
_FOLD_MARK = "{fold}"


@dataclass(frozen=True)
class ScoredScene:
    model: Model
    entry: SceneInfo
    scene: Scene
    found: Instances  # with the dataset's class indices
    overlaps: Overlaps
    run: NetworkRun | None  # None if the scene was cut into tiles or storeys


Observer = Callable[[ScoredScene], None]


def evaluate(
    dataset: Dataset,
    fold: int | str | None = None,
    model: str | None = None,
    device: str = "auto",
    progress: Progress = SILENT,
    observe: Observer | None = None,
    assignments: Sequence[str] = (),
) -> Summary:
    """Score `model`, or the dataset's own run, on the validation scenes. `fold` may be "all"."""
    plan = models_by_fold(dataset, fold, model)
    summaries = []
    with process_group(device) as ranks:
        for each, path in plan.items():
            loaded = load_model(path, device, assignments)
            matched = dataset.info.is_unnamed or set(loaded.class_names) & set(dataset.info.classes)
            if not matched and ranks.rank == 0:
                progress.note("The model has none of the dataset's classes; see the any-class row.")
            scenes = dataset.scenes("val", each)
            summaries.append(score_scenes(loaded, dataset, scenes, ranks, progress, observe))
    return mean_of_folds(summaries)


def plan_comparison(
    dataset: Dataset,
    fold: int | str | None,
    models: Sequence[str | None],
    assignments: Sequence[str],
) -> list[dict[int | None, str]]:
    """Each model's files by fold. A fault in the second shows now, not after the first's pass."""
    plans = [models_by_fold(dataset, fold, model) for model in models]
    for plan in plans[1:]:
        for path in plan.values():
            load_model(path, "cpu", assignments)
    return plans


def models_by_fold(
    dataset: Dataset, fold: int | str | None, model: str | None
) -> dict[int | None, str]:
    return {each: _model_for(dataset, each, model) for each in _folds(dataset, fold, model)}


def _folds(dataset: Dataset, fold: int | str | None, model: str | None) -> Sequence[int | None]:
    if not isinstance(fold, str):
        return [fold]
    if fold != "all":
        raise EaseError(f"--fold takes a number or `all`, not {fold!r}.")
    if not dataset.info.folds:
        raise EaseError(f"{dataset.info.name} has no folds; leave out --fold.")
    if model is not None and _FOLD_MARK not in model:
        raise EaseError(
            f"--fold all needs a model for each fold; leave out {model}, "
            f"or write {_FOLD_MARK} where the fold's number stands in its path."
        )
    return dataset.info.folds


def _model_for(dataset: Dataset, fold: int | None, model: str | None) -> str:
    name = dataset.info.name
    if not dataset.scenes("val", fold):
        raise EaseError(f"{name} has no validation scenes; add some and prepare it again.")
    path = model.replace(_FOLD_MARK, str(fold)) if model else str(default_model(name, fold))
    if has_seen(read_header(path), name, fold):
        scenes = "the validation scenes" if fold is None else f"area {fold}"
        raise EaseError(f"{path} was trained on {scenes} of {name}; score a model that was not.")
    return path


def has_seen(model: ModelHeader, dataset: str, fold: int | None) -> bool:
    """Whether the model records having learned from the scenes that are held out."""
    same_scans = BENCHMARKS[dataset].raw_names if dataset in BENCHMARKS else (dataset,)
    return any(
        each.with_val or each.fold not in (None, fold)
        for each in model.trained_on
        if each.dataset in same_scans
    )


def score_scenes(
    model: Model,
    dataset: Dataset,
    scenes: Sequence[SceneInfo],
    ranks: Ranks = ALONE,
    progress: Progress = SILENT,
    observe: Observer | None = None,
) -> Summary:
    """`observe` sees each scene that this process scores."""
    info, own = dataset.info, scenes[ranks.rank :: ranks.size]
    overlaps = []
    with progress.task("Scoring", len(own)) as task:
        for entry in own:
            scored = score_scene(model, dataset, entry, progress)
            overlaps.append(scored.overlaps)
            if observe:
                observe(scored)
            del scored  # before the next scene's run needs the memory
            task.advance()
    by_rank = ranks.gather(overlaps)
    in_order = [by_rank[index % ranks.size][index // ranks.size] for index in range(len(scenes))]
    return summarise(in_order, info.classes, info.scoring, info.surfaces)


def score_scene(
    model: Model, dataset: Dataset, entry: SceneInfo, progress: Progress = SILENT
) -> ScoredScene:
    scene, info = dataset.load(entry), dataset.info.named(model.object_class)
    runs: list[NetworkRun] = []
    found = predict_scene(
        model, entry.name, scene, info.classes, progress, runs.append, info.surfaces
    )
    overlaps = compare_scene(scene, found, info, model.settings.inference.min_score)
    if info.is_unnamed and UNNAMED not in model.class_names:  # any class will do
        overlaps = replace(overlaps.as_one_class(), class_points=None)
        found = replace(found, classes=overlaps.classes)
    return ScoredScene(model, entry, scene, found, overlaps, runs[0] if runs else None)


def predict_scene(
    model: Model,
    name: str,
    scene: Scene,
    class_names: Sequence[str],
    progress: Progress,
    watch: Callable[[NetworkRun], None] | None = None,
    surface_names: Sequence[str] = (),
) -> Instances:
    """The model's candidates. Classes are matched by name; -1 is one that the list lacks."""
    cloud, settings = scene.cloud, model.settings
    model = model.fitted_to(summarise_cloud(cloud.xyz))
    budget = _WINDOWS_IN_ONE_PIECE * settings.inference.tile_voxels
    if len(cloud) > budget and len(voxelise(cloud.xyz, model.voxel_size)) > budget:
        progress.note(
            f"{name} has over {budget:,} voxels, so it is tiled and only its confident objects "
            "count; a model with a larger inference.tile_voxels takes it whole."
        )
        found = Segmenter(model).predict(cloud.marked_upright()).as_instances()
    else:
        found = find_instances(model, cloud, scene.superpoint, watch)
    return with_classes_of(found, model.all_names, class_names, surface_names)
