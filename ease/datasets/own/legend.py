"""What the values of the user's class field stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.core.types import BACKGROUND, UNSCORED, Scene
from ease.datasets.info import UNNAMED
from ease.datasets.own.class_names import Names, recorded_names, surface_values
from ease.datasets.own.fields import LabelFields
from ease.datasets.own.predicted import is_predicted
from ease.datasets.own.survey import LabelSurvey
from ease.io import open_cloud

_MOST_CLASSES = 1000


@dataclass(frozen=True)
class Legend:
    classes: Names
    kinds: Names  # of background
    from_model: bool = False

    def indexed(self, scene: Scene) -> Scene:
        """With labels that index the classes and then the kinds, in place of the field's values."""
        instance = scene.instance
        if self.from_model:  # it left these points out of their object, but knew their class
            loose = (instance == BACKGROUND) & np.isin(scene.label, list(self.classes))
            instance = np.where(loose, UNSCORED, instance).astype(np.int32)
        label = np.where(instance == UNSCORED, UNSCORED, BACKGROUND).astype(np.int32)
        for index, value in enumerate(self.classes | self.kinds):
            is_kind = value in self.kinds
            label[(scene.label == value) & ((instance == BACKGROUND) == is_kind)] = index
        return replace(scene, instance=instance, label=label)


def settle_names(
    paths: Sequence[Path], fields: LabelFields, names: Names | None, progress: Progress
) -> tuple[Names | None, LabelFields]:
    """The names, which a model's outputs supply if none are given, and how to read the files."""
    sources = map(open_cloud, paths)
    if fields.classes is None:
        if names and len(names) > 1:
            progress.note("Without --class-field, classes.txt is not used.")
        elif not names and is_predicted(next(sources), fields.instance):
            progress.note(
                "All objects are one class; --class-field class keeps the predicted ones."
            )
        return {0: next(iter(names.values())) if names and len(names) == 1 else UNNAMED}, fields
    outputs = [source for source in sources if is_predicted(source, fields.classes)]
    if not outputs:
        if names is None:
            progress.note("Classes are named by number; a classes.txt would give them names.")
        return names, fields
    recorded = recorded_names(outputs) if names is None or outputs[0].class_names else None
    if names and recorded and any(recorded.get(v, name) != name for v, name in names.items()):
        progress.note(f"The given class names replace those that {outputs[0].path} records.")
    names = names or recorded
    if not names:
        raise EaseError(
            f"{outputs[0].path} has lost the names of its predicted classes; name the model that "
            "made it, as in --classes-of aerial, or list them in a classes.txt."
        )
    return names, replace(fields, model_surfaces=surface_values(outputs, names))


def make_legend(
    paths: Sequence[Path], surveys: Sequence[LabelSurvey], names: Names | None, fields: LabelFields
) -> Legend:
    """A class that has points but never an object is a kind of background."""
    of_objects = {value for each in surveys for value in each.object_classes}
    of_background = {value for each in surveys for value in each.background_classes if value >= 0}
    if names is None:
        names = {value: f"class {value}" for value in sorted(of_objects | of_background)}
    if len(names) > _MOST_CLASSES:
        raise EaseError(f"There are more than {_MOST_CLASSES} classes; check --class-field.")
    for path, each in zip(paths, surveys, strict=True):
        if unnamed := set(each.object_classes) - set(names):
            raise EaseError(
                f"{path} has class {min(unnamed)}, which classes.txt does not name; its lines "
                "count from 0, unless each starts with its number, as in `5 tree`."
                if fields.model_surfaces is None
                else f"{path} has class {min(unnamed)}, which its model does not name; "
                "list all the classes in a classes.txt, one on each line from class 0."
            )
    surfaces = fields.model_surfaces or of_background - of_objects
    return Legend(
        {value: name for value, name in names.items() if value not in surfaces},
        {value: name for value, name in names.items() if value in surfaces},
        from_model=fields.model_surfaces is not None,
    )
