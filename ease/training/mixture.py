"""The datasets that a run draws from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from ease.core.errors import EaseError
from ease.datasets.info import SceneInfo
from ease.datasets.store import Dataset
from ease.model.file import Model, TrainingSet
from ease.settings import Training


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
        if len(set(names)) < len(names):
            raise EaseError("A dataset is named twice; name each once, with its whole share.")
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

    @property
    def edges(self) -> dict[str, int]:
        """The first dataset's edge rule, as a run's settings."""
        return msgspec.structs.asdict(self.first.info.edges)

    def fold_of(self, dataset: Dataset, fold: int | None) -> int | None:
        """The fold is meant for the datasets that have folds. If none has, each will refuse it."""
        for_others = not dataset.info.folds and any(each.info.folds for each in self.datasets)
        return None if for_others else fold

    def held_out(self, fold: int | None, settings: Training) -> list[SceneInfo]:
        scenes = self.first.scenes("val", self.fold_of(self.first, fold))
        return scenes if settings.validations else []

    def training_sets(self, fold: int | None, settings: Training) -> tuple[TrainingSet, ...]:
        return tuple(
            TrainingSet(each.info.name, self.fold_of(each, fold), settings.with_val)
            for each in self.datasets
        )

    def named(self, object_class: str | None) -> Self:
        """With unnamed objects taken as this class."""
        renamed = (replace(each, info=each.info.named(object_class)) for each in self.datasets)
        return replace(self, datasets=tuple(renamed))

    def has_classes_of(self, model: Model) -> bool:
        if model.object_class:  # it also kept the classes of the model that it started from
            return set(self.named(model.object_class).class_names) <= set(model.class_names)
        return self.class_names == model.class_names

    def seen_by(self, model: Model) -> Self:
        """With the model's name for unnamed objects, and the splits that its settings ask for."""
        named = self.named(model.object_class)
        if not model.settings.train.with_val:
            return named
        return replace(named, datasets=tuple(map(_with_val, named.datasets)))


def _with_val(dataset: Dataset) -> Dataset:
    info = dataset.info
    if info.folds:
        raise EaseError(f"{info.name} is scored on a fold; leave out train.with_val.")
    scenes = tuple(
        msgspec.structs.replace(scene, split="train") if scene.split == "val" else scene
        for scene in info.scenes
    )
    return replace(dataset, info=msgspec.structs.replace(info, scenes=scenes))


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
