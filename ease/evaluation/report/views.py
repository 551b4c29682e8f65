"""A scene's truth and predictions, drawn from one viewpoint."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from ease.core.types import BACKGROUND, UNSCORED, Scene
from ease.datasets.info import DatasetInfo
from ease.evaluation.scoring import ScoredScene
from ease.export.palette import (
    NOTHING,
    class_colours,
    edge_colours,
    instance_colours,
    surface_colours,
)
from ease.export.render import View, render, without_ceiling
from ease.geometry.levelling import levelling_turn
from ease.metrics.overlaps import Overlaps

OTHER_CLASS = (60, 64, 72)  # one that the model has and the dataset has not
NOT_SCORED = (244, 234, 208)

_VIEW = View(20, 64)  # steep enough to see over the near walls
_PANEL = (560, 420)
_MOST_DRAWN_POINTS = 300_000
_SHELL = ("ceiling", "wall", "floor")  # objects in S3DIS, yet they hide the others


@dataclass(frozen=True)
class Panels:
    by_class: Image.Image
    by_instance: Image.Image
    classes: set[int]  # those drawn; -1 is one that the dataset lacks
    surfaces: set[int]  # the classes of the points in no object, as indices into `point_names`


def point_names(info: DatasetInfo) -> tuple[str, ...]:
    return info.classes + info.surfaces


class Viewpoint:
    def __init__(self, scene: Scene, info: DatasetInfo) -> None:
        count = len(scene.cloud)
        rows = np.random.default_rng(0).choice(count, min(count, _MOST_DRAWN_POINTS), replace=False)
        shell = [index for index, name in enumerate(info.classes) if name in _SHELL]
        is_object = (scene.instance[rows] >= 0) & ~np.isin(scene.label[rows], shell)
        xyz = scene.cloud.xyz[rows]
        if info.upright:
            shown = without_ceiling(xyz, is_object)
            rows, xyz = rows[shown], xyz[shown]
        else:
            xyz = xyz @ levelling_turn(xyz, np.ptp(xyz) / 200)
        self.scene, self.info, self.rows, self.xyz = scene, info, rows, xyz

    def input(self) -> Image.Image:
        rgb = self.scene.cloud.rgb
        return self._draw(np.full(self.xyz.shape, NOTHING) if rgb is None else rgb[self.rows])

    def edges(self, edge: np.ndarray) -> Image.Image:
        return self._draw(edge_colours(edge[self.rows]))

    def truth(self) -> Panels:
        instance, label = self.scene.instance[self.rows], self.scene.label[self.rows]
        names = point_names(self.info)
        named = (*self.info.classes, *self.info.background_kinds, *self.info.vague_labels, "", "")
        surface = np.array([names.index(n) if n in names else BACKGROUND for n in named])[label]
        colours = self._colours(class_colours(label), instance_colours(instance), instance, surface)
        for rgb in colours:
            rgb[(instance == UNSCORED) & (surface < 0)] = NOT_SCORED
        return self._panels(colours, instance, label, surface)

    def prediction(self, scored: ScoredScene) -> Panels:
        """Each point goes to its best mask among those that reach the model's minimum score."""
        found, min_score = scored.found, scored.model.settings.inference.min_score
        owner = found.partition(len(self.scene.cloud))[self.rows]
        owner[np.append(found.scores, 0)[owner] < min_score] = BACKGROUND
        known = np.where(found.classes[:, None] < 0, OTHER_CLASS, class_colours(found.classes))
        surface = np.full(len(owner), BACKGROUND)
        if found.point_classes is not None:
            surface = found.point_classes[self.rows]
        by_instance = instance_colours(np.append(matching_ids(scored.overlaps), BACKGROUND))[owner]
        colours = self._colours(np.vstack([known, NOTHING])[owner], by_instance, owner, surface)
        return self._panels(colours, owner, np.append(found.classes, BACKGROUND)[owner], surface)

    def _colours(
        self, by_class: np.ndarray, by_instance: np.ndarray, owner: np.ndarray, surface: np.ndarray
    ) -> list[np.ndarray]:
        """Points in no object get their surface's colour, which is muted among instances."""
        names = point_names(self.info)
        return [
            np.where(
                owner[:, None] >= 0,
                rgb,
                np.vstack([surface_colours(names, muted), NOTHING])[surface],
            )
            for rgb, muted in ((by_class, False), (by_instance, True))
        ]

    def _panels(
        self, colours: list[np.ndarray], owner: np.ndarray, label: np.ndarray, surface: np.ndarray
    ) -> Panels:
        surfaces = _distinct(surface[owner < 0]) - {BACKGROUND}
        by_class, by_instance = map(self._draw, colours)
        return Panels(by_class, by_instance, _distinct(label[owner >= 0]), surfaces)

    def _draw(self, rgb: np.ndarray) -> Image.Image:
        return render(self.xyz, rgb.astype(np.uint8), _VIEW, _PANEL)


def matching_ids(overlaps: Overlaps) -> np.ndarray:
    """Per prediction, an id to colour it by: its object's, if it is the best mask to find it."""
    ids = len(overlaps.truth_sizes) + np.arange(len(overlaps.scores))
    close = overlaps.pair_iou > 0.5
    objects, first = np.unique(overlaps.pair_truth[close], return_index=True)
    ids[overlaps.pair_prediction[close][first]] = objects
    return ids


def _distinct(classes: np.ndarray) -> set[int]:
    return set(np.unique(classes).tolist())
