"""Everything that a run needs to continue, in one file that is replaced whole."""

from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Self

import msgspec
from torch import Tensor

from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.core.runs import LAST_MODEL_FILE, MODEL_FILE
from ease.model.file import (
    Model,
    ModelHeader,
    read_tensors,
    restore_model,
    save_model,
    write_tensors,
)

CHECKPOINT_FILE = "checkpoint.safetensors"
PREVIOUS_FILE = "checkpoint-previous.safetensors"
_OPTIMISER = "optimiser:"

_LEAST_SECONDS = 60  # between saves, which also keep within the next two
_SHARE_OF_TIME, _BYTES_PER_SECOND = 0.01, 1e6


class RunState(msgspec.Struct):
    max_steps: int | None
    max_minutes: float | None
    dataset: str = ""
    fold: int | None = None
    steps: int = 0
    batches: int = 0  # drawn by all ranks together
    seconds: float = 0.0
    skipped: int = 0  # steps whose loss or gradient was not finite
    validations: int = 0
    validation_seconds: float = 0.0
    best: float | None = None  # validation score of the model file
    best_step: int | None = None

    def fraction(self) -> float:
        """How much of the run is done: by steps or by time, whichever ends first."""
        by_steps = self.steps / self.max_steps if self.max_steps else 0.0
        if not self.max_minutes:
            return min(by_steps, 1.0)
        spent = self.seconds + self.validation_seconds if self.steps else 0.0
        return min(max(by_steps, spent / (60 * self.max_minutes)), 1.0)


class _Header(ModelHeader, frozen=True, kw_only=True):
    state: RunState


@dataclass(frozen=True)
class Checkpoint:
    model: Model
    optimiser_state: dict[str, Tensor]
    state: RunState

    def save(self, run: Path) -> None:
        model = self.model
        tensors = {_OPTIMISER + name: value for name, value in self.optimiser_state.items()}
        tensors |= model.network.state_dict()
        header = _Header(**msgspec.structs.asdict(model.header), state=self.state)
        write_tensors(run / CHECKPOINT_FILE, "checkpoint", header, tensors | {"text": model.text})

    @staticmethod
    def exists(run: Path) -> bool:
        return (run / CHECKPOINT_FILE).exists() or (run / PREVIOUS_FILE).exists()

    @classmethod
    def load(cls, run: Path, progress: Progress = SILENT) -> Self:
        """The latest checkpoint or, if that is lost, the one before."""
        latest, previous = run / CHECKPOINT_FILE, run / PREVIOUS_FILE
        try:
            return cls._read(latest if latest.exists() else previous)
        except EaseError:
            if not (latest.exists() and previous.exists()):
                raise
        earlier = cls._read(previous)
        progress.note(f"{latest} cannot be read, so the run goes back to {previous.name}.")
        return earlier

    @classmethod
    def _read(cls, path: Path) -> Self:
        header, tensors = read_tensors(path, "checkpoint", _Header)
        # Matrix products round by their alignment, which in the mapped file varies with the header.
        tensors = {name: value.clone() for name, value in tensors.items()}
        optimiser_state = {
            name.removeprefix(_OPTIMISER): tensors.pop(name)
            for name in list(tensors)
            if name.startswith(_OPTIMISER)
        }
        model = restore_model(path, header, tensors)
        return cls(model, optimiser_state, header.state)


class Saver:
    """Saves a run's models and checkpoint, as often as their cost allows."""

    def __init__(self, run: Path, steps: int) -> None:
        self.run = run
        self.steps = steps  # of the checkpoint on disk
        self.saved_at, self.interval = monotonic(), save_interval(0, 0)

    def is_due(self, steps: int) -> bool:
        return steps != self.steps and monotonic() - self.saved_at >= self.interval

    def save(self, checkpoint: Checkpoint, as_best: bool) -> None:
        """The checkpoint goes last, so that it never vouches for a model that is not there."""
        started, latest = monotonic(), self.run / CHECKPOINT_FILE
        models = [self.run / LAST_MODEL_FILE, *[self.run / MODEL_FILE] * as_best]
        for path in models:
            save_model(checkpoint.model, path)
        if checkpoint.state.steps != self.steps and latest.exists():
            latest.replace(self.run / PREVIOUS_FILE)
        checkpoint.save(self.run)
        self.steps, self.saved_at = checkpoint.state.steps, monotonic()
        size = sum(path.stat().st_size for path in (latest, *models))
        self.interval = save_interval(self.saved_at - started, size)


def save_interval(seconds: float, size: int) -> float:
    """Seconds until the next save, after one that took this long and wrote so many bytes."""
    return max(_LEAST_SECONDS, seconds / _SHARE_OF_TIME, size / _BYTES_PER_SECOND)
