"""Everything that a run needs to continue, in one file that is replaced whole."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
from torch import Tensor

from ease.model.file import Model, ModelHeader, read_tensors, restore_model, write_tensors

CHECKPOINT_FILE = "checkpoint.safetensors"
_OPTIMISER = "optimiser:"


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

    @classmethod
    def load(cls, run: Path) -> Self:
        header, tensors = read_tensors(run / CHECKPOINT_FILE, "checkpoint", _Header)
        optimiser_state = {
            name.removeprefix(_OPTIMISER): tensors.pop(name)
            for name in list(tensors)
            if name.startswith(_OPTIMISER)
        }
        model = restore_model(run / CHECKPOINT_FILE, header, tensors)
        return cls(model, optimiser_state, header.state)
