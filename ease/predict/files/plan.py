"""The frame in which a survey is seen, and the model that sees it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ease.core.errors import EaseError
from ease.core.files import code_checksum
from ease.core.progress import Progress
from ease.geometry.frame import Frame
from ease.geometry.guess import guess_setting
from ease.geometry.summary import CloudSummary
from ease.io.placement import up_for_model
from ease.predict.files.classify import check_classifiable
from ease.predict.files.options import Options
from ease.predict.files.survey import FileSurvey, ignoring_fillers
from ease.predict.segmenter import Segmenter
from ease.predict.tiling.in_memory import check_reach
from ease.predict.tiling.window_model import WindowModel

LoadSegmenter = Callable[[str], Segmenter]


@dataclass(frozen=True)
class SurveyPlan:
    """It holds no weights, so that it can be sent to other processes."""

    frame: Frame
    summary: CloudSummary  # in metres with Z up
    model_name: str
    surfaces: int  # how many of its classes form no objects
    patchy_fields: tuple[str, ...]

    @classmethod
    def make(
        cls, survey: FileSurvey, options: Options, load: LoadSegmenter, progress: Progress
    ) -> Self:
        name, up = options.model, options.up
        if name is not None:
            up = up_for_model(up, load(name).model.settings.input.upright)
        with progress.task(f"Surveying {survey.name}"):
            placement = survey.place(up, options.units, progress)
        if name is None:
            name, reason = guess_setting(placement.summary)
            if name is None:
                raise EaseError(
                    f"{survey.name} suits neither embedded model: {reason}. Check --units, or give "
                    "--model: one that you trained, or indoor or aerial to try anyway."
                )
            progress.note(f"{survey.name}: using the {name} model, because {reason}.")
        check_options(options, load(name), name)
        surfaces = len(load(name).model.surface_names)
        return cls(placement.frame, placement.summary, name, surfaces, survey.patchy_fields)

    def windows(self, load: LoadSegmenter, survey_name: str) -> WindowModel:
        model = load(self.model_name).windows(self.summary)
        check_reach(self.summary, model, survey_name)
        model = replace(model, checksum=model.checksum ^ code_checksum())  # an upgrade redoes tiles
        return ignoring_fillers(model, self.patchy_fields)


def check_options(options: Options, segmenter: Segmenter, model_name: str) -> None:
    names = segmenter.class_names
    if options.classify:
        check_classifiable(names, model_name)
    for wanted in options.classes:
        if not is_wanted(names, (wanted,)).any():
            raise EaseError(f"{model_name} has no class {wanted!r}; it has {', '.join(names)}.")


def is_wanted(class_names: tuple[str, ...], wanted: tuple[str, ...]) -> np.ndarray:
    """bool [classes + 1], which ends with False for the class -1."""
    folded = {name.casefold() for name in wanted}
    return np.array([*(name.casefold() in folded for name in class_names), False])
