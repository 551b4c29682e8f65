"""What a run is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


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
    backbone_only: bool = False
