"""Everything that a run needs to continue, in one file that is replaced whole."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
from torch import Tensor

from ease.model_file import Model, read_tensors, write_tensors
from ease.settings import Settings

CHECKPOINT_FILE = "checkpoint.safetensors"


class RunState(msgspec.Struct):
    max_steps: int | None
    max_minutes: float | None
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


class _Header(msgspec.Struct):
    class_names: tuple[str, ...]
    settings: Settings
    state: RunState


@dataclass(frozen=True)
class Checkpoint:
    model: Model
    optimiser_state: dict[str, Tensor]
    state: RunState

    def save(self, run: Path) -> None:
        model = self.model
        parts = {"network": model.network.state_dict(), "optimiser": self.optimiser_state}
        tensors = {f"{part}:{name}": value for part in parts for name, value in parts[part].items()}
        header = _Header(model.class_names, model.settings, self.state)
        write_tensors(run / CHECKPOINT_FILE, "checkpoint", header, tensors | {"text": model.text})

    @classmethod
    def load(cls, run: Path) -> Self:
        header, tensors = read_tensors(run / CHECKPOINT_FILE, "checkpoint", _Header)
        model = Model.create(header.settings, header.class_names, tensors.pop("text"))
        parts: dict[str, dict[str, Tensor]] = {"network": {}, "optimiser": {}}
        for key, value in tensors.items():
            part, name = key.split(":")
            parts[part][name] = value
        model.network.load_state_dict(parts["network"])
        return cls(model, parts["optimiser"], header.state)
