"""The datasets that a run draws from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ease.core.errors import EaseError
from ease.datasets.store import Dataset


@dataclass(frozen=True)
class Mixture:
    """The first dataset gives the run its name, its recipe and its validation scenes."""

    datasets: tuple[Dataset, ...]
    shares: tuple[float, ...] = (1.0,)  # of the scenes drawn

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        return cls((dataset,))

    @classmethod
    def open(cls, data: Path, entries: Sequence[str]) -> Self:
        """From entries such as `plots` or `lidar=0.3`. Those with no share split the rest."""
        names, given = zip(*map(_name_and_share, entries), strict=True)
        rest, open_ended = 1 - sum(filter(None, given)), given.count(None)
        if (rest <= 0) if open_ended else not np.isclose(rest, 0, atol=0.011):
            raise EaseError("The datasets' shares must add up to 1, as in `a=0.7` and `b=0.3`.")
        shares = np.array([share or rest / open_ended for share in given])
        datasets = tuple(Dataset.open(data, name) for name in names)
        return cls(datasets, tuple((shares / shares.sum()).tolist()))

    @property
    def first(self) -> Dataset:
        return self.datasets[0]

    @property
    def description(self) -> str:
        if len(self.datasets) == 1:
            return self.first.info.name
        pairs = zip(self.datasets, self.shares, strict=True)
        return " ".join(f"{dataset.info.name}={share:.4g}" for dataset, share in pairs)

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.datasets for name in each.info.classes))

    @property
    def surface_names(self) -> tuple[str, ...]:
        names = dict.fromkeys(name for each in self.datasets for name in each.info.surfaces)
        return tuple(name for name in names if name not in self.class_names)


def _name_and_share(entry: str) -> tuple[str, float | None]:
    name, _, text = entry.rpartition("=")
    if not name:
        return entry, None
    try:
        if 0 < (share := float(text)) <= 1:
            return name, share
    except ValueError:
        pass
    raise EaseError(f"{text!r} is not a share; write a number up to 1, as in {name}=0.3.")
