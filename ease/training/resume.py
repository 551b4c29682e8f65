"""Continuing a saved run: what may change, and what may not."""

import math
from dataclasses import replace
from pathlib import Path

import msgspec

from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.recipes import assignment_values, change_settings, recipe_values
from ease.settings import Settings
from ease.training.checkpoint import Checkpoint
from ease.training.mixture import Mixture
from ease.training.request import Request

# What fits a run to another machine.
_BUDGETS = {
    "train": ("batch", "accumulate", "max_voxels", "wait_minutes"),
    "augment": ("max_voxels", "max_points", "crop_side"),
    "loss": ("mask_samples",),
    "inference": ("tile_voxels",),
}


def resumed(folder: Path, mixture: Mixture, request: Request, progress: Progress) -> Checkpoint:
    """The saved run. A new limit on steps or minutes replaces the old ones."""
    saved = Checkpoint.load(folder, progress)
    model, state = saved.model, saved.state
    same_data = (state.dataset, state.fold) == (mixture.description, request.fold)
    if not same_data or not mixture.has_classes_of(model):
        raise EaseError(
            f"{folder} had another dataset, fold or classes; use --init with a new --out."
        )
    old = model.settings
    if old.edges is None:  # runs did not always record these
        old = change_settings(old, {"edges": mixture.edges})
        model = replace(model, trained_on=mixture.training_sets(request.fold, old.train))
    recipe = recipe_values(request.recipe) if request.recipe and not request.init else {}
    new = change_settings(old, recipe, assignment_values(request.assignments))
    if change_settings(new, _budgets(old)) != old:
        raise EaseError(
            f"{folder} was started with other settings, and only its batch and budgets may "
            "change; use --init with a new --out."
        )

    progress.note(f"Resuming {folder} after step {state.steps}.")
    if new.edges and msgspec.to_builtins(new.edges) != mixture.edges:
        progress.note(
            f"The run keeps its own edge rule, k = {new.edges.k} and tau = {new.edges.tau}."
        )
    before, now = (each.train.batch * each.train.accumulate for each in (old, new))
    if now != before:
        progress.note(
            f"A step's scenes change from {before} to {now}, but the run keeps its length; "
            "train.accumulate can make up for a smaller train.batch."
        )
    # The next batch starts at the first scene that has not been drawn.
    state.batches = math.ceil(state.batches * old.train.batch / new.train.batch)
    limits = request.max_steps, request.max_minutes
    if any(limits) and limits != (state.max_steps, state.max_minutes):
        state.max_steps, state.max_minutes = limits
        state.validations = min(state.validations, int(state.fraction() * new.train.validations))
    return replace(saved, model=replace(model, settings=new))


def _budgets(settings: Settings) -> dict[str, dict[str, float]]:
    return {
        section: {key: getattr(getattr(settings, section), key) for key in keys}
        for section, keys in _BUDGETS.items()
    }
