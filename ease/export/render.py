"""Points to pixels, with no display or GPU."""

from typing import NamedTuple

import numpy as np
from PIL import Image

PAPER = (255, 255, 255)
_OVERSAMPLING = 2
_MARGIN = 0.03
_EMPTY = -1
_WALL_CUT = 0.4  # of the room's height


class View(NamedTuple):
    """An orthographic camera, in degrees. Azimuth 0 looks along +Y; elevation 90 looks down."""

    azimuth: float
    elevation: float

    def axes(self) -> np.ndarray:
        """Rows: the directions of right, up and towards the camera."""
        turn, tilt = np.radians(self)
        right = np.array([np.cos(turn), np.sin(turn), 0])
        towards = np.array(
            [np.sin(turn) * np.cos(tilt), -np.cos(turn) * np.cos(tilt), np.sin(tilt)]
        )
        return np.stack([right, np.cross(towards, right), towards])


TOP = View(0, 90)
OBLIQUE = View(30, 45)


def render(
    xyz: np.ndarray,
    rgb: np.ndarray,
    view: View = OBLIQUE,
    size: tuple[int, int] = (800, 600),
    framed: np.ndarray | None = None,
) -> Image.Image:
    """Draw points (Z up, uint8 colours) as shaded discs, fitted to this width and height.

    With `framed` (bool [points]), only those are fitted; the others show where they fall inside.
    """
    finite = np.isfinite(xyz).all(axis=1)
    framed = (finite if framed is None else framed)[finite]
    xyz, rgb = xyz[finite], rgb[finite]
    if not framed.any():
        return Image.new("RGB", size, PAPER)
    canvas = np.array(size) * _OVERSAMPLING
    column, row, depth = _project(xyz, framed, view, canvas)
    radius = _disc_radius(column[framed], row[framed], canvas)
    drawn = framed | ((column > 0) & (column < canvas[0] - 1) & (row > 0) & (row < canvas[1] - 1))
    column, row, depth, rgb = column[drawn], row[drawn], depth[drawn], rgb[drawn]
    # One integer per point, nearness above colour, so that a maximum is a depth test.
    colour = rgb.astype(np.int64) @ np.array([1 << 16, 1 << 8, 1])
    nearest = np.full(canvas[::-1], _EMPTY, np.int64)
    np.maximum.at(nearest, (row, column), (depth * 16).astype(np.int64) << 24 | colour)
    discs = _spread(nearest, radius)
    # Wider discs show only through the gaps, so surfaces close without losing detail.
    filled = np.where(discs == _EMPTY, _spread(discs, min(radius, 5)), discs)
    return Image.fromarray(_shade(filled, radius)).reduce(_OVERSAMPLING)


def without_ceiling(xyz: np.ndarray, is_object: np.ndarray) -> np.ndarray:
    """Which points to draw: all, or all but the upper background if it hides the objects."""
    everything = np.ones(len(xyz), bool)
    if is_object.all() or not is_object.any():
        return everything
    position = _position_in_box(xyz)
    cell = (position[:, :2] * 24).astype(int) @ np.array([24, 1])
    lid = np.zeros(24 * 24)
    np.maximum.at(lid, cell[~is_object], position[~is_object, 2])
    above = lid[cell[is_object]]
    hidden = (above > 0.75) & (above > position[is_object, 2] + 0.25)
    return is_object | (position[:, 2] < _WALL_CUT) if hidden.mean() > 0.6 else everything


def upper_part(xyz: np.ndarray) -> np.ndarray:
    """Which points are above the height at which a room's walls are cut away."""
    return _position_in_box(xyz[:, 2]) >= _WALL_CUT


def _position_in_box(xyz: np.ndarray) -> np.ndarray:
    low, high = np.percentile(xyz, [1, 99], axis=0)
    return np.clip((xyz - low) / np.maximum(high - low, 1e-6), 0, 0.999)


def _project(
    xyz: np.ndarray, framed: np.ndarray, view: View, canvas: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Column, row and nearness, all in pixels, of the points that fall on the canvas or its rim."""
    seen = view.axes() @ (xyz - xyz[framed.argmax()]).T
    fit = seen[:, framed]
    # A few stray points far away must not shrink the scene to a dot.
    inner_low, inner_high = np.percentile(fit[:, :: len(xyz) // 50_000 + 1], [0.5, 99.5], axis=1)
    slack = 0.25 * (inner_high - inner_low).max()
    low = np.maximum(fit.min(axis=1), inner_low - slack)
    high = np.minimum(fit.max(axis=1), inner_high + slack)
    scale = (1 - 2 * _MARGIN) / max(((high - low)[:2] / canvas).max(), 1e-9)
    centred = (seen - (low + high)[:, None] / 2) * scale
    column = np.clip(canvas[0] / 2 + centred[0], 0, canvas[0] - 1).astype(np.intp)
    row = np.clip(canvas[1] / 2 - centred[1], 0, canvas[1] - 1).astype(np.intp)
    return column, row, np.clip(centred[2] + 2**20, 0, 2**21)


def _disc_radius(column: np.ndarray, row: np.ndarray, canvas: np.ndarray) -> int:
    """Large enough to close the gaps between neighbouring points."""
    block = 32
    covered = np.count_nonzero(np.bincount(row // block * canvas[0] + column // block)) * block**2
    return int(np.clip(np.ceil(0.9 * np.sqrt(covered / len(row))), 1, 10))


def _spread(nearest: np.ndarray, radius: int) -> np.ndarray:
    """Grow every pixel to an octagon, by crosses and squares in turn."""
    for step in range(radius):
        wide = nearest.copy()
        np.maximum(wide[:, 1:], nearest[:, :-1], out=wide[:, 1:])
        np.maximum(wide[:, :-1], nearest[:, 1:], out=wide[:, :-1])
        source = wide.copy() if step % 2 else nearest
        np.maximum(wide[1:], source[:-1], out=wide[1:])
        np.maximum(wide[:-1], source[1:], out=wide[:-1])
        nearest = wide
    return nearest


def _shade(nearest: np.ndarray, radius: int) -> np.ndarray:
    """Eye-dome lighting: darken each pixel by how far it lies behind those around it."""
    depth = (nearest >> 24).astype(np.float32) / 16
    height, width = depth.shape
    shadow = np.zeros_like(depth)
    for reach, weight in ((2, 0.07), (2 * radius + 4, 0.075)):
        padded = np.pad(depth, reach)
        for down, across in ((0, 1), (2, 1), (1, 0), (1, 2)):
            beside = padded[down * reach :, across * reach :][:height, :width]
            step = np.maximum(beside - depth, 0)
            shadow += weight * step / (step + 4 * radius + reach)
    channels = nearest.astype("<u4").view(np.uint8).reshape(height, width, 4)[..., 2::-1]
    pixels = (channels * np.exp(-2.4 * shadow)[..., None]).astype(np.uint8)
    pixels[nearest == _EMPTY] = PAPER
    return pixels
