"""A dataset's labels in terms of a model's classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ease.datasets.info import DatasetInfo


@dataclass(frozen=True)
class LabelSets:
    """Which of a model's per-voxel outputs each label of a scene allows."""

    allowed: np.ndarray  # bool [labels, then UNSCORED and BACKGROUND; classes + surfaces + 1]
    classes: int

    @property
    def may_be_object(self) -> np.ndarray:
        return self.allowed[:, : self.classes].sum(axis=1) > 0


def label_sets(
    info: DatasetInfo, class_names: Sequence[str], surface_names: Sequence[str]
) -> LabelSets:
    """Which of a model's classes each of a dataset's labels allows.

    Background may be anything that the dataset does not name, so a dataset that lacks a class
    never teaches the model to forget it.
    """
    outputs = np.array([*class_names, *surface_names, ""])  # the last is "none"
    background = ~np.isin(outputs, info.classes + info.surfaces)
    named = [
        outputs == name if name in outputs else background
        for name in info.classes + info.background_kinds
    ]
    vague = [np.isin(outputs, each.names) == each.among for each in info.vague_labels]
    unscored = np.ones(len(outputs), bool)
    return LabelSets(np.array([*named, *vague, unscored, background]), len(class_names))
