"""The training loop: step, log, validate, save."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, nullcontext, suppress
from itertools import islice
from pathlib import Path
from threading import Event
from time import monotonic

from ease.core.devices import is_out_of_memory
from ease.core.errors import EaseError
from ease.core.runs import MODEL_FILE
from ease.evaluation.scoring import ScoredScene, score_scenes
from ease.model.file import save_model
from ease.model.sample import Sample
from ease.training.checkpoint import Checkpoint, Saver
from ease.training.loader import Batches
from ease.training.log import MetricsLog
from ease.training.mixture import Mixture
from ease.training.trainer import Trainer

_LOG_STEPS = 20
_REST = 6  # validation times from the start of one validation to the next


class Stopped(Exception):
    """The run was asked to stop, and its finished steps are saved."""


class Loop:
    def __init__(
        self, trainer: Trainer, mixture: Mixture, fold: int | None, folder: Path, stop: Event
    ) -> None:
        self.trainer, self.folder, self.stop = trainer, folder, stop
        self.model, self.state, self.ranks = trainer.model, trainer.state, trainer.ranks
        self.settings, self.progress = trainer.settings, trainer.progress
        self.dataset, self.batches = mixture.first, Batches(mixture, fold, self.model.header)
        self.held_out = mixture.held_out(fold, self.settings)
        # A fold is the test set, and choosing a model on it would flatter the published score.
        self.chooses_best = not self.dataset.info.folds
        self.saver = Saver(folder, self.state.steps)

    def run(self) -> None:
        """However it ends, the last finished step is saved if it can be."""
        state, ranks = self.state, self.ranks
        batches = self.batches.stream(state.batches + ranks.rank, ranks.size, self.model.device)
        log = MetricsLog(self.folder, state.steps) if ranks.rank == 0 else None
        try:
            with closing(log) if log else nullcontext():
                self._train(batches, log)
        except RuntimeError:
            if not self.stop.is_set():  # otherwise torch has noticed the loader's workers end
                raise
            raise Stopped from None
        finally:
            if self.trainer.is_whole:
                with suppress(RuntimeError):  # the device itself has failed
                    self._save_new_steps()

    def _train(self, batches: Iterator[list[Sample]], log: MetricsLog | None) -> None:
        state = self.state
        started, validated_at = monotonic() - state.seconds, state.seconds
        recent: list[dict[str, float]] = []
        status, shown, stopping = "", 0.0, False
        with self.progress.task("Training", 1) as task:
            while True:
                validates = not stopping and self._validation_is_due(validated_at)
                if validates or (recent and (state.steps % _LOG_STEPS == 0 or self._finished)):
                    values, recent = _means(recent), []
                    status = f"step {state.steps}, loss {values.get('loss', float('nan')):.2f}"
                    if validates:
                        validated_at = state.seconds
                        values |= self._validate()
                    if log:
                        log.record(state.steps, values | {"seconds": state.seconds})
                if validates or self.saver.is_due(state.steps):
                    self._save()
                task.advance(state.fraction() - shown, status)
                shown = state.fraction()
                if stopping:
                    raise Stopped
                if self._finished:
                    self._save_new_steps()  # here a failure is not passed over
                    return
                recent.append(self.trainer.step(self._draw(batches)))
                # All ranks follow one clock, so that they take the same branches.
                state.seconds, asked = self.ranks.most([monotonic() - started, self.stop.is_set()])
                stopping = bool(asked)

    def _draw(self, batches: Iterator[list[Sample]]) -> Iterator[list[Sample]]:
        """A step's batches, if every rank has its own.

        The signal to stop also ends the loader's workers. A rank that then left alone would leave
        the others waiting for its gradients, and on a GPU they could no longer save.
        """
        drawn = []
        try:
            drawn = list(islice(batches, self.settings.accumulate))
        except RuntimeError:
            if not self.stop.is_set():
                raise
        if any(self.ranks.most([not drawn])):
            raise Stopped
        return iter(drawn)

    @property
    def _finished(self) -> bool:
        return self.state.fraction() == 1

    @property
    def _validations_wanted(self) -> int:
        return int(self.state.fraction() * self.settings.validations)

    def _validation_is_due(self, validated_at: float) -> bool:
        state = self.state
        if not self.held_out or self._validations_wanted <= state.validations:
            return False
        # Under a time limit, slow validations must not crowd out the training.
        rested = state.seconds - validated_at >= _REST * state.validation_seconds
        return rested or self._finished or not state.max_minutes

    def _validate(self) -> dict[str, float]:
        """Score the held-out scenes, and keep the model if it is the best so far."""
        state, wanted = self.state, self._validations_wanted
        self._save_new_steps()  # a scheduler's patience may not outlast one scene
        started = monotonic()
        self.model.network.eval()
        try:
            summary = score_scenes(
                self.model, self.dataset, self.held_out, self.ranks, self.progress, self._heed_stop
            )
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            tile = self.model.settings.inference.tile_voxels // 2
            raise EaseError(
                "A validation scene does not fit in memory; "
                f"continue with --resume --set inference.tile_voxels={tile}."
            ) from None
        if not self._finished:  # the time limit must leave room for the last validation
            (state.validation_seconds,) = self.ranks.most([monotonic() - started])
        state.validations = self.settings.validations if self._finished else wanted

        mean = summary.mean
        figures = {"AP": mean.ap, "AP50": mean.ap50, "AP25": mean.ap25, "mIoU": summary.mean_iou}
        known = {name: value for name, value in figures.items() if value is not None}
        if not known:
            return {}
        # AP alone stays at zero for too long to rank the early models.
        score = known.get("AP", 0) + known.get("AP25", 0) / 1000 + known.get("mIoU", 0)
        improved = self.chooses_best and (state.best is None or score >= state.best)
        if improved:
            if self.ranks.rank == 0:
                save_model(self.model, self.folder / MODEL_FILE)
            state.best, state.best_step = score, state.steps
        shown = ", ".join(f"{name} {value:.1f}" for name, value in known.items())
        when = f"Step {state.steps}" if state.steps else "The starting model"
        remark = " (best so far)" if improved and state.steps else ""
        self.progress.note(f"{when}: {shown}{remark}")
        return {f"val/{name.lower()}": value for name, value in known.items()}

    def _heed_stop(self, _: ScoredScene) -> None:
        if self.stop.is_set():
            raise Stopped

    def _save_new_steps(self) -> None:
        if self.saver.steps != self.state.steps:
            self._save()

    def _save(self) -> None:
        if self.ranks.rank == 0:
            checkpoint = Checkpoint(self.model, self.trainer.optimiser.state(), self.state)
            self.saver.save(checkpoint, as_best=self.state.best is None or not self.chooses_best)


def _means(records: list[dict[str, float]]) -> dict[str, float]:
    counts = Counter(name for record in records for name in record)
    return {name: sum(record.get(name, 0) for record in records) / counts[name] for name in counts}
