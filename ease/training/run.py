"""Training runs."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from threading import Event

import msgspec

from ease.core.devices import choose_device, process_group
from ease.core.errors import EaseError
from ease.core.files import remove_partial_files, write_bytes
from ease.core.locks import sole_writer
from ease.core.progress import SILENT, Progress
from ease.core.runs import LAST_MODEL_FILE, METRICS_FILE, MODEL_FILE, SETTINGS_FILE, default_run
from ease.evaluation.scoring import has_seen
from ease.model.file import read_header
from ease.settings import Training
from ease.training.checkpoint import Checkpoint, RunState
from ease.training.loop import Loop
from ease.training.mixture import Mixture
from ease.training.request import Request
from ease.training.resume import resumed
from ease.training.start import starting_model
from ease.training.trainer import Trainer


def train(
    mixture: Mixture, request: Request, progress: Progress = SILENT, stop: Event | None = None
) -> tuple[Path, RunState]:
    """Train to the end of the schedule. Returns the chosen model's file and the run's counters.

    Once `stop` is set, the step under way is finished and saved, and `Stopped` is raised.
    """
    for each in mixture.datasets:
        if not each.scenes("train", mixture.fold_of(each, request.fold)):
            raise EaseError(
                f"{each.info.name} has no training scenes; add some and prepare it again."
            )
    if request.max_minutes is not None and not 0 < request.max_minutes < math.inf:
        raise EaseError("--max-minutes must be a number above zero.")
    if request.backbone_only and not request.init:
        raise EaseError("--backbone-only needs --init, the model to take the backbone from.")
    folder = request.out or default_run(mixture.first.info.name, request.fold)
    device = choose_device(request.device)
    with process_group(device) as ranks, _claimed(folder) if ranks.rank == 0 else nullcontext():
        progress = progress if ranks.rank == 0 else SILENT
        if request.resume and Checkpoint.exists(folder):
            start = resumed(folder, mixture, request, progress)
        else:
            _refuse_to_overwrite(folder)
            start = _new_run(mixture, request, ranks.size, progress)
        ranks = ranks.with_timeout(start.model.settings.train.wait_minutes)
        ranks.barrier()
        if ranks.rank == 0:
            remove_partial_files(folder)
            start.save(folder)
            settings = msgspec.json.format(msgspec.json.encode(start.model.settings))
            write_bytes(folder / SETTINGS_FILE, settings)
        trainer = Trainer(start, device, ranks, progress)
        Loop(trainer, mixture.seen_by(start.model), request.fold, folder, stop or Event()).run()
    return folder / MODEL_FILE, start.state


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Hold the folder against other runs. One that is refused leaves no empty folder."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with sole_writer(folder):
            yield
    finally:
        with suppress(OSError):
            for path in made:
                path.rmdir()


def _refuse_to_overwrite(folder: Path) -> None:
    """Only a run that stopped before its first step may be replaced."""
    if Checkpoint.exists(folder):
        if Checkpoint.load(folder).state.steps:
            raise EaseError(
                f"{folder} already holds a run; add --resume to continue it, or change --out."
            )
        return
    for name in (MODEL_FILE, LAST_MODEL_FILE, SETTINGS_FILE, METRICS_FILE):
        if (folder / name).exists():
            raise EaseError(f"A run would replace {folder / name}; name another folder with --out.")


def _new_run(mixture: Mixture, request: Request, ranks: int, progress: Progress) -> Checkpoint:
    fold, init = request.fold, request.init
    model = starting_model(
        mixture, fold, request.recipe, request.assignments, init, progress, request.backbone_only
    )
    mixture, settings = mixture.seen_by(model), model.settings.train
    first = mixture.first
    if mixture.held_out(fold, settings) and has_seen(model.header, first.info.name, fold):
        raise EaseError(
            f"{init} was trained on the scenes that this run holds out; start from another model."
        )
    state = RunState(request.max_steps, request.max_minutes, mixture.description, fold)
    if not request.max_steps and not request.max_minutes:
        scenes = first.scenes("train", mixture.fold_of(first, fold))
        state.max_steps = _planned_steps(settings, len(scenes), ranks)
    if init and not request.backbone_only and not read_header(init).backbone_only:
        state.validations = -1  # one is due before the first step: the starting model competes
    return Checkpoint(model, {}, state)


def _planned_steps(settings: Training, scenes: int, ranks: int) -> int:
    if not settings.epochs:
        return settings.steps
    draws = settings.epochs * scenes * settings.crops_per_scene
    return math.ceil(draws / (settings.batch * settings.accumulate * ranks))
