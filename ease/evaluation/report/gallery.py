"""The few scenes that the page shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from ease.core.types import UNSCORED
from ease.datasets.info import SceneInfo
from ease.evaluation.report.charts import ProbabilityMap, probability_map
from ease.evaluation.report.inspection import inspect
from ease.evaluation.report.model_results import ModelResults
from ease.evaluation.report.views import Panels, Viewpoint

_SCENES_AT_EACH_END = 3


def ranked(scenes: Sequence[SceneInfo], results: ModelResults) -> list[SceneInfo]:
    """Best first. Scenes with nothing to find have no AP, and are left out."""
    keys = {
        name: (summary.mean.ap, summary.any_class.ap or 0, summary.any_class.ap25 or 0)
        for name, summary in results.scene_scores.items()
        if summary.mean.ap is not None
    }
    scored = [scene for scene in scenes if scene.name in keys]
    return sorted(scored, key=lambda scene: keys[scene.name], reverse=True)


def best_and_worst(ranking: list[SceneInfo]) -> tuple[list[SceneInfo], list[SceneInfo]]:
    middle = (len(ranking) + 1) // 2
    return ranking[:middle][:_SCENES_AT_EACH_END], ranking[middle:][::-1][:_SCENES_AT_EACH_END]


@dataclass(frozen=True)
class ScenePictures:
    entry: SceneInfo
    input: Image.Image
    panels: list[Panels]  # the truth, then each model
    has_unscored: bool

    @property
    def classes(self) -> list[int]:
        return sorted({index for panels in self.panels for index in panels.classes})

    @property
    def surfaces(self) -> list[int]:
        return sorted({index for panels in self.panels for index in panels.surfaces})


def draw_scene(entry: SceneInfo, compared: Sequence[ModelResults]) -> ScenePictures:
    dataset = compared[0].dataset
    view = Viewpoint(dataset.load(entry), dataset.info)
    predictions = [view.prediction(results.revisit(entry)) for results in compared]
    has_unscored = bool((view.scene.instance == UNSCORED).any())
    return ScenePictures(entry, view.input(), [view.truth(), *predictions], has_unscored)


@dataclass
class CloseUp:
    """The queries and edges of one scene. Lists have an entry for each model."""

    entry: SceneInfo
    maps: list[ProbabilityMap] = field(default_factory=list)
    edges: list[Image.Image | None] = field(default_factory=list)
    pseudo_edges: Image.Image | None = None


def close_up(scenes: Sequence[SceneInfo], compared: Sequence[ModelResults]) -> CloseUp:
    """Of the scene with the most classes."""
    info = compared[0].dataset.info
    made = CloseUp(max(scenes, key=lambda s: (np.count_nonzero(s.class_instances), s.instances)))
    for results in compared:
        scored = results.revisit(made.entry)
        seen = inspect(scored)
        view = Viewpoint(seen.scene, info)
        made.maps.append(probability_map(seen, scored.model.class_names, info.classes))
        made.edges.append(None if seen.edge is None else view.edges(seen.edge))
        if made.pseudo_edges is None and seen.scene.edge is not None:
            made.pseudo_edges = view.edges(seen.scene.edge)
    return made
