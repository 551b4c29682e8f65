"""Catalogue models, and the loose things that lie on and between the furniture."""

from collections.abc import Sequence
from math import dist, pi

import numpy as np

from ease.simulate.indoor import paints
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.shapes import Item, Point, Span, span

SMALLEST_THING = 0.2  # metres. Anything whose longest side is shorter is clutter
THINNEST_THING = 0.04  # what lies flatter than this is a part of the surface under it
MOST_ON_A_SURFACE = 10
KEEP_THEIR_COLOURS = {"toilet", "bathtub", "refrigerator", "plant", "screen", "person", "appliance"}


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
    paint[:, paints.RED : paints.OTHER_RED] = colours
    paint[:, paints.OTHER_RED : paints.PATTERN] = colours * 0.8
    paint[:, paints.FREQUENCY] = 8
    if name not in KEEP_THEIR_COLOURS and d.chance(0.6):
        source = paints.fabric if name in ("chair", "sofa", "bed") else paints.board
        material = (chosen.colours.sum(1) * 997).astype(int) % 3
        paint = np.array([source(d), source(d), paints.anything(d)], np.float32)[material]
    return Item(name).triangles(chosen.corners * scale, paint)


def heap(d: Dice, size: float) -> Item:
    """Clothes, a blanket or a soft toy."""
    item, paint = Item("object"), paints.fabric(d)
    for _ in range(d.count(1, 4)):
        x, y = (span(size * d(0.4, 1), d.around(size / 6)) for _ in "xy")
        item.box(x, y, (-0.02, size * d(0.2, 0.9)), paint, d(0.5, 1), d.around(0.3))
        paint = paints.fabric(d) if d.chance(0.4) else paint
    return item


def carton(d: Dice, size: float) -> Item:
    """A box, closed or open."""
    x, y, top = span(size * d(0.7, 1.2)), span(size * d(0.55, 0.9)), size * d(0.35, 0.85)
    paint = d.pick(paints.beige, paints.wood, paints.anything, paints.printed)(d)
    if d.chance(0.75):
        return Item("box").box(x, y, (0, top), paint)
    level = top * d(0.2, 0.8)
    return Item("box").turned(x, y, [(1, 0), (1, top), (0.94, level), (0, level)], paint, 0.1)


def cartons(d: Dice, size: float) -> Item:
    """A stack of boxes, each an object of its own."""
    item, z = Item(), 0.0
    for _ in range(d.pick(1, 1, 2, 3)):
        box = carton(d, size * d(0.8, 1.1))
        item.put(box, d.around(0.03), d.around(0.03), z, d.around(0.2))
        z += max(box.bounds().z)
    return item


def books(d: Dice, size: float) -> Item:
    """A pile, or a row of spines."""
    paint = paints.printed(d)._replace(pattern=paints.STRIPES, frequency=d(8, 20))
    width, top = d.pick((size, d(0.05, 0.2)), (size * d(1, 2), d(0.2, 0.32)))
    return Item("object").box(span(width), span(d(0.16, 0.25)), (0, top), paint, 0, d.around(0.1))


def bag(d: Dice, size: float) -> Item:
    """A backpack, a holdall or a suitcase."""
    if item := model(d, "bag", "bag", 0.2):
        return item
    paint, top = d.pick(paints.dark, paints.fabric)(d), size * d(0.7, 1.3)
    x, y, lean = span(size * d(0.65, 1)), span(size * d(0.4, 0.6)), d(0, 0.35)
    item = Item("bag").box(x, y, (-0.02, top), paint, d(0.2, 0.8), lean)
    item.box(span(size * 0.55), (0, max(y) + 0.05), (0.02, top * 0.6), paint, 0.6, lean)
    return item.rod((0, -lean * top, top - 0.05), (0.05, -lean * top, top + 0.08), 0.04, paint)


def small_appliance(d: Dice, size: float) -> Item:
    """A microwave, printer or coffee maker."""
    if item := model(d, "appliance", "appliance", 0.35):
        return item
    width, depth, top = size * d(0.8, 1.6), d(0.25, 0.42), d(0.2, 0.38)
    paint = d.pick(paints.white, paints.grey, paints.dark)(d)
    item = Item("appliance").box(span(width), span(depth), (0, top), paint, d(0, 0.25))
    front = span(d.pick(0.02, 0.15), depth / 2)
    return item.box(span(width * 0.65), front, (top * 0.2, top * d(0.4, 0.85)), paints.dark(d))


def person(d: Dice, sitting: bool = False) -> Item:
    if not sitting and (item := model(d, "person", "person", 0.5)):
        return item
    item, shirt, trousers = Item("person"), paints.fabric(d), paints.fabric(d)
    skin, hip = paints.wood(d), 0.55 if sitting else d(0.8, 0.95)
    shoulder, lap = hip + d(0.48, 0.58), 0.45 * sitting
    item.box(span(d(0.36, 0.48)), span(d(0.22, 0.3)), (hip - 0.1, shoulder + 0.04), shirt, 0.6)
    item.box(span(0.17), span(0.2, 0.02), (shoulder + 0.02, shoulder + 0.28), skin, 0.9)
    for side in (-1, 1):
        knee = (side * 0.12, lap + d.around(0.04), 0.52)
        elbow = (side * d(0.24, 0.3), d(-0.05, 0.12), shoulder - 0.3)
        hand = (side * d(0.1, 0.28), d(0.05, 0.35), shoulder - d(0.3, 0.55))
        item.rod((side * 0.1, 0, hip), knee, 0.14, trousers)
        item.rod(knee, (side * 0.13, lap + d.around(0.08), 0), 0.11, trousers)
        item.rod((side * 0.2, 0, shoulder - 0.03), elbow, 0.09, shirt).rod(elbow, hand, 0.07, skin)
    return item


def bottle(d: Dice, size: float) -> Item:
    width, height = span(size * d(0.25, 0.6)), size * d(0.5, 1.2)
    profile = [(d(0.6, 1), 0), (1, height * 0.6), (d(0.3, 1), height), (0, height)]
    return Item("object").turned(width, width, profile, paints.anything(d))


def papers(d: Dice, size: float) -> Item:
    paint = d.pick(paints.white, paints.printed, paints.dark)(d)
    return Item().box(span(size * 1.2), span(size * d(0.5, 1)), (0, d(0.005, 0.03)), paint)


def lamp(d: Dice, height: float) -> Item:
    if item := model(d, "large lamp" if height > 0.9 else "lamp", "lamp", 0.3):
        return item
    shade, paint = span(d(0.22, 0.42)), paints.anything(d)
    item = Item("lamp").column(span(0.2), span(0.2), (0, 0.03), paint)
    item.rod((0, 0, 0), (0, 0, height - 0.1), d(0.02, 0.06), paint)
    return item.turned(
        shade, shade, [(1, height - d(0.15, 0.3)), (d(0.5, 1), height)], paints.white(d)
    )


def plant(d: Dice, height: float) -> Item:
    if item := model(d, "large plant" if height > 0.8 else "plant", "plant", 0.35):
        return item
    pot = span(0.12 + height * 0.18)
    item = Item("plant").turned(
        pot, pot, [(0.7, 0), (1, height / 4), (0, height / 4)], paints.anything(d)
    )
    centres = d.arrays.normal((0, 0, 0.65), (0.13, 0.13, 0.16), (120, 1, 3)) * height
    green = paints.Paint(d(0.15, 0.35), d(0.3, 0.5), d(0.1, 0.25), 0.1, 0.17, 0.08)
    return item.triangles(centres + d.arrays.normal(0, 0.055, (120, 3, 3)), green)


def screen(d: Dice, width: float) -> Item:
    paint, foot = paints.dark(d), d(0.05, 0.18)
    item = Item("screen").box(span(width * 0.4), span(0.18), (0, 0.02), paint)
    item.rod((0, -0.03, 0), (0, -0.03, foot + 0.1), 0.06, paint)
    z = (foot, foot + width * d(0.56, 0.7))
    return item.box(span(width), span(d(0.03, 0.07)), z, paint.losing(d(0, 0.6)), lean=d(0, 0.1))


def pillow(d: Dice, width: float) -> Item:
    z = (0, d(0.28, 0.45))
    return Item("pillow").box(
        span(width), span(d(0.14, 0.24)), z, paints.fabric(d), d(0.5, 0.8), d(0.2, 0.8)
    )


def hanging_cloth(d: Dice) -> Item:
    """A towel or coat whose top is at z = 0."""
    z = (-d(0.4, 1), 0)
    return Item("object").box(
        span(d(0.25, 0.55)), (0, d(0.05, 0.2)), z, paints.fabric(d), d(0.2, 0.8)
    )


def small_thing(d: Dice) -> Item:
    """Something for a table top."""
    makers = {carton: 2, bottle: 2.5, papers: 3, books: 2, heap: 1, bag: 0.4, small_appliance: 0.4}
    make = d.weighted(makers | {plant: 0.4, lamp: 0.2})
    item = model(d, "object", "object", 0.25) or make(d, d(0.14, 0.4) + 0.15 * (make is lamp))
    return item if max(item.size()) > SMALLEST_THING else item.called("clutter")


def floor_thing(d: Dice) -> Item:
    if d.chance(0.14):
        return plant(d, d(0.6, 1.7)) if d.chance(0.5) else lamp(d, d(1.3, 1.8))
    if d.chance(0.12):
        return littered(d, carton(d, d(0.45, 0.7)), 10)
    make = d.weighted({bag: 3, cartons: 3, heap: 2, bottle: 0.7, pillow: 0.3})
    return (
        model(d, "large object", "object", 0.18)
        or model(d, "box", "box", 0.04)
        or make(d, d(0.3, 0.6))
    )


def scatter(
    d: Dice,
    item: Item,
    x: Span,
    y: Span,
    z: float,
    per_square_metre: float = 6,
    taken: Sequence[Span] = (),
) -> Item:
    """Leave small things on a surface of `item`, apart from each other and the `taken` places."""
    (left, right), (back, front), places = x, y, list(taken)
    expected = (right - left) * (front - back) * per_square_metre * d(0, 1) ** 1.2 * 2.8
    for _ in range(min(MOST_ON_A_SURFACE, int(expected + d(0, 1)))):
        place = d(left + 0.12, right - 0.12), d(back + 0.1, front - 0.12)
        if any(dist(place, other) < 0.24 for other in places):
            continue
        places.append(place)
        thing = small_thing(d)
        add = item.join if max(thing.bounds().z) < THINNEST_THING else item.put
        add(thing, *place, z, d.pick(d.around(0.1), d.around(0.1), d(-pi, pi)))
    return item


def littered(d: Dice, item: Item, per_square_metre: float = 6) -> Item:
    x, y, z = item.bounds()
    return scatter(d, item, x, y, z[1], per_square_metre)
