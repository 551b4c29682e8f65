"""Which way is up in a cloud whose file does not say."""

import numpy as np

from ease.geometry.frame import AXES, spell_up
from ease.geometry.planes import plumb, support
from ease.geometry.stance import NEITHER, ROOM, Shape, judge, softmax
from ease.geometry.summary import CloudSummary

SMALLEST_ROOM = 1.5  # metres along its longest side
LEVEL = np.cos(np.radians(3))  # a direction this near to an axis is that axis

# Added to the network's logits. Turning an upright cloud is the worst mistake.
_PRIORS = {"z": 1.5, "y": 0.75, "-y": 0.0, "-z": 0.0, "x": 0.0, "-x": 0.0}
_LAND_PRIOR = 2.5  # times those, since bare land looks much the same upside down
_TALLNESS_PRIOR = -2  # for land, times the log of its height over its least extent
_ROLL_PRIOR = -3  # for a camera that is held on its side
_SURE, _PLAUSIBLE = 0.75, 0.1  # probabilities: for turning a cloud, and for leaving it as it is
_CLEARLY = 0.9  # the probability of a kind
_SLIGHT_TILT_MARGIN = 0.5  # logits
_SUPPORT_WEIGHT, _FEW_PATCHES = 3, 10
_AGREEING, _STEEPEST_LAND = np.cos(np.radians([15, 50]))
_ALWAYS_INDOORS, _WIDEST_ROOMS = 1.5, 12  # radii in metres
_DENSE = 500  # points for each square of the radius, beyond any survey from the air
_WIDEST_VIEW = 1.2  # the tangent of half its angle
_SMALLEST_TREE = 3  # metres
_FROM_THE_GROUND = 10 * _DENSE  # about 2,000 points/m²
_FLAT_IN_FOLIAGE = 0.25  # of its patches, at most


def is_close_up(summary: CloudSummary) -> bool:
    """Whether a cloud in metres is smaller than any room."""
    return bool(summary.size.max() < SMALLEST_ROOM)


def is_forest_from_the_ground(summary: CloudSummary, shape: Shape) -> bool:
    """Whether a cloud in metres is tall, very dense, and mostly foliage."""
    is_dense = summary.count > _FROM_THE_GROUND * shape.radius**2
    is_leafy = np.count_nonzero(shape.patches.flatness) < _FLAT_IN_FOLIAGE * len(shape.patches)
    return bool(is_dense and is_leafy and summary.size.min() > 2 * _SMALLEST_TREE)


def guess_up(summary: CloudSummary) -> str | None:
    """An axis, or for rooms any vector, as `parse_up` reads them. None if the shape does not tell.

    The planes and the axes give candidates, and the stance network chooses among them.
    """
    if (shape := Shape.of(summary)) is None or is_forest_from_the_ground(summary, shape):
        return "z"
    tilted = [each for each in shape.directions() if np.abs(each).max() < LEVEL]
    candidates = np.array([*(AXES[name] for name in _PRIORS), *tilted])  # Z is the first
    stances = [judge(shape, each) for each in candidates]
    scores = np.array([each.score for each in stances])
    priors = np.pad(list(_PRIORS.values()), (0, len(tilted)))
    in_view = _is_seen_from_origin(summary)
    logits = scores + priors + in_view * _ROLL_PRIOR * candidates[:, 0] ** 2
    kinds = stances[logits.argmax()].kinds
    if kinds[NEITHER] > _CLEARLY:
        return "z" if summary.size.max() > _SMALLEST_TREE else None
    built = shape.radius < _WIDEST_ROOMS or summary.count > _DENSE * shape.radius**2
    if shape.radius > _ALWAYS_INDOORS and not (built and kinds[ROOM] > 0.5):
        if in_view and scores.argmax() >= len(AXES) and stances[scores.argmax()].kinds[ROOM] > 0.5:
            return None  # a depth frame in small units, and no slope
        extents = (shape.points @ candidates[: len(AXES)].T).std(axis=0) + 1e-3
        tallness = np.pad(np.log(extents / extents.min()), (0, len(tilted)))
        logits = scores + _LAND_PRIOR * priors + _TALLNESS_PRIOR * tallness
        return _up_of_land(candidates, softmax(logits))
    # Indoors there are no slopes, so a direction that few planes agree with is not up.
    agreeing = np.array([support(shape.patches, each) for each in candidates]) + _FEW_PATCHES
    probs = softmax(logits + _SUPPORT_WEIGHT * np.log(agreeing))
    best = int(probs.argmax())
    if probs[candidates @ candidates[best] > _AGREEING].sum() < _SURE:
        if probs[0] < _PLAUSIBLE:
            return None
        best = 0
    up = plumb(shape.patches, candidates[best])
    if np.abs(up).max() > LEVEL:
        return spell_up(up.round())
    if best == 0 and judge(shape, up).score < stances[0].score + _SLIGHT_TILT_MARGIN:
        return "z"
    return None if is_close_up(summary) else spell_up(up)


def _is_seen_from_origin(summary: CloudSummary) -> bool:
    """Whether the cloud lies in the view of a camera at zero that looks along Z."""
    x, y, z = np.abs(summary.bulk[::20]).T
    return bool(np.mean(np.maximum(x, y) < _WIDEST_VIEW * z) > 0.99)


def _up_of_land(candidates: np.ndarray, probs: np.ndarray) -> str | None:
    """Only an axis can be up, since a tilted landscape looks like a slope."""
    if probs[candidates[:, 2] > _STEEPEST_LAND].sum() > _PLAUSIBLE:
        return "z"
    axis = int(probs[: len(AXES)].argmax())
    near = candidates @ candidates[axis] > (_STEEPEST_LAND if probs[axis] > 0.02 else _AGREEING)
    return spell_up(candidates[axis]) if probs[near].sum() > _SURE else None
