"""Which of a model's classes a dataset's unnamed objects are."""

import numpy as np

from ease.datasets.store import Dataset
from ease.geometry.summary import summarise_cloud
from ease.model.file import Model
from ease.predict.window.run import segment
from ease.training.augment import crop

_SCENES = 4
_LEAST_SHARE = 2 / 3


def class_of_objects(model: Model, dataset: Dataset) -> str | None:
    """The class that the model gives to most points of the objects in a few training scenes."""
    scenes = [scene for scene in dataset.scenes("train") if scene.instances]
    rng, votes, points = np.random.default_rng(0), np.zeros(len(model.class_names)), 0
    for index in rng.permutation(len(scenes))[:_SCENES]:
        scene = crop(dataset.load(scenes[index]), model.settings, rng)
        found = segment(model.fitted_to(summarise_cloud(scene.cloud.xyz)), scene.cloud)
        owners = found.instance[scene.instance >= 0]
        votes += np.bincount(found.classes[owners[owners >= 0]], minlength=len(votes))
        points += len(owners)
    return model.class_names[votes.argmax()] if votes.max() > _LEAST_SHARE * points else None
