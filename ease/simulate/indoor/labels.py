"""The names of everything in a room, and the rule for what is scored."""

import numpy as np

from ease.core.types import BACKGROUND, UNSCORED, Scene

SMALLEST_OBJECT = 40  # points

CLASSES = (
    "cabinet",
    "bed",
    "chair",
    "sofa",
    "table",
    "door",
    "window",
    "bookshelf",
    "picture",
    "counter",
    "desk",
    "curtain",
    "refrigerator",
    "shower curtain",
    "toilet",
    "sink",
    "bathtub",
    "otherfurniture",
    "screen",
    "lamp",
    "plant",
    "pillow",
    "box",
    "bag",
    "mirror",
    "whiteboard",
    "appliance",
    "person",
    "object",
)
BACKGROUND_KINDS = ("wall", "floor", "ceiling", "clutter", "stairs")
LABEL_OF = {name: label for label, name in enumerate(CLASSES + BACKGROUND_KINDS)}


def number_objects(scene: Scene) -> Scene:
    """Renumber a scene whose `instance` is any id. Barely seen objects keep only their class."""
    is_object = scene.label < len(CLASSES)
    sizes = np.bincount(scene.instance[is_object], minlength=scene.instance.max(initial=0) + 1)
    scored = sizes >= SMALLEST_OBJECT
    number = np.where(scored, np.cumsum(scored) - 1, UNSCORED)
    instance = np.where(is_object, number[scene.instance], BACKGROUND)
    return Scene(scene.cloud, instance.astype(np.int32), scene.label)
