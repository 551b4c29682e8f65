"""What is known about a prepared dataset without loading its scenes."""

from typing import Literal, Self

import msgspec
import numpy as np

from ease.core.errors import EaseError
from ease.geometry.edges import PAPER_RULE, EdgeRule
from ease.metrics.scoring import Scoring

FORMAT_VERSION = 2
CLUTTER = "clutter"  # a kind of background that is no surface
UNNAMED = "object"  # the one class of a dataset that names none

Split = Literal["train", "val", "test"]
Triple = tuple[float, float, float]


class SceneInfo(msgspec.Struct, frozen=True):
    name: str
    split: Split
    fold: int | None  # where set, the scene is validation data for this fold
    points: int
    class_instances: tuple[int, ...]  # how many objects of each class
    low: Triple
    high: Triple
    colour_moments: tuple[Triple, Triple] | None  # means of rgb / 255 and of its square
    sorted_by_x: bool

    @property
    def instances(self) -> int:
        return sum(self.class_instances)

    @property
    def has_colour(self) -> bool:
        return self.colour_moments is not None


class VagueLabel(msgspec.Struct, frozen=True):
    """A label that only narrows down a point's class."""

    names: tuple[str, ...]
    among: bool  # whether the class is one of `names`, or is any other


class DatasetInfo(msgspec.Struct, frozen=True, kw_only=True):
    version: int = FORMAT_VERSION
    name: str
    classes: tuple[str, ...]
    background_kinds: tuple[str, ...] = ()
    vague_labels: tuple[VagueLabel, ...] = ()
    voxel_size: float
    upright: bool = True  # False where Z is not known to point up
    recipe: str
    scoring: Scoring = Scoring()
    edges: EdgeRule = PAPER_RULE
    scenes: tuple[SceneInfo, ...] = ()

    @property
    def has_colour(self) -> bool:
        return any(scene.has_colour for scene in self.scenes)

    @property
    def surfaces(self) -> tuple[str, ...]:
        """The kinds of background that a model learns to name."""
        return tuple(kind for kind in self.background_kinds if kind != CLUTTER)

    @property
    def folds(self) -> tuple[int, ...]:
        return tuple(sorted({scene.fold for scene in self.scenes if scene.fold is not None}))

    @property
    def is_unnamed(self) -> bool:
        return self.classes == (UNNAMED,)

    def named(self, object_class: str | None) -> Self:
        """With its objects taken as this class, if it names none."""
        if not (object_class and self.is_unnamed):
            return self
        return msgspec.structs.replace(self, classes=(object_class,))

    def split(self, split: Split, fold: int | None = None) -> list[SceneInfo]:
        """The scenes of a split, with `fold` held out for validation."""
        if fold is not None and not self.folds:
            raise EaseError(f"{self.name} has no folds; leave out --fold.")
        if self.folds and fold not in self.folds:
            choices = ", ".join(map(str, self.folds))
            raise EaseError(f"{self.name} needs --fold, the area to hold out: one of {choices}.")
        return [
            scene
            for scene in self.scenes
            if split == ("val" if fold is not None and scene.fold == fold else scene.split)
        ]

    def colour_statistics(self, fold: int | None = None) -> tuple[Triple, Triple]:
        """The mean and deviation of rgb / 255 in training, with every scene weighted equally."""
        moments = [s.colour_moments for s in self.split("train", fold) if s.colour_moments]
        if not moments:
            return (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
        mean, square = np.mean(moments, axis=0)
        deviation = np.sqrt(np.maximum(square - mean**2, 1 / 255**2))
        return tuple(mean.tolist()), tuple(deviation.tolist())
