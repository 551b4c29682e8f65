"""One model's scores on the validation scenes, and the curves that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ease.datasets.info import SceneInfo
from ease.datasets.store import Dataset
from ease.evaluation.report.diagnostics import Diagnostics
from ease.evaluation.scoring import ScoredScene, score_scene
from ease.metrics.average_precision import Curve, curves
from ease.metrics.overlaps import Overlaps
from ease.metrics.summary import Summary, summarise
from ease.model.file import load_model


@dataclass(frozen=True)
class ModelResults:
    name: str
    paths: dict[int | None, str]  # the model of each fold
    dataset: Dataset
    device: str
    assignments: Sequence[str]  # changes to its stored settings
    summary: Summary
    diagnostics: Diagnostics

    @property
    def overlaps(self) -> list[Overlaps]:
        return list(self.diagnostics.overlaps.values())

    @cached_property
    def scene_scores(self) -> dict[str, Summary]:
        info = self.dataset.info
        return {
            name: summarise([overlaps], info.classes, info.scoring, info.surfaces)
            for name, overlaps in self.diagnostics.overlaps.items()
        }

    @cached_property
    def class_curves(self) -> list[Curve | None]:
        info = self.dataset.info
        return curves(self.overlaps, len(info.classes), 0.5, info.scoring.min_points)

    @cached_property
    def any_class_curves(self) -> dict[float, Curve | None]:
        """By IoU threshold."""
        pooled = [overlaps.as_one_class() for overlaps in self.overlaps]
        least = self.dataset.info.scoring.min_points
        return {iou: curves(pooled, 1, iou, least)[0] for iou in (0.25, 0.5, 0.75)}

    def revisit(self, entry: SceneInfo) -> ScoredScene:
        """Run one scene again, since which ones to draw is known only after the last."""
        model = load_model(self.paths[entry.fold], self.device, self.assignments)
        return score_scene(model, self.dataset, entry)
