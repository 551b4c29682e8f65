"""The names of everything in a room."""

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
)
BACKGROUND_KINDS = ("wall", "floor", "ceiling", "clutter")
LABEL_OF = {name: label for label, name in enumerate(CLASSES + BACKGROUND_KINDS)}
