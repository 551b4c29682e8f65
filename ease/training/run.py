"""Training runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ease.core.devices import choose_device, process_group
from ease.core.errors import EaseError
from ease.core.files import remove_partial_files, write_bytes
from ease.core.progress import SILENT, Progress
from ease.core.runs import LAST_MODEL_FILE, METRICS_FILE, MODEL_FILE, SETTINGS_FILE, default_run
from ease.recipes import assignment_values, change_settings, recipe_values
from ease.settings import Training
from ease.training.checkpoint import CHECKPOINT_FILE, Checkpoint, RunState
from ease.training.loop import Trainer
from ease.training.mixture import Mixture
from ease.training.start import starting_model


@dataclass(frozen=True)
class Request:
    """The options of `ease train`."""

    fold: int | None = None
    recipe: str | None = None
    assignments: Sequence[str] = ()
    init: str | None = None
    out: Path | None = None
    max_steps: int | None = None
    max_minutes: float | None = None
    resume: bool = False
    device: str = "auto"


def train(mixture: Mixture, request: Request, progress: Progress = SILENT) -> tuple[Path, RunState]:
    """Train to the end of the schedule. Returns the best model's file and the run's counters."""
    dataset = mixture.first
    scenes = dataset.scenes("train", request.fold)
    for each in mixture.datasets:
        if not each.scenes("train", request.fold if each.info.folds else None):
            raise EaseError(
                f"{each.info.name} has no training scenes; add some and prepare it again."
            )
    if request.max_minutes is not None and not 0 < request.max_minutes < math.inf:
        raise EaseError("--max-minutes must be a number above zero.")
    folder = request.out or default_run(dataset.info.name, request.fold)
    device = choose_device(request.device)
    with process_group(device) as ranks:
        progress = progress if ranks.rank == 0 else SILENT
        if request.resume and (folder / CHECKPOINT_FILE).exists():
            start = _resumed(folder, mixture, request)
            progress.note(f"Resuming {folder} after step {start.state.steps}.")
        else:
            _refuse_to_overwrite(folder)
            model = starting_model(
                mixture, request.fold, request.recipe, request.assignments, request.init, progress
            )
            state = RunState(
                request.max_steps, request.max_minutes, mixture.description, request.fold
            )
            if not request.max_steps and not request.max_minutes:
                state.max_steps = _planned_steps(model.settings.train, len(scenes), ranks.size)
            start = Checkpoint(model, {}, state)
        ranks.barrier()
        if ranks.rank == 0:
            remove_partial_files(folder)
            start.save(folder)
            settings = msgspec.json.format(msgspec.json.encode(start.model.settings))
            write_bytes(folder / SETTINGS_FILE, settings)
        Trainer(start, device, ranks).run(mixture, request.fold, folder, progress)
    return folder / MODEL_FILE, start.state


def _refuse_to_overwrite(folder: Path) -> None:
    """Only a run that stopped before its first save may be replaced."""
    if (folder / CHECKPOINT_FILE).exists():
        if Checkpoint.load(folder).state.steps:
            raise EaseError(
                f"{folder} already holds a run; add --resume to continue it, or change --out."
            )
        return
    for name in (MODEL_FILE, LAST_MODEL_FILE, SETTINGS_FILE, METRICS_FILE):
        if (folder / name).exists():
            raise EaseError(f"A run would replace {folder / name}; name another folder with --out.")


def _planned_steps(settings: Training, scenes: int, ranks: int) -> int:
    if not settings.epochs:
        return settings.steps
    draws = settings.epochs * scenes * settings.crops_per_scene
    return math.ceil(draws / (settings.batch * settings.accumulate * ranks))


def _resumed(folder: Path, mixture: Mixture, request: Request) -> Checkpoint:
    """The saved run. A new limit on steps or minutes replaces the old ones."""
    saved = Checkpoint.load(folder)
    settings, state = saved.model.settings, saved.state
    trained_on = state.dataset, state.fold, saved.model.class_names
    if trained_on != (mixture.description, request.fold, mixture.class_names):
        raise EaseError(
            f"{folder} had another dataset, fold or classes; use --init with a new --out."
        )
    recipe = recipe_values(request.recipe) if request.recipe and not request.init else {}
    if change_settings(settings, recipe, assignment_values(request.assignments)) != settings:
        raise EaseError(f"{folder} was started with other settings; use --init with a new --out.")
    limits = request.max_steps, request.max_minutes
    if any(limits) and limits != (state.max_steps, state.max_minutes):
        state = msgspec.structs.replace(state, max_steps=limits[0], max_minutes=limits[1])
        state.validations = int(state.fraction() * settings.train.validations)
    return replace(saved, state=state)
