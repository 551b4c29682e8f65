"""Tables, desks, storage and the odd furniture that stands among them."""

from itertools import pairwise
from math import pi

import numpy as np

from ease.simulate.indoor import paints, props
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.paints import Paint
from ease.simulate.indoor.seating import star_base
from ease.simulate.indoor.shapes import Item, Span, span


def table(d: Dice, width: float, depth: float, top: float, roundness: float = 0) -> Item:
    if not roundness and (item := props.model(d, "table", "table", 0.15, (width, depth, top))):
        return item
    item, paint, x, y = Item("table"), paints.board(d), span(width), span(depth)
    under, frame = top - d(0.025, 0.06), d.pick(paint, paints.metal(d))
    if roundness:
        item.column(x, y, (under, top), paint, roundness)
    else:
        item.box(x, y, (under, top), paint)
    inset = d(0.02, 0.16) + 0.28 * roundness * min(width, depth)
    inner_x, inner_y = span(width - inset - 0.2 * roundness * width), span(depth - inset)
    style = d.weighted({"legs": 6, "posts": 1.5 + 6 * roundness, "panels": 1.3, "block": top < 0.6})
    if style == "legs":
        item.legs(inner_x, inner_y, under, d(0.03, 0.08), frame, d.pick(0, 0, 0.04))
        if d.chance(0.5):
            item.box(inner_x, inner_y, (under - d(0.04, 0.1), under), frame)
        if top < 0.65 and d.chance(0.4):
            item.box(inner_x, inner_y, span(0.03, d(0.1, 0.2)), paint)
    elif style == "posts":
        post = Item()
        if d.chance(0.5):
            star_base(d, post, under, depth * 0.4, d.pick(2, 4, 4))
        else:
            foot, stem = span(depth * 0.55), d(0.12, 0.4)
            post.turned(foot, foot, [(1, 0), (1, 0.03), (stem, 0.06), (stem, under)], frame)
        for centre in (0,) if width < 1.3 else span(width * 0.6):
            item.join(post, centre)
    elif style == "panels":
        for centre in span((width - inset) * d(0.65, 0.97)):
            item.box(span(0.05, centre), inner_y, (0, under), paint)
    else:
        item.box(inner_x, inner_y, (0, under), paint)
    return item


def fronts(d: Dice, item: Item, x: Span, y: float, z: Span, paint: Paint, rows: int = 1) -> None:
    """Doors or drawers, with handles, on the face at `y`."""
    columns = max(1, round((x[1] - x[0]) / d(0.38, 0.6)))
    handle, gap = paints.metal(d), d(0.004, 0.02)
    for left, right in pairwise(np.linspace(*x, columns + 1)):
        for low, high in pairwise(np.linspace(*z, rows + 1)):
            item.box((left + gap, right - gap), (y, y + 0.02), (low + gap, high - gap), paint)
            if rows > 1:
                grip = span(0.12, (left + right) / 2), span(0.025, high - 0.07)
            else:
                grip = span(0.025, right - 0.06), span(0.12, min(max(1.1, low + 0.1), high - 0.1))
            item.box(grip[0], (y, y + 0.045), grip[1], handle)


def cupboard(d: Dice, width: float, depth: float, top: float, name: str = "cabinet") -> Item:
    item, paint, x, y = Item(name), paints.board(d), span(width), span(depth)
    lift = d.pick(0, 0, d(0.05, 0.18))
    item.box(x, y, (lift, top - 0.02), paint).legs(x, y, lift + 0.01, 0.05, paint)
    lip = d.pick(0, 0.04)
    item.box(
        span(width + lip),
        span(depth + lip),
        (top - 0.03, top),
        d.pick(paint, paint, paints.board(d)),
    )
    rows = max(1, round(top / d(0.2, 0.36))) if top < 1.5 and d.chance(0.6) else 1
    fronts(
        d,
        item,
        x,
        y[1],
        (lift + 0.04, top - 0.04),
        d.pick(paint, paint, paint, paints.board(d)),
        rows,
    )
    return item


def wall_unit(d: Dice) -> Item:
    """One piece of several bays: tall cupboards, and open shelves or a screen over low ones."""
    item, paint, depth, top = Item("cabinet"), paints.board(d), d(0.4, 0.65), d(1.7, 2.3)
    edges = np.cumsum([0, *(d(0.5, 1.1) for _ in range(d.count(2, 3)))])
    y, waist, is_open = span(depth), d(0.5, 0.95), d.pick(0, 0.6, 0.9)
    for x in pairwise(edges - edges[-1] / 2):
        z = (0, waist if d.chance(is_open) else top)
        fronts(d, item.box(x, y, z, paint), x, y[1], (0.08, z[1] - 0.03), paint)
        if z[1] == top:
            continue
        item.box(x, (y[0], y[0] + 0.02), (0, top), paint).box(
            x, y, (top - d(0.04, 0.4), top), paint
        )
        for side in x:
            item.box(span(0.04, side), y, (0, top), paint)
        if x[1] - x[0] > 0.8 and d.chance(0.5):
            item.put(props.screen(d, (x[1] - x[0]) * 0.8), sum(x) / 2, 0, waist)
            continue
        for level in np.arange(waist, top - 0.45, d(0.35, 0.55)):
            props.scatter(d, item.box(x, y, (level - 0.03, level), paint), x, y, level, 4)
    return props.littered(d, item, 2)


def cabinet(d: Dice) -> Item:
    if d.chance(0.17):
        return wall_unit(d)
    size = d.pick(
        (d(0.7, 1.8), d(0.4, 0.55), d(0.7, 1.15)),
        (d(0.38, 0.95), d(0.45, 0.65), d(0.62, 1.45)),
        (d(0.6, 1.8), d(0.4, 0.65), d(1.6, 2.2)),
    )
    return props.littered(d, props.model(d, "cabinet", "cabinet", 0.2) or cupboard(d, *size))


def night_stand(d: Dice) -> Item:
    size = d(0.38, 0.6), d(0.35, 0.48), d(0.48, 0.7)
    item = props.model(d, "night stand", "cabinet", 0.15, size) or cupboard(d, *size)
    props.littered(d, item)
    return item.put(props.lamp(d, d(0.35, 0.65)), z=size[2]) if d.chance(0.5) else item


def desk(d: Dice, width: float, depth: float, top: float) -> Item:
    if item := props.model(d, "desk", "desk", 0.15, (width, depth, top)):
        return item
    item, paint, x, y = Item("desk"), paints.board(d), span(width), span(depth)
    frame, under = d.pick(paint, paint, paints.grey(d), paints.dark(d)), top - d(0.025, 0.05)
    item.box(x, y, (under, top), paint)
    if d.chance(0.45):
        item.legs(span(width - 0.05), span(depth - 0.05), under, d(0.03, 0.06), frame)
    else:
        for side in span(width - 0.05):
            item.box(span(0.035, side), y, (0, under), frame)
        if d.chance(0.6):
            item.box(x, (y[0] + 0.03, y[0] + 0.05), (d(0, 0.4), under), frame)
    for side in (-1, 1):
        if d.chance(0.35):
            drawers, z = span(0.4, side * (width / 2 - 0.22)), (d.pick(0.03, 0.03, 0.4), under)
            item.box(drawers, (y[0], y[1] - 0.04), z, frame)
            fronts(d, item, drawers, y[1] - 0.04, z, frame, 3)
    if width > 1.4 and d.chance(0.25):
        wing, end = (x[1] - d(0.45, 0.6), x[1]), y[1] + d(0.6, 1.1)
        item.box(wing, (y[1], end), (under, top), paint).box(
            wing, (end - 0.04, end), (0, under), frame
        )
    return item


def hutch(d: Dice, width: float) -> Item:
    """Shelves that stand on a desk as a part of it, with their back at y = 0."""
    item, paint, x = Item("desk"), paints.board(d), span(width)
    y, top = (0, d(0.22, 0.35)), d(0.6, 1)
    for side in span(width - 0.03):
        item.box(span(0.03, side), y, (0, top), paint)
    if d.chance(0.7):
        item.box(x, (0, 0.02), (0, top), paint)
    for level in (top - 0.35, top) if top > 0.85 else (top,):
        props.scatter(d, item.box(x, y, (level - 0.03, level), paint), x, y, level, 8)
    return item


def shelves(d: Dice, width: float, depth: float, top: float) -> Item:
    item, paint, x, y = Item("bookshelf"), paints.board(d), span(width), span(depth)
    levels = np.linspace(0.06, top - 0.015, max(2, round(top / d(0.3, 0.42)) + 1))
    for upright in np.linspace(*x, max(1, round(width / d(0.4, 1))) + 1):
        item.box(span(0.03, upright), y, (0, top), paint)
    if d.chance(0.75):
        item.box(x, (y[0], y[0] + 0.02), (0, top), paint)
    for level in levels:
        item.box(x, y, span(0.03, level), paint)
    fullness = d(0.3, 1)
    for low, high in pairwise(levels):
        left = x[0] + 0.02
        while (right := min(left + d(0.1, 0.4), x[1])) > left + 0.05:
            if d.chance(fullness):
                z = (low, low + (high - low) * d(0.4, 0.9))
                spines = paints.printed(d)._replace(pattern=paints.STRIPES, frequency=d(8, 20))
                item.box((left, right), (y[0], y[1] - d(0, 0.1)), z, spines)
            left = right
    return item


def wall_shelves(d: Dice, width: float) -> Item:
    """Laden boards, open shelves or a cupboard, whose back is at y = 0 and bottom at z = 0."""
    depth, style = d(0.22, 0.38), d.pick("boards", "boards", "open", "closed")
    if style == "open":
        return Item().put(props.littered(d, shelves(d, width, depth, d(0.4, 0.9))), y=depth / 2)
    x, paint = span(width), paints.board(d)
    if style == "closed":
        z = (0, d(0.35, 0.7))
        item = Item("cabinet").box(x, (0, depth), z, paint)
        fronts(d, item, x, depth, z, paint)
        return item
    item = Item("bookshelf")
    for level in np.arange(d.count(1, 3)) * d(0.32, 0.42):
        item.box(x, (0, depth), (level, level + 0.03), paint)
        for along in np.arange(x[0] + 0.2, x[1] - 0.15, d(0.3, 0.6)):
            if d.chance(0.45):
                item.join(props.books(d, 0.22), along, depth / 2, level + 0.03)
            elif d.chance(0.6):
                item.put(props.small_thing(d), along, depth / 2, level + 0.03)
    return item


def bookshelf(d: Dice) -> Item:
    top = d.pick(d(0.75, 1.3), d(1.5, 2.2), d(1.7, 2.2))
    return props.littered(d, shelves(d, d.pick(d(0.6, 1.1), d(0.8, 2.2)), d(0.26, 0.42), top))


def television(d: Dice) -> Item:
    width, depth, top = d(0.9, 1.7), d(0.38, 0.52), d(0.4, 0.75)
    stand = cupboard(d, width, depth, top, d.pick("cabinet", "otherfurniture"))
    return props.littered(d, stand, 3).put(props.screen(d, width * d(0.6, 0.95)), z=top)


def bin_(d: Dice) -> Item:
    if item := props.model(d, "bin", "otherfurniture", 0.1):
        return item
    top = d.pick(d(0.26, 0.45), d(0.3, 0.5), d(0.55, 0.95))
    width, roundness = 0.14 + top * d(0.3, 0.55), d.pick(1, 0.3, 0.4)
    x, y = span(width), span(width * (1 if roundness == 1 else d(0.65, 1)))
    paint = d.pick(paints.dark, paints.grey, paints.coloured, paints.white)(d)
    item = Item("otherfurniture").turned(x, y, [(d(0.72, 1), 0), (1, top)], paint, roundness)
    if d.chance(0.3):
        return item.turned(
            x, y, [(1.04, top), (0.8, top + d(0.01, 0.08)), (0, top + 0.06)], paint, roundness
        )
    level, liner = top * d(0.2, 0.9), d.pick(paint, paints.white(d), paints.dark(d))
    profile = [(1.04, top - d(0.02, 0.1)), (1.04, top), (0.9, top), (0.75, level), (0, level)]
    return item.turned(x, y, profile, liner, roundness)


def radiator(d: Dice) -> Item:
    width, depth, z = d(0.6, 1.8), d(0.09, 0.25), (d(0.02, 0.15), d(0.5, 0.8))
    if item := props.model(d, "radiator", "otherfurniture", 0.25, (width, depth, z[1])):
        return item
    item, paint = Item("otherfurniture"), d.pick(paints.white, paints.white, paints.grey)(d)
    if d.chance(0.25):  # a long convector in a plain case
        return item.box(span(width * 1.8), span(depth), z, d.pick(paint, paints.board(d)))
    item.box(span(width), span(depth * 0.6), z, paint)
    for x in np.arange(-width / 2, width / 2, d.pick(0.05, 0.08)):
        item.box((x, x + 0.05), span(depth), z, paint)
    return item


def odd_furniture(d: Dice) -> Item:
    if item := props.model(d, "other", "otherfurniture", 0.5):
        return item
    item, paint, x = Item("otherfurniture"), paints.board(d), span(d(1.1, 1.6))
    if d.chance(0.3):  # an upright piano
        item.box(x, (-0.3, 0.05), (0, d(1, 1.3)), paint).box(x, (0, 0.3), (0.6, 0.75), paint)
        return item.legs(x, span(0.58), 0.6, 0.07, paint)
    y, top = span(d(0.35, 0.5)), d(0.4, 0.5)  # a bench
    item.box(x, y, (top - d(0.04, 0.14), top), d.pick(paint, paints.fabric(d)), d(0, 0.3))
    return item.legs(x, y, top - 0.03, 0.06, paint)


def machine(d: Dice) -> Item:
    """A copier, washer or water cooler: as large as a cabinet, but an appliance."""
    if item := props.model(d, "large appliance", "appliance", 0.4):
        return item
    width, depth, top = d(0.4, 0.8), d(0.5, 0.7), d(0.8, 1.05)
    paint = d.pick(paints.white, paints.grey)(d)
    item = Item("appliance").box(span(width), span(depth), (0, top), paint, 0.1)
    item.box(
        span(width * 0.6), span(0.08, depth / 2), (top * 0.35, top * 0.8), paints.dark(d), d(0.1, 1)
    )
    return item.join(props.carton(d, width * 0.7), z=top, turn=d.pick(0, pi))
