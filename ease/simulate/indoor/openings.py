"""Doors, windows and what hangs on walls. The wall's face is y = 0 and the room is at +y."""

from math import pi

import numpy as np

from ease.simulate.indoor import paints, props
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.paints import Paint
from ease.simulate.indoor.shapes import Item, Span, span

WALL_THICKNESS = 0.12


def _surround(
    item: Item, x: Span, y: Span, z: Span, bar: float, paint: Paint, sill: bool = True
) -> Item:
    """A frame that lines an opening and reaches `bar` beyond it."""
    outer = (x[0] - bar, x[1] + bar)
    item.box((outer[0], x[0] + 0.015), y, z, paint).box((x[1] - 0.015, outer[1]), y, z, paint)
    if sill:
        item.box(outer, y, (z[0] - bar, z[0] + 0.015), paint)
    return item.box(outer, y, (z[1] - 0.015, z[1] + bar), paint)


def _leaf(d: Dice, width: float, top: float, paint: Paint) -> Item:
    """A door leaf that reaches from its hinge at the origin along +x."""
    item, style = Item("door"), d.weighted({"flush": 5, "panelled": 3, "glazed": 1.3})
    if style == "glazed":
        side = d(0.12, width * 0.35)
        x, z = (side, width - side), (d.pick(0.25, 1.05), top - 0.2)
        _surround(item, x, span(0.045), (z[0], z[1]), side, paint)
        item.box((0, width), span(0.045), (0.01, z[0]), paint).box(
            (0, width), span(0.045), (z[1], top), paint
        )
        item.box(x, span(0.01), z, paints.grey(d).losing(d(0.5, 1.2)))
    else:
        item.box((0, width), span(0.04), (0.01, top), paint)
    if style == "panelled":
        shade = paint._replace(red=paint.red * 0.9, green=paint.green * 0.9, blue=paint.blue * 0.9)
        for centre in span(width * 0.42, width / 2):
            for z in ((0.2, 0.85), (1.05, top - 0.17)):
                item.box(span(width * 0.28, centre), span(0.056), z, shade)
    item.box(
        (width - 0.16, width - 0.05), span(0.15), span(0.05, d(0.92, 1.05)), paints.metal(d), 0.5
    )
    return item


def door(d: Dice, width: float, top: float, paint: Paint, swing: float) -> Item:
    """A framed door, opened into the room by `swing` radians, or away from it if negative."""
    trim = d.pick(paint, paints.white(d), paints.board(d))
    y = (-WALL_THICKNESS - 0.02, d(0.01, 0.035))
    frame = _surround(Item("door"), span(width), y, (0, top), d(0.04, 0.1), trim, sill=False)
    recess = -WALL_THICKNESS if swing < 0 else -0.02 if swing else d.pick(-0.02, -0.02, -0.09)
    sides = (-1, 1) if width > 1.15 else (d.pick(-1, 1),)
    leaf = _leaf(d, width / len(sides), top, paint)
    # A leaf that stands well open is an object of its own, apart from its frame.
    add = frame.put if swing > 0.5 else frame.join
    for side in sides:
        add(
            leaf,
            side * width / 2,
            recess + 0.06 * (swing > 0),
            0,
            swing if side < 0 else pi - swing,
        )
    if not swing and d.chance(0.12):
        frame.put(props.hanging_cloth(d), z=d(1.5, 1.9))
    return frame


def closet(d: Dice, width: float, top: float, paint: Paint, wall_paint: Paint) -> Item:
    x, y = span(width), (-0.75, -0.01)
    item = Item("wall").box(x, (-0.8, y[0]), (0, top), wall_paint)
    _surround(item, x, y, (0, top), 0.03, wall_paint, sill=False)
    item.put(Item("floor").box(x, (y[0], 0), (-0.1, -0.002), paints.floor(d)))
    shelf = Item("bookshelf").box(x, (y[0], -0.35), span(0.03, 1.72), wall_paint)
    item.put(props.littered(d, shelf, 12))
    clothes = Item("object")
    for centre in np.arange(x[0] + 0.1, x[1] - 0.1, d(0.1, 0.2)):
        clothes.join(props.hanging_cloth(d), centre, -0.45, 1.65, pi / 2 + d.around(0.2))
    item.put(clothes).put(props.heap(d, 0.45), d(*x) * 0.6, -0.45)
    doors = _surround(Item("door"), x, (-0.1, 0.02), (0, top), d(0.02, 0.07), paint, sill=False)
    leaf = _leaf(d, width / 2, top, paint)
    doors.join(leaf, x[0], -0.03).join(leaf, d.pick(0, d(x[0], 0), x[0]), -0.08)
    return item.put(doors)


def reflections(d: Dice, width: float, z: Span) -> Item:
    """The scraps of false surface that a scan leaves behind glass."""
    item = Item()
    for _ in range(d.count(2, 7)):
        scrap = span(d(0.2, 0.7), d(-0.5, 0.5) * width), span(d(0.1, 0.4), -d(0.55, 1.1))
        item.box(*scrap, span(d(0.2, 0.7), d(*z)), paints.anything(d).losing(d(0.3, 0.6)), 0.8)
    return item


def window(d: Dice, width: float, z: Span) -> Item:
    item, x, recess = Item("window"), span(width), -d(0.05, 0.28)
    paint = d.weighted({paints.white: 5, paints.wood: 1, paints.dark: 1.3, paints.grey: 1.3})(d)
    _surround(item, x, (recess - 0.05, d(0.003, 0.025)), z, d.pick(0.005, d(0.04, 0.09)), paint)
    if d.chance(0.6):
        item.box(span(width + 0.1), (recess, d(0.03, 0.12)), (z[0] - 0.02, z[0] + 0.02), paint)
    bar, y = d(0.04, 0.1), (recess - 0.04, recess + 0.02)
    for upright in np.linspace(x[0] + 0.03, x[1] - 0.03, max(1, round(width / d(0.55, 1.3))) + 1):
        item.box(span(bar, upright), y, z, paint)
    for level in np.linspace(z[0] + 0.03, z[1] - 0.03, d.pick(2, 2, 3, 3, 4)):
        item.box(x, y, span(bar, level), paint)
    glass = d.pick(paints.white, paints.grey, paints.dark)(d).losing(
        d.pick(d(0.2, 0.8), d(0.6, 1.1))
    )
    item.box(x, (recess - 0.03, recess - 0.02), z, glass)
    if d.chance(0.55):
        low = z[0] + (z[1] - z[0]) * d.pick(0, 0, d(0, 0.75))
        if d.chance(0.25):  # before the wall it is an object of its own, as a curtain is
            item.put(blind(d, width + d(0.1, 0.3), (low - 0.08, z[1] + 0.1)), y=d(0.05, 0.12))
        else:
            item.join(blind(d, width, (low, z[1])), y=d(recess + 0.04, 0.03))
    if recess < -0.15 and d.chance(0.3):
        props.scatter(d, item, x, (recess, 0.08), z[0] + 0.02)
    return item


def blind(d: Dice, width: float, z: Span, upright: float = 0.2) -> Item:
    """Level slats, or upright ones with the chance `upright`, under a rail."""
    item, x = Item("curtain"), span(width)
    paint = d.pick(paints.white, paints.white, paints.beige, paints.grey, paints.wood)(d)
    item.box(x, span(0.06), (z[1] - d(0.04, 0.14), z[1]), paint)
    if d.chance(upright):
        steps = int(width / d(0.04, 0.06))
        slats = d(0.008, 0.045) * (np.arange(steps) % 2) + d.arrays.normal(0, 0.004, steps)
        paint = paints.streaked(d, paint).losing(d(0, 0.2))
        return item.sheet(np.linspace(*x, steps), slats, np.array(z)[:, None], paint)
    slats = d(0, 0.025) * (np.arange(24) % 2)[:, None]
    return item.sheet(np.array(x), slats, np.linspace(*z, 24)[:, None], paint.losing(d(0, 0.3)))


def curtain(d: Dice, name: str, width: float, z: Span) -> Item:
    steps = max(12, int(width / 0.025))
    x, up = np.linspace(-width / 2, width / 2, steps), np.linspace(0, 1, 5)[:, None]
    phase = np.cumsum(d.arrays.uniform(0.3, 1.7, steps)) * d(0.3, 1.1)
    folds = np.sin(phase + up * d(0, 1.5)) * d(0.015, 0.08) * (1.1 - d(0.1, 0.6) * up)
    y = folds + 0.025 * np.sin(x * d(2, 6) + d(0, 6)) * (1 - up)
    gathered = 1 - d.pick(0, 0, d(0, 0.3)) * np.sin(up * 2.6 + 0.5)
    paint = d.pick(paints.fabric, paints.fabric, paints.white)(d).losing(0)
    return Item(name).sheet(x * gathered, y, z[0] + up * (z[1] - z[0]), paint)


def curtains(d: Dice, width: float, z: Span, drawn: float = 0.55) -> Item:
    """One curtain, with the chance `drawn`, or else a parted pair."""
    if d.chance(drawn):
        drape = blind(d, width, z, 1) if d.chance(0.25) else curtain(d, "curtain", width, z)
        return Item().put(drape, y=0.14)
    panel = width * d(0.14, 0.42)
    item, sheet = Item(), curtain(d, "curtain", panel, z)
    for side in (-1, 1):
        item.put(sheet, side * (width - panel) / 2, 0.14, turn=pi * (side > 0))
    return item.rod((-width / 2, 0.14, z[1]), (width / 2, 0.14, z[1]), 0.03, paints.metal(d))


def picture(d: Dice) -> Item:
    width, height = d.pick((d(0.25, 0.6), d(0.25, 0.7)), (d(0.5, 1.3), d(0.45, 1)))
    depth, centre = d.pick(0.004, d(0.012, 0.05), d(0.02, 0.06)), d(1.25, 1.85)
    item = Item("picture").box(
        span(width), (0, depth), span(height, centre), paints.board(d).losing(0)
    )
    border = d(0, 0.09)
    for layer, paint in enumerate([paints.white(d), paints.printed(d)]):
        item.box(
            span(width - border),
            (0, depth + 0.002 * (layer + 1)),
            span(height - border, centre),
            paint,
        )
        border += d.pick(0, d(0.04, 0.15))
    return item


def wall_thing(d: Dice) -> Item:
    """What hangs on a wall: a board, mirror, screen, coat, or dispenser."""
    kind = d.weighted({"board": 2, "mirror": 1, "screen": 1, "cloth": 2, "small": 4})
    if kind == "cloth":
        return Item().put(props.hanging_cloth(d), z=d(1.2, 1.8))
    if kind == "small":
        z = span(d(0.1, 0.38), d(0.9, 1.7))
        x, depth = span(d(0.08, 0.36)), d(0.02, 0.18)
        item = Item().box(x, (0, depth), z, paints.anything(d), d(0, 0.5))
        apart = depth > props.THINNEST_THING and max(item.size()) > props.SMALLEST_THING
        return item.called("object") if apart else item
    if kind == "mirror":
        return mirror(d, d(0.4, 1))
    if kind == "screen":
        return Item().put(props.screen(d, d(0.8, 1.4)), 0, 0.08, d(1, 1.3))
    x, z = span(d.pick(d(1, 2.6), d(0.8, 4))), (d(0.8, 1.05), d(1.7, 2.15))
    face = d.weighted({paints.white: 5, paints.dark: 1, paints.beige: 1})(d)
    item = Item("whiteboard").box(x, (0, d(0.015, 0.04)), z, face)
    item.box(x, (0, d(0.02, 0.09)), span(0.025, min(z)), paints.grey(d))  # the pen tray
    return _surround(item, x, (0, 0.035), z, 0.015, paints.grey(d))


def mirror(d: Dice, width: float) -> Item:
    x, z = span(width), (d(1, 1.15), d(1.7, 2))
    glass = d.pick(paints.grey, paints.printed)(d).losing(d(0.2, 1))
    item = Item("mirror").box(x, (0, 0.02), z, glass)
    return _surround(item, x, (0, 0.03), z, d(0, 0.04), paints.board(d))
