"""Colours for instances, classes and edges. Every function returns uint8 RGB in a last axis."""

from collections.abc import Sequence

import numpy as np

NOTHING = (208, 211, 216)  # points that belong to no object
EDGE = (214, 32, 48)
# Calm, so that objects stand out, and by name, so that they are the same for every model.
SURFACES = {
    "ground": (206, 190, 160),
    "bridge": (140, 146, 160),
    "wire": (72, 68, 84),
    "noise": (196, 150, 176),
    "wall": (226, 216, 196),
    "floor": (186, 166, 142),
    "ceiling": (190, 208, 220),
    "stairs": (150, 168, 150),
}

_CLASSES = np.array(
    [
        (52, 120, 205), (58, 170, 85), (245, 140, 35), (222, 62, 66), (146, 98, 200),
        (30, 185, 195), (232, 112, 180), (228, 196, 40), (150, 96, 66), (150, 200, 60),
        (36, 62, 130), (16, 112, 100), (140, 30, 84), (130, 180, 245), (250, 176, 140),
        (112, 116, 30), (200, 164, 240), (130, 222, 180), (190, 76, 10), (84, 96, 116),
        (65, 245, 125), (35, 65, 200), (185, 20, 155), (20, 80, 20), (230, 230, 140),
        (245, 35, 125), (245, 110, 245), (140, 20, 20), (110, 35, 125), (80, 65, 20),
        (185, 140, 50), (20, 245, 245), (200, 95, 110), (155, 170, 95), (155, 95, 140),
    ],
    np.uint8,
)  # fmt: skip


def instance_colours(ids: np.ndarray) -> np.ndarray:
    """A colour that depends only on the id, far from those of nearby ids. Negative ids are grey."""
    ids = np.asarray(ids)
    # Irrational steps never repeat, and keep successive values apart.
    hue, saturation, value = (
        (ids[..., None] * step) % 1 for step in (0.618034, 0.414214, 0.732051)
    )
    sector = (np.array([5, 3, 1]) + 6 * hue + 3.5) % 6
    ramp = np.clip(np.minimum(sector, 4 - sector), 0, 1)
    rgb = (0.96 - 0.22 * value) * (1 - (0.8 - 0.3 * saturation) * ramp)
    return np.where(ids[..., None] < 0, NOTHING, np.rint(255 * rgb)).astype(np.uint8)


def class_colours(classes: np.ndarray) -> np.ndarray:
    """A colour for each class index. Negative indices are grey."""
    classes = np.asarray(classes)
    listed = (classes >= 0) & (classes < len(_CLASSES))
    return np.where(listed[..., None], _CLASSES[classes % len(_CLASSES)], instance_colours(classes))


def surface_colours(names: Sequence[str], muted: bool = False) -> np.ndarray:
    """Per class, the colour of its points that are in no object: its own, or its objects' paled."""
    paled = _greyed(class_colours(np.arange(len(names))), 0.55)
    colours = [SURFACES.get(name, pale) for name, pale in zip(names, paled, strict=True)]
    return _greyed(np.reshape(colours, (-1, 3)), 0.6 if muted else 0)


def _greyed(rgb: np.ndarray, share: float) -> np.ndarray:
    return np.rint((1 - share) * rgb + share * np.array(NOTHING)).astype(np.uint8)


def edge_colours(edge: np.ndarray) -> np.ndarray:
    """Grey to red, for edge labels or probabilities."""
    weight = np.clip(np.nan_to_num(np.asarray(edge, np.float32)), 0, 1)[..., None]
    return np.rint((1 - weight) * NOTHING + weight * EDGE).astype(np.uint8)
