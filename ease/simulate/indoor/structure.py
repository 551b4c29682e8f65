"""What makes a room more than a box: blocks, partitions, slanted walls, and stairs."""

from math import atan2, hypot, pi

import numpy as np

from ease.simulate.indoor import paints
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.room import Room, Slant, Wall
from ease.simulate.indoor.shapes import Extent, Item, span


def reshape(room: Room) -> None:
    """Sometimes cut off corners, or slope a side."""
    d = room.d
    if d.chance(0.14):
        for wall in d.pick([room.south], [room.east], [room.south, room.north]):
            cut_corner(room, wall)
    elif d.chance(0.1):
        add_slope(room, d.pick(*room.walls))


def cut_corner(room: Room, wall: Wall) -> None:
    """An angled wall across the corner where `wall` ends. A long one makes the room a wedge."""
    d = room.d
    back = wall.length * d.pick(d(0.2, 0.5), d(0.7, 1))
    out = room.area / wall.length * d(0.15, 0.42)
    turn = wall.turn + atan2(out, back)
    face = Wall(*wall.point(wall.length - back, 0), turn, hypot(back, out))
    room.mount(face.build(room.height, room.paint, None), face, 0)
    room.faces.append(face)
    room.slants.append(Slant(face, knee=0, run=0))


def add_slope(room: Room, wall: Wall) -> None:
    """A roof that rises from a knee wall, or a wall that leans. Over 45 degrees it is a wall."""
    d = room.d
    knee = d.pick(0, d(0.8, 1.9), d(0.8, 1.9))
    rise = room.height - knee
    reach = d(0.3, 0.9) if knee == 0 else room.area / wall.length * d(0.2, 0.6)
    name, paint = "wall" if rise > reach else "ceiling", d.pick(room.paint, paints.white(d))
    out, up = np.array([[0], [reach]]), np.array([[knee], [room.height]])
    room.mount(Item(name).sheet(np.array([0, wall.length]), out, up, paint), wall, 0)
    room.slants.append(Slant(wall, knee, reach / rise))


def add_block(room: Room) -> None:
    """A pillar, a partition, or a large block in a corner that makes the room an L."""
    d, top = room.d, room.height
    kind = d.weighted({"pillar": 5, "partition": 2, "large": 3 * (room.area > 14)})
    if kind == "large":
        width, depth = d(0.7, room.width * 0.45), d(0.6, room.depth * 0.45)
    elif kind == "partition":
        width, depth = d(0.1, 0.2), d(0.4, min(room.width, room.depth) * 0.4)
        top = d.pick(top, top, d(1, 1.7))
    else:
        width, depth = d(0.25, 1.3), d(0.05, 0.45)
    extent = Extent(span(width), (0, depth), (0, top))
    if spot := room.find_on_wall(extent, corner={"large": 1, "pillar": 0.4}.get(kind, 0)):
        paint = room.paint if d.chance(0.75) else paints.wall(d)
        room.mount(Item("wall").box(*extent, paint), *spot)
        room.solid.append(room.box_on(*spot, extent))
        if kind == "large":
            start = spot.wall.point(spot.along - width / 2, depth)
            room.faces.append(Wall(*start, spot.wall.turn, width))


def flight(d: Dice, steps: int, width: float) -> Item:
    """Stairs that rise along +x to a landing, with a rail on their +y side."""
    rise, tread, paint = d(0.16, 0.2), d(0.24, 0.3), d.pick(paints.floor, paints.board)(d)
    item, y, solid = Item("stairs"), (0, width), d.chance(0.7)
    for step in range(steps):
        top = (step + 1) * rise
        x = (step * tread - 0.02, (step + 1) * tread + 0.5 * (step == steps - 1))
        item.box(x, y, (0 if solid else top - 0.05, top), paint)
    if d.chance(0.7):
        rail, metal, side = Item(), paints.board(d), width - 0.03
        rail.rod((0, side, 1), (steps * tread, side, 1 + steps * rise), 0.05, metal)
        for step in range(0, steps, d.pick(1, 3)):
            along, foot = step * tread, step * rise
            rail.rod((along, side, foot), (along, side, foot + 1), 0.03, metal)
        item.put(rail)
    return item


def add_stairs(room: Room) -> None:
    """Along a wall, or straight up from the room towards it."""
    d = room.d
    width = min(d(0.8, 1.8), min(room.width, room.depth) * 0.5)
    for steps in (d.count(8, 13), d.count(5, 8), 3):
        stairs = Item().put(flight(d, steps, width), turn=d.pick(0, 0, pi, -pi / 2))
        if room.against_wall(stairs, front=0, corner=0.5, flush=True):
            return


def add_columns(room: Room) -> None:
    """The free-standing columns of a hall, which count as wall."""
    d = room.d
    side = span(d(0.3, 0.7))
    column = Item("wall").column(side, side, (0, room.height), room.paint, d.pick(0.1, 1))
    for _ in range(d.count(0, 3)):
        room.on_floor(column)


def panelling(d: Dice, length: float, height: float) -> Item:
    """Wainscot, battens, notices or another finish: parts of a wall that are not objects."""
    item, paint = Item("wall"), d.pick(paints.wall, paints.board, paints.tiles)(d).losing(0)
    style = d.pick("wainscot", "battens", "panel", "band", "notices")
    if style == "band":
        return item.box((0, length), (0, 0.006), (d(0.7, 1.6), d.pick(d(1.7, 2.1), height)), paint)
    if style == "notices":  # sheets of paper, switches and stains
        for _ in range(d.count(2, 8)):
            x, z = span(d(0.08, 0.3), d(0.15, length - 0.15)), span(d(0.08, 0.32), d(0.9, 1.9))
            item.box(x, (0, 0.004), z, d.pick(paints.white, paints.printed)(d))
        return item
    if style == "wainscot":
        top = d(0.8, 1.5)
        item.box((0, length), (0, 0.008), (0, top), paint)
        return item.box((0, length), (0, d(0.01, 0.04)), span(0.06, top), paints.board(d))
    if style == "battens":
        for along in np.arange(0.05, length, d(0.6, 1.5)):
            item.box(span(d(0.02, 0.08), along), (0, 0.012), (0, height), paint)
        return item
    left = d(0, length * 0.6)
    return item.box((left, d(left + length * 0.3, length)), (0, 0.006), (0, height), paint)
