"""Catalogue models, and the clutter that lies on and between the furniture."""

from math import pi

import numpy as np

from ease.simulate.indoor import paints
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.shapes import Item, Point, Span, span


def model(d: Dice, kind: str, name: str, chance: float, size: Point | None = None) -> Item | None:
    """Sometimes a catalogue model, stretched (to `size` if given) and often repainted."""
    if kind not in d.catalogue or not d.chance(chance):
        return None
    chosen = d.pick(*d.catalogue[kind])
    scale = np.array([d.pick(-1, 1) * d(0.88, 1.12), d(0.88, 1.12), d(0.92, 1.08)])
    if size:
        scale = np.divide(size, [np.ptp(axis) for axis in chosen.corners.T])
    paint = np.zeros((len(chosen.colours), len(paints.Paint._fields)), np.float32)
    colours = 0.1 + 0.6 * chosen.colours + 0.2 * chosen.colours.mean(1, keepdims=True)
    paint[:, :3], paint[:, 3:6], paint[:, 7] = colours, colours * 0.8, 8
    if name not in ("toilet", "bathtub", "refrigerator") and d.chance(0.6):
        source = paints.fabric if name in ("chair", "sofa", "bed") else paints.board
        material = (chosen.colours.sum(1) * 997).astype(int) % 3
        paint = np.array([source(d), source(d), paints.anything(d)], np.float32)[material]
    return Item(name).triangles(chosen.corners * scale, paint)


def heap(d: Dice, size: float) -> Item:
    """Clothes, a bag or a soft toy."""
    item, paint = Item(), paints.fabric(d)
    for _ in range(d.count(1, 4)):
        x, y = (span(size * d(0.4, 1), d.around(size / 6)) for _ in "xy")
        item.box(x, y, (-0.02, size * d(0.2, 0.9)), paint, d(0.5, 1), d.around(0.3))
        paint = paints.fabric(d) if d.chance(0.4) else paint
    return item


def carton(d: Dice, size: float) -> Item:
    """A box, an appliance or a stack of them."""
    item, z = Item(), 0.0
    for _ in range(d.pick(1, 1, 2, 3)):
        height = size * d(0.12, 0.8)
        paint = d.pick(paints.beige, paints.anything, paints.printed)(d)
        block = Item().box(span(size * d(0.7, 1.1)), span(size * d(0.5, 0.9)), (0, height), paint)
        item.join(block, z=z, turn=d.around(0.2))
        z += height
    return item


def bottle(d: Dice, size: float) -> Item:
    width, height = span(size * d(0.25, 0.6)), size * d(0.5, 1.2)
    profile = [(d(0.6, 1), 0), (1, height * 0.6), (d(0.3, 1), height), (0, height)]
    return Item().turned(width, width, profile, paints.anything(d))


def papers(d: Dice, size: float) -> Item:
    paint = d.pick(paints.white, paints.printed, paints.dark)(d)
    return Item().box(span(size * 1.2), span(size * d(0.5, 1)), (0, d(0.005, 0.06)), paint)


def lamp(d: Dice, height: float) -> Item:
    shade, paint = span(d(0.22, 0.42)), paints.anything(d)
    item = Item().column(span(0.2), span(0.2), (0, 0.03), paint)
    item.rod((0, 0, 0), (0, 0, height - 0.1), d(0.02, 0.06), paint)
    return item.turned(
        shade, shade, [(1, height - d(0.15, 0.3)), (d(0.5, 1), height)], paints.white(d)
    )


def plant(d: Dice, height: float) -> Item:
    pot = span(0.12 + height * 0.18)
    item = Item().turned(pot, pot, [(0.7, 0), (1, height / 4), (0, height / 4)], paints.anything(d))
    centres = d.arrays.normal((0, 0, 0.65), (0.13, 0.13, 0.16), (120, 1, 3)) * height
    green = paints.Paint(d(0.15, 0.35), d(0.3, 0.5), d(0.1, 0.25), 0.1, 0.17, 0.08)
    return item.triangles(centres + d.arrays.normal(0, 0.055, (120, 3, 3)), green)


def screen(d: Dice, width: float) -> Item:
    paint, foot = paints.dark(d), d(0.05, 0.18)
    item = Item().box(span(width * 0.4), span(0.18), (0, 0.02), paint)
    item.rod((0, -0.03, 0), (0, -0.03, foot + 0.1), 0.06, paint)
    z = (foot, foot + width * d(0.56, 0.7))
    return item.box(span(width), span(d(0.03, 0.07)), z, paint.losing(d(0, 0.6)), lean=d(0, 0.1))


def pillow(d: Dice, width: float) -> Item:
    z = (0, d(0.28, 0.45))
    return Item().box(
        span(width), span(d(0.14, 0.24)), z, paints.fabric(d), d(0.5, 0.8), d(0.2, 0.8)
    )


def hanging_cloth(d: Dice) -> Item:
    """A towel or coat whose top is at z = 0."""
    z = (-d(0.4, 1), 0)
    return Item().box(span(d(0.25, 0.55)), (0, d(0.05, 0.2)), z, paints.fabric(d), d(0.2, 0.8))


def small_thing(d: Dice) -> Item:
    make = d.weighted({carton: 3, bottle: 3, papers: 3, heap: 1.5, plant: 0.4})
    return model(d, "clutter", "clutter", 0.35) or make(d, d(0.12, 0.36))


def floor_thing(d: Dice) -> Item:
    if d.chance(0.14):
        return plant(d, d(0.6, 1.7)) if d.chance(0.5) else lamp(d, d(1.3, 1.8))
    if d.chance(0.2):
        return littered(d, carton(d, d(0.4, 0.65)), 10).put(heap(d, 0.4), d.around(0.25), 0.25)
    return model(d, "large clutter", "clutter", 0.25) or d.pick(heap, carton)(d, d(0.28, 0.6))


def scatter(d: Dice, item: Item, x: Span, y: Span, z: float, per_square_metre: float = 6) -> Item:
    """Leave small things on a surface of `item`."""
    area = (x[1] - x[0]) * (y[1] - y[0])
    for _ in range(min(12, int(area * per_square_metre * d(0, 1) ** 1.2 * 2.8 + d(0, 1)))):
        place = d(x[0] + 0.1, x[1] - 0.1), d(y[0] + 0.1, y[1] - 0.1)
        item.put(small_thing(d), *place, z, d.pick(d.around(0.1), d(-pi, pi)))
    return item


def littered(d: Dice, item: Item, per_square_metre: float = 6) -> Item:
    x, y, z = item.bounds()
    return scatter(d, item, x, y, z[1], per_square_metre)
