"""The training loop: step, log, validate, save."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from time import monotonic

import torch

from ease.core.devices import Ranks
from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.core.runs import LAST_MODEL_FILE, MODEL_FILE
from ease.datasets.info import SceneInfo
from ease.datasets.store import Dataset
from ease.evaluation.scoring import score_scenes
from ease.model.file import save_model
from ease.model.sample import Sample
from ease.training.checkpoint import Checkpoint
from ease.training.loader import Batches
from ease.training.log import MetricsLog
from ease.training.losses import loss_terms
from ease.training.mixture import Mixture
from ease.training.optimiser import Optimiser

_LOG_STEPS = 20
_SAVE_SECONDS = 60
_REST = 6  # validation times from the start of one validation to the next
_MOST_SKIPPED_IN_A_ROW = 100


class Trainer:
    def __init__(self, start: Checkpoint, device: torch.device, ranks: Ranks) -> None:
        self.model, self.state, self.ranks = start.model, start.state, ranks
        self.network = self.model.network.to(device)
        self.settings = self.model.settings.train
        self.optimiser = Optimiser(self.network, self.settings)
        self.optimiser.restore(start.optimiser_state)
        self.skipped_in_a_row = 0

    def run(self, mixture: Mixture, fold: int | None, folder: Path, progress: Progress) -> None:
        state, ranks, dataset = self.state, self.ranks, mixture.first
        batches = Batches(mixture, fold, self.model.header).stream(
            state.batches + ranks.rank, ranks.size, self.model.device
        )
        held_out = dataset.scenes("val", fold) if self.settings.validations else []
        log = MetricsLog(folder, state.steps) if ranks.rank == 0 else None
        started, saved_at, validated_at = monotonic() - state.seconds, state.seconds, state.seconds
        recent: list[dict[str, float]] = []
        status = ""
        with closing(log) if log else nullcontext(), progress.task("Training", 1) as task:
            task.advance(state.fraction())
            while (before := state.fraction()) < 1:
                recent.append(self.step(batches))
                # Every rank follows the first one's clock, so that all take the same branches.
                state.seconds = ranks.gather(monotonic() - started)[0]
                finished = state.fraction() == 1
                due = int(state.fraction() * self.settings.validations)
                # Under a time limit, slow validations must not crowd out the training.
                rested = state.seconds - validated_at >= _REST * state.validation_seconds
                wanted = due > state.validations and (rested or not state.max_minutes)
                validates = bool(held_out) and (wanted or finished)
                if state.steps % _LOG_STEPS == 0 or finished or validates:
                    values, recent = _means(recent), []
                    status = f"step {state.steps}, loss {values.get('loss', float('nan')):.2f}"
                    if validates:
                        state.validations, validated_at = due, state.seconds
                        values |= self.validate(dataset, held_out, folder, progress)
                    if log:
                        log.record(state.steps, values | {"seconds": state.seconds})
                if finished or validates or state.seconds - saved_at > _SAVE_SECONDS:
                    saved_at = state.seconds
                    self.save(folder)
                task.advance(state.fraction() - before, status)

    def step(self, batches: Iterator[list[Sample]]) -> dict[str, float]:
        """One update. Returns its losses, or nothing if they were not finite and it was skipped."""
        state, settings = self.state, self.settings
        torch.manual_seed(settings.seed << 32 | state.batches + self.ranks.rank)
        self.network.train().zero_grad()
        # A few unlike scenes normalise very differently from the average that prediction uses.
        if settings.fixed_norms_from <= state.fraction() < 1:
            for module in self.network.modules():
                if isinstance(module, torch.nn.BatchNorm1d):
                    module.eval()
        statistics = [buffer for buffer in self.network.buffers() if buffer.is_floating_point()]
        statistics_before = torch.cat([buffer.flatten() for buffer in statistics])
        totals: dict[str, torch.Tensor] = {}
        for _ in range(settings.accumulate):
            batch = next(batches)
            outputs = self.network(batch, settings.mixed_precision)
            terms = loss_terms(outputs, batch, self.model.settings)
            terms["loss"] = torch.stack(list(terms.values())).sum()
            (terms["loss"] / settings.accumulate).backward()
            for name, value in terms.items():
                totals[name] = totals.get(name, 0) + value.detach() / settings.accumulate

        parameters = list(self.network.parameters())
        for parameter in parameters:  # a batch without instances leaves some heads unused
            parameter.grad = (
                torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            )
        self.ranks.average(parameter.grad for parameter in parameters if parameter.grad is not None)
        norm = torch.nn.utils.clip_grad_norm_(parameters, settings.clip or torch.inf, foreach=True)
        fraction = state.fraction()
        state.steps += 1
        state.batches += settings.accumulate * self.ranks.size
        # Read before the update is queued, so that the host need not wait for that as well.
        values = torch.stack([*totals.values(), norm]).tolist()
        if not math.isfinite(values[-1]):  # the same on every rank, since the gradients are
            old_values = statistics_before.split([buffer.numel() for buffer in statistics])
            for buffer, old in zip(statistics, old_values, strict=True):
                buffer.copy_(old.view_as(buffer))
            self._count_skipped()
            return {}
        self.skipped_in_a_row = 0
        rate = self.optimiser.step(fraction, state.steps - 1)
        return dict(zip([*totals, "gradient_norm"], values, strict=True)) | {"learning_rate": rate}

    def validate(
        self, dataset: Dataset, scenes: Sequence[SceneInfo], folder: Path, progress: Progress
    ) -> dict[str, float]:
        """Score the held-out scenes, and keep the model if it is the best so far."""
        state, started = self.state, monotonic()
        self._share_statistics()
        self.network.eval()
        summary = score_scenes(self.model, dataset, scenes, self.ranks, progress)
        if state.fraction() < 1:  # the time limit must leave room for the last validation
            state.validation_seconds = self.ranks.gather(monotonic() - started)[0]
        mean = summary.mean
        figures = {"AP": mean.ap, "AP50": mean.ap50, "AP25": mean.ap25, "mIoU": summary.mean_iou}
        known = {name: value for name, value in figures.items() if value is not None}
        if not known:
            return {}
        # AP alone stays at zero for too long to rank the early models.
        score = known.get("AP", 0) + known.get("AP25", 0) / 1000 + known.get("mIoU", 0)
        improved = state.best is None or score >= state.best
        if improved:
            state.best = score
            if self.ranks.rank == 0:
                save_model(self.model, folder / MODEL_FILE)
        shown = ", ".join(f"{name} {value:.1f}" for name, value in known.items())
        progress.note(f"Step {state.steps}: {shown}" + (" (best so far)" if improved else ""))
        return {f"val/{name.lower()}": value for name, value in known.items()}

    def save(self, folder: Path) -> None:
        """The checkpoint goes last, so that it never vouches for a model that is not there."""
        self._share_statistics()
        if self.ranks.rank == 0:
            save_model(self.model, folder / LAST_MODEL_FILE)
            if self.state.best is None:
                save_model(self.model, folder / MODEL_FILE)
            Checkpoint(self.model, self.optimiser.state(), self.state).save(folder)

    def _share_statistics(self) -> None:
        self.ranks.average(
            buffer for name, buffer in self.network.named_buffers() if ".running_" in name
        )

    def _count_skipped(self) -> None:
        self.state.skipped += 1
        self.skipped_in_a_row += 1
        if self.skipped_in_a_row == _MOST_SKIPPED_IN_A_ROW:
            raise EaseError(
                f"The loss was not finite for {_MOST_SKIPPED_IN_A_ROW} steps in a row; "
                "start again with a lower train.learning_rate."
            )


def _means(records: list[dict[str, float]]) -> dict[str, float]:
    counts = Counter(name for record in records for name in record)
    return {name: sum(record.get(name, 0) for record in records) / counts[name] for name in counts}
