"""What a batch is asked to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """The options of `ease predict`."""

    model: str | None = None  # by default `indoor` or `aerial`, chosen for each survey
    table: bool = False
    up: str = "auto"
    units: str | None = None
    device: str = "auto"
    overwrite: bool = False
    classify: bool = False
    separate: bool = False
    classes: tuple[str, ...] = ()  # the only ones to write
    assignments: tuple[str, ...] = ()  # such as `inference.min_score=0.1`
