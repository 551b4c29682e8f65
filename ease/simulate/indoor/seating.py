"""Chairs, sofas and beds."""

from math import cos, pi, sin

import numpy as np

from ease.simulate.indoor import paints, props
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.paints import Paint
from ease.simulate.indoor.shapes import Item, span


def _backrest(
    d: Dice, item: Item, width: float, y: float, z: tuple[float, float], paint: Paint
) -> None:
    """A curved, leaning panel with rounded shoulders."""
    across, up = np.linspace(-1, 1, 7), np.linspace(0, 1, 6)[:, None]
    x = across * width / 2 * (1 - d(0, 0.35) * up**4 - d(0, 0.2) * (1 - up) ** 3)
    depth = y + d(0, 0.09) * across**2 - d(0.05, 0.25) * (z[1] - z[0]) * up
    thickness = d(0.02, 0.07) * (1 - across**6) * (1 - (2 * up - 1) ** 6)
    for face in (depth, depth - thickness):
        item.sheet(x, face, z[0] + up * (z[1] - z[0]), paint)


def _arms(d: Dice, item: Item, width: float, depth: float, seat: float, paint: Paint) -> None:
    z, pad, post = seat + d(0.17, 0.25), d(0.035, 0.08), d.pick(0, depth * 0.35)
    for x in span(width + 0.06):
        item.box(span(pad, x), (-depth * 0.45, depth * 0.35), (z - 0.035, z), paint)
        item.rod((x, post, seat - 0.05), (x, post, z), 0.035, paint)


def star_base(d: Dice, item: Item, top: float, reach: float, spokes: int) -> None:
    paint = paints.metal(d)
    item.rod((0, 0, 0.08), (0, 0, top), d(0.05, 0.08), paint)
    for angle in np.linspace(0, 2 * pi, spokes, endpoint=False) + d(0, 2):
        item.rod((0, 0, 0.11), (reach * cos(angle), reach * sin(angle), 0.04), 0.045, paint)


def office_chair(d: Dice) -> Item:
    width, depth, seat = d(0.44, 0.56), d(0.43, 0.53), d(0.43, 0.56)
    item, paint = Item("chair"), d.pick(paints.dark, paints.fabric)(d)
    item.box(span(width), span(depth), (seat - d(0.06, 0.13), seat), paint, d(0.3, 0.6))
    z = (seat + d(0, 0.16), seat + d(0.38, 0.7))
    _backrest(d, item, width * d(0.85, 1.05), -depth / 2, z, d.pick(paint, paint, paints.dark(d)))
    item.rod((0, -depth / 2, seat - 0.08), (0, -depth / 2 - 0.04, seat + 0.25), 0.06, paint)
    star_base(d, item, seat - 0.05, d(0.27, 0.35), 5)
    if d.chance(0.7):
        _arms(d, item, width, depth, seat, paints.dark(d))
    return item


def side_chair(d: Dice) -> Item:
    if item := props.model(d, "chair", "chair", 0.3):
        return item
    width, depth, seat, top = d(0.39, 0.54), d(0.39, 0.52), d(0.42, 0.49), d(0.74, 1.02)
    wooden = d.chance(0.5)
    frame, bar = (paints.board(d), d(0.03, 0.05)) if wooden else (paints.metal(d), d(0.018, 0.03))
    paint = frame if wooden and d.chance(0.45) else paints.fabric(d)
    item, back = Item("chair"), -depth / 2
    item.box(span(width), span(depth), (seat - d(0.035, 0.11), seat), paint, d(0, 0.5))
    item.legs(span(width), span(depth), seat - 0.03, bar, frame, d(0, 0.04))
    runner = d.pick(None, None, 0.02, d(0.12, 0.25))
    for x in span(width - bar):
        item.rod((x, back + 0.02, seat - 0.03), (x, back - 0.04, top - 0.05), bar, frame)
        if runner:
            item.rod((x, back, runner), (x, -back, runner), bar, frame)
    if wooden and d.chance(0.45):
        item.box(span(width), span(0.03, back - 0.04), (top - d(0.06, 0.14), top), frame)
        if d.chance(0.5):
            for x in np.linspace(-width / 2, width / 2, d.count(3, 6))[1:-1]:
                item.rod((x, back, seat), (x, back - 0.04, top), 0.035, frame)
        else:
            item.box(span(width), span(0.03, back - 0.02), span(0.08, (seat + top) / 2), frame)
    else:
        _backrest(d, item, width, back, (seat + d.pick(-0.02, d(0.05, 0.2)), top), paint)
    if d.chance(0.3):
        _arms(d, item, width - 0.04, depth, seat, frame)
    return item


def stool(d: Dice) -> Item:
    if item := props.model(d, "stool", "chair", 0.3):
        return item
    width, top = d(0.3, 0.4), d(0.45, 0.78)
    item = Item("chair").column(
        span(width), span(width), (top - 0.05, top), paints.fabric(d), d(0.3, 1)
    )
    return item.legs(
        span(width * 0.75), span(width * 0.75), top - 0.04, 0.035, paints.board(d), 0.05
    )


def _upholstered(d: Dice, name: str, width: float, seats: int, return_length: float = 0) -> Item:
    """An armchair or sofa. With `return_length`, its +x end goes on round a corner."""
    depth, seat, top = d(0.66, 0.9) + 0.1 * (seats > 1), d(0.38, 0.48), d(0.68, 0.98)
    lift, arm, back, soft = (
        d.pick(0.02, 0.06, d(0.1, 0.25)),
        d(0.08, 0.24),
        d(0.13, 0.26),
        d(0.1, 0.5),
    )
    item, paint, y = Item(name), paints.fabric(d), span(depth)
    frame = paints.wood(d) if d.chance(0.2) else paint
    arm = min(arm, width * 0.19) if d.chance(0.87) else 0
    item.box(span(width - 0.03), span(depth - 0.04), (lift, seat - 0.1), frame)
    item.legs(span(width - 0.06), span(depth - 0.08), lift + 0.01, 0.05, paints.board(d))
    item.box(span(width), (y[0], y[0] + back), (lift, top), paint, soft * 0.7, d(0, 0.15))
    edges, cushioned = np.linspace(arm - width / 2, width / 2 - arm, seats + 1), d.chance(0.65)
    cushion_z = (seat - 0.05, top + d(-0.05, 0.08))
    for left in edges[:-1]:
        x = (left - 0.01, left + edges[1] - edges[0] + 0.01)
        item.box(x, (y[0] + back / 2, y[1]), (seat - 0.17, seat), paint, soft)
        if cushioned:
            item.box(x, span(0.2, y[0] + back + 0.06), cushion_z, paint, soft + 0.2, 0.25)
    arm_top, open_arms = min(top, seat + d(0.1, 0.32)), frame != paint and d.chance(0.6)
    for side in ((-1,) if return_length else (-1, 1)) if arm else ():
        x = span(arm, side * (width - arm) / 2)
        if open_arms:
            item.box(span(0.07, sum(x) / 2), y, (arm_top - 0.04, arm_top), frame)
            item.box(span(0.05, sum(x) / 2), (y[1] - 0.06, y[1]), (0, arm_top), frame)
        else:
            item.box(x, y, (lift, arm_top), frame, soft * 0.8)
    if return_length:
        end = y[1] + return_length
        item.box((width / 2 - depth, width / 2), (y[1] - 0.15, end), (lift, seat), paint, 0.2)
        if d.chance(0.65):
            item.box((width / 2 - back - 0.1, width / 2), (y[0], end), (lift, top), paint, 0.3)
            item.box((width / 2 - depth, width / 2), span(0.2, end), (lift, arm_top), paint, 0.3)
    for _ in range(d.pick(0, 0, 1, seats)):
        x_pillow = d(-1, 1) * max(0, width / 2 - 0.4)
        item.put(
            props.pillow(d, d(0.35, 0.5)), x_pillow, y[0] + back + 0.27, seat - 0.03, d.around(0.4)
        )
    if seats > 1 and d.chance(0.3):
        item.put(props.heap(d, d(0.3, 0.5)), d(-0.4, 0.4), 0.15, seat)
    return item


def _tub_chair(d: Dice) -> Item:
    radius, seat, lift, paint = d(0.3, 0.42), d(0.4, 0.47), d(0.02, 0.28), paints.fabric(d)
    item = Item("chair").column(span(radius * 1.8), span(radius * 1.9), (lift, seat), paint, 0.7)
    angle = np.linspace(-0.5, pi + 0.5, 13)
    top = d(0.6, 0.72) + d(0.03, 0.25) * np.sin(angle).clip(0)
    radii = radius - np.array([0.04, 0, 0.05, 0.1, 0.12])[:, None]
    z = lift + (top - lift) * np.array([0, 0.95, 1, 0.95, 0])[:, None]
    item.sheet(radii * np.cos(angle), -radii * np.sin(angle), z, paint)
    return item.legs(span(radius * 1.3), span(radius * 1.3), lift, 0.04, paints.board(d), 0.03)


def armchair(d: Dice) -> Item:
    if d.chance(0.15):
        return _tub_chair(d)
    return props.model(d, "armchair", "chair", 0.3) or _upholstered(d, "chair", d(0.62, 1), 1)


def sofa(d: Dice) -> Item:
    if d.chance(0.27):
        return _upholstered(d, "sofa", d(2.1, 3), d.count(3, 4), d(0.6, 1.6))
    return props.model(d, "sofa", "sofa", 0.3) or _upholstered(
        d, "sofa", d(1.3, 2.4), d.count(2, 3)
    )


def ottoman(d: Dice) -> Item:
    x, y, lift = span(d(0.42, 1)), span(d(0.4, 0.7)), d(0.01, 0.12)
    item = Item("otherfurniture").legs(x, y, lift + 0.03, 0.05, paints.dark(d))
    if d.chance(0.3):
        return item.column(x, y, (lift, d(0.36, 0.48)), paints.fabric(d), d(0.5, 1))
    return item.box(x, y, (lift, d(0.36, 0.48)), paints.fabric(d), d(0.15, 0.4))


def bed(d: Dice) -> Item:
    if item := props.model(d, "bed", "bed", 0.12):
        return item
    width, length, top = d.pick(d(0.9, 1.1), d(1.35, 1.95)), d(1.9, 2.15), d(0.42, 0.78)
    item, frame, x, y = Item("bed"), paints.board(d), span(width), span(length)
    under = d.pick(0.03, max(0.05, top - d(0.3, 0.42)))
    item.box(x, y, (under, top - 0.2), frame).legs(x, y, under, 0.06, frame)
    item.box(x, y, (top - 0.24, top), d.pick(paints.white, paints.fabric)(d), 0.2)
    for end, rise, chance in ((y[0], d(0.2, 0.65), 0.75), (y[1], d(-0.05, 0.25), 0.3)):
        if d.chance(chance):
            item.box(span(width + 0.05), span(0.06, end), (d(0, 0.4), top + rise), frame)
    across = np.linspace(x[0] - 0.06, x[1] + 0.06, 14)
    along = np.linspace(y[0] + d(0.1, 0.8), y[1] + 0.06, 16)[:, None]
    cover = top + 0.02 + np.abs(d.arrays.normal(0, d(0.008, 0.06), (16, 14)))
    cover[:, [0, -1]] = cover[-1] = top - d(0.15, 0.42)
    across[[1, -2]], along[-2], cover[0, 1:-1] = x, y[1], top - 0.01
    item.sheet(across, along, cover, d.pick(paints.white, paints.fabric, paints.fabric)(d))
    for centre in (0,) if width < 1.2 else span(width / 2):
        flat = Item("pillow").box(
            span(d(0.55, 0.72)), span(0.42), (0, d(0.12, 0.22)), paints.anything(d), 0.6
        )
        cushion = d.pick(flat, props.pillow(d, 0.62))
        d.pick(item.put, item.put, item.put, item.join)(
            cushion, centre, y[0] + 0.33, top - 0.02, d.around(0.15)
        )
    for _ in range(d.pick(0, 0, 1, 3)):
        item.put(props.heap(d, d(0.25, 0.55)), d(*x) * 0.6, d(*y) * 0.7, top + 0.03)
    return item
