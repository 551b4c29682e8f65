"""What to take away to see into a room."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ease.core.types import BACKGROUND
from ease.export.render import upper_part, without_ceiling

_INDOOR_CLASSES = {"ceiling", "floor", "door"}
_LARGEST_ROOM = (30, 30, 6)  # metres


@dataclass(frozen=True)
class Ceiling:
    points: np.ndarray  # bool [points]: the ceiling and upper walls; none outdoors
    hides_objects: bool

    @property
    def lifted(self) -> np.ndarray:
        """The points that a view leaves out unless it is asked for them."""
        return self.points & self.hides_objects


def has_class(classes: np.ndarray, names: Sequence[str], name: str) -> np.ndarray:
    return np.isin(classes, [index for index, known in enumerate(names) if known == name])


def find_ceiling(
    xyz: np.ndarray,
    is_object: np.ndarray,
    classes: np.ndarray,
    names: Sequence[str],
    framed: np.ndarray,
) -> Ceiling:
    """By class where points have that class, and otherwise by shape. Z is up, in metres.

    The room's size is taken from the `framed` points.
    """
    named = has_class(classes, names, "ceiling")
    shell = ~is_object & ((classes == BACKGROUND) | has_class(classes, names, "wall"))
    judged = shell | is_object | has_class(classes, names, "floor")
    hides = named.any() or (
        "ground" not in names and not without_ceiling(xyz[judged], is_object[judged]).all()
    )
    upper = np.zeros(len(xyz), bool)
    if hides or _is_indoors(xyz[framed], names):
        upper[framed] = upper_part(xyz[framed])
    return Ceiling(named | (shell & upper), bool(hides))


def _is_indoors(xyz: np.ndarray, names: Sequence[str]) -> bool:
    low, high = np.percentile(xyz[:50_000], [1, 99], axis=0)
    room_sized = bool((high - low < _LARGEST_ROOM).all()) and "ground" not in names
    return room_sized or not _INDOOR_CLASSES.isdisjoint(names)
