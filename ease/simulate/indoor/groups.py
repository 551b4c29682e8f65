"""Furniture that stands together: chairs at tables, night stands by beds."""

from math import cos, pi, sin

import numpy as np

from ease.simulate.indoor import casework, paints, props, seating
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.shapes import Item, span


def any_chair(d: Dice) -> Item:
    return d.weighted({seating.side_chair: 5, seating.office_chair: 3, seating.armchair: 1.5})(d)


def _seat(
    d: Dice, group: Item, chair: Item, x: float, y: float, facing: float, mess: float
) -> None:
    """Put a chair at the point (x, y) of a table's edge: pushed under, or left pulled out."""
    back = d(-0.1, 0.15) + mess * d.pick(0, d(0, 0.45))
    x, y = x + back * sin(facing) + d.around(0.02), y - back * cos(facing)
    turn = facing + d.around(0.05 + mess * max(back, 0.05) * 1.8)
    group.put(chair, x, y, 0, turn)
    if d.chance(0.07):
        group.put(d.pick(props.heap, props.bag)(d, 0.35), x, y, 0.47)
    elif d.chance(0.015):
        group.put(props.person(d, sitting=True), x, y, 0, turn)


def dining_set(d: Dice, chair: Item, width: float, depth: float, both_sides: bool = True) -> Item:
    roundness = d.pick(0, 0, 0, 0, 0.3, 0.6) if both_sides else 0
    group = props.littered(d, casework.table(d, width, depth, d(0.71, 0.78), roundness), d(0.5, 4))
    pitch, mess, present = chair.size()[0] + d(0.04, 0.3), d(0, 1), d(0.7, 1.1)
    count = max(1, int(width / pitch))
    places = [(x, depth / 2, pi) for x in (np.arange(count) - (count - 1) / 2) * width / count]
    if both_sides:
        places += [(x, -y, 0) for x, y, _ in places]
        if depth > 0.75 and d.chance(0.55):
            places += [(-width / 2, 0, -pi / 2), (width / 2, 0, pi / 2)]
    for place in places:
        if d.chance(present):
            _seat(d, group, chair, *place, mess)
    return group


def round_set(d: Dice, chair: Item) -> Item:
    width, count, mess = d(0.7, 1.4), d.count(2, 4), d(0, 1)
    group = props.littered(d, casework.table(d, width, width, d(0.7, 0.77), 1), 2)
    for angle in np.linspace(0, 2 * pi, count + (width > 1.15), endpoint=False) + d(0, pi):
        _seat(
            d,
            group,
            chair,
            (width / 2 + 0.05) * sin(angle),
            -(width / 2 + 0.05) * cos(angle),
            angle,
            mess,
        )
    return group


def workplace(d: Dice, chair: Item, overhead: float = 0.4) -> Item:
    """A laden desk for one or two. `overhead` is the chance of shelves above it."""
    seats = d.pick(1, 1, 1, 1, 2)
    width, depth, top = d(0.95, 1.9) if seats == 1 else d(2, 3), d(0.55, 0.85), d(0.7, 0.78)
    group, back, taken = casework.desk(d, width, depth, top), -depth / 2, []
    for centre in (0,) if seats == 1 else span(width / 2):
        screens = d.pick(0, 1, 1, 2) if width / seats > 1.2 else d.pick(0, 1, 1)
        for x in (np.arange(screens) - (screens - 1) / 2) * 0.58 + d.around(0.08):
            screen = props.screen(d, d(0.42, 0.58))
            group.put(screen, centre + x, back / 2, top, d.around(0.15) + x * 0.5)
            taken += [(centre + x + side, back / 2) for side in span(0.3)]
        if screens and d.chance(0.8):
            keys = Item("object").box(span(0.44), span(0.15), (0, 0.03), paints.dark(d))
            group.put(keys, centre, depth / 4, top, d.around(0.1))
        elif laptop := props.model(d, "screen", "screen", 0.4, (0.38, 0.28, 0.28)):
            group.put(laptop, centre, 0, top, d.around(0.3))
        if d.chance(0.85):
            _seat(d, group, chair, centre + d(-0.25, 0.1), depth / 2 + 0.08, pi, d(0.5, 1.5))
    props.scatter(d, group, span(width), span(depth), top, d(5, 14), taken)
    for side in (-1, 1):
        if d.chance(0.4):
            group.put(_under_a_desk(d), side * (width / 2 + d.pick(-0.28, 0.26)), back + 0.28)
    if d.chance(overhead / 3):
        group.merge(casework.hutch(d, width), 0, back, top, 0)
    elif d.chance(overhead):
        shelves = casework.wall_shelves(d, width * d(0.6, 1))
        group.put(shelves, 0, back, top + d(0.5, 0.8))
    if d.chance(0.15):  # a cubicle's partition
        z, paint = (0, d(1.1, 1.7)), d.pick(paints.grey, paints.beige, paints.fabric)(d)
        partition = Item("wall").box(span(width + 0.1), (back - 0.07, back), z, paint)
        group.put(partition.box(span(0.06, -width / 2 - 0.04), span(depth), z, paint))
    return group


def _under_a_desk(d: Dice) -> Item:
    kind = d.weighted({"computer": 3, "drawers": 3, "bin": 2, "loose": 2})
    if kind == "computer":
        return Item("appliance").box(span(0.2), span(0.45), (0, d(0.36, 0.5)), paints.dark(d))
    if kind == "drawers":
        return casework.cupboard(d, 0.4, 0.52, d(0.55, 0.67))
    return casework.bin_(d) if kind == "bin" else d.pick(props.carton, props.bag)(d, 0.4)


def row(d: Dice, items: list[Item], gap: float) -> Item:
    """Items side by side, their backs in line."""
    group, left = Item(), 0.0
    for item in items:
        x, y, _ = item.bounds()
        group.put(item, left - x[0], -y[0] + d(0, gap / 2), 0, d.around(gap / 2))
        left += x[1] - x[0] + gap * d(0.5, 1.5)
    return group


def end_table(d: Dice) -> Item:
    width, top = d(0.4, 0.68), d(0.42, 0.66)
    item = props.littered(d, casework.table(d, width, width, top, d.pick(0, 0, 1)), 4)
    return item.put(props.lamp(d, d(0.4, 0.7)), z=top) if d.chance(0.3) else item


def coffee_table(d: Dice) -> Item:
    return props.littered(
        d, casework.table(d, d(0.7, 1.35), d(0.45, 0.8), d(0.35, 0.5), d.pick(0, 0, 0, 1)), 4
    )


def lounge_set(d: Dice) -> Item:
    """A sofa or a pair of armchairs, with low tables and often more seats facing in."""
    armchair = seating.armchair(d)
    main = seating.sofa(d) if d.chance(0.75) else row(d, [armchair] * d.count(2, 3), d(0.02, 0.3))
    x, y, _ = main.bounds()
    group, front = Item().put(main, -sum(x) / 2, -y[0]), min(y[1] - y[0], 1.05)
    half, cornered = (x[1] - x[0]) / 2, y[1] - y[0] > 1.3
    if d.chance(0.75):
        low = coffee_table(d) if d.chance(0.8) else seating.ottoman(d)
        group.put(low, -0.55 * cornered + d.around(0.1), front + d(0.55, 0.8), 0, d.around(0.06))
    for side in (-1, 1):
        if d.chance(0.25):
            group.put(end_table(d), side * (half + 0.37), 0.38)
        if d.chance(0.25):
            group.put(
                armchair, side * (half + d(0.35, 0.55)), front + d(0.55, 0.9), 0, side * d(1.2, 2)
            )
    return group


def bed_set(d: Dice) -> Item:
    bed = seating.bed(d)
    if d.chance(0.3):
        return Item().put(bed, turn=d.pick(-1, 1) * pi / 2)
    stand = casework.night_stand(d)
    return row(d, [stand] * d.chance(0.6) + [bed] + [stand] * d.chance(0.5), d(0.02, 0.08))
