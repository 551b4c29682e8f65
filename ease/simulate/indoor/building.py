"""Empty rooms, alone or joined, with their doors and windows."""

from ease.simulate.indoor import casework, openings, paints, structure
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.openings import WALL_THICKNESS
from ease.simulate.indoor.paints import Paint
from ease.simulate.indoor.room import Hole, Room, Spot, Wall
from ease.simulate.indoor.shapes import Extent, Item, span


def connect(d: Dice, west: Room, east: Room) -> None:
    """Open the wall between two rooms, with a doorway or along most of its length."""
    shared = min(west.depth, east.depth)
    width = d(0.75, 1) if d.chance(0.5) else shared * d(0.55, 0.95)
    centre = d(width / 2 + 0.02, shared - width / 2 - 0.02)
    top = d(2, 2.1) if width < 1 or d.chance(0.4) else west.height
    for room, wall, along in (
        (west, west.east, centre),
        (east, east.west, east.depth - centre),
    ):
        wall.holes.append(Hole(span(width, along), (0, top)))
        room.kept_clear.append(
            room.box_on(wall, along, Extent(span(width + 0.1), (0, 0.5), (0, top)))
        )
    if width < 1 and d.chance(0.8):
        west.mount(openings.door(d, width, top, paints.board(d), -d(1.3, 1.7)), west.east, centre)


def _outer_spot(
    room: Room, bounds: Extent, inner_walls: list[Wall], corner: float = 0.25
) -> Spot | None:
    spot = room.find_on_wall(bounds, corner=corner)
    return spot if spot and spot.wall in room.walls and spot.wall not in inner_walls else None


def _passage(d: Dice, height: float) -> Item:
    """What shows through an open door."""
    x, y = span(d(2, 4)), (-d(1.1, 2.2), -WALL_THICKNESS - 0.01)
    item = Item("wall").box(x, (y[0] - 0.1, y[0]), (0, height), paints.wall(d))
    return item.put(Item("floor").box(x, y, (-0.1, -0.004), paints.floor(d)))


def add_door(room: Room, paint: Paint, inner_walls: list[Wall]) -> None:
    d = room.d
    width, top = d(0.68, 1) if d.chance(0.85) else d(1.2, 1.8), d(1.98, 2.15)
    swing = d.weighted({0: 7, d(1.2, 1.9): 2, d(0.15, 1.2): 0.7, -d(0.6, 1.7): 1.3, d(2.7, 3): 0.4})
    reach = min(width, 0.95) if swing > 0 else 0.35
    bounds = Extent(span(width + 0.2 + 2 * width * (swing > 2)), (0, reach), (0, top + 0.1))
    if place := _outer_spot(room, bounds, inner_walls):
        wall, along = place
        wall.holes.append(Hole(span(width, along), (0, top)))
        room.kept_clear.append(room.box_on(wall, along, bounds))
        if not swing or d.chance(0.88):  # the rest are bare openings
            room.mount(openings.door(d, width, top, paint, swing), wall, along)
        room.mount(
            Item("floor").box(span(width), (-0.14, 0), (-0.1, 0), paints.floor(d)), wall, along
        )
        if swing and not inner_walls:
            room.mount(_passage(d, room.height), wall, along)


def add_closet(room: Room, paint: Paint, inner_walls: list[Wall]) -> None:
    """A recess full of clothes behind sliding doors, which are often pushed aside."""
    d, width, top = room.d, room.d(1.1, 2.2), room.d(2, 2.2)
    bounds = Extent(span(width + 0.1), (0, 0.3), (0, top))
    if place := _outer_spot(room, bounds, inner_walls):
        place.wall.holes.append(Hole(span(width, place.along), (0, top)))
        room.kept_clear.append(room.box_on(*place, bounds))
        room.mount(openings.closet(d, width, top, paint, room.paint), *place)


def add_curtain_wall(room: Room) -> None:
    """Curtains drawn from ceiling to floor along much of a wall, with furniture before them."""
    d = room.d
    width = d(0.45, 0.95) * d.pick(room.width, room.depth)
    top = min(room.height - d(0.02, 0.3), 3)
    bounds = Extent(span(width), (0, 0.26), (0, top))
    if spot := room.find_on_wall(bounds):
        room.mount(openings.curtains(d, width, (d(0.02, 0.3), top), drawn=0.75), *spot)
        room.solid.append(room.box_on(*spot, bounds))
        room.curtains.append(
            Wall(*spot.wall.point(spot.along - width / 2, 0.26), spot.wall.turn, width)
        )


def add_windows(room: Room, count: int, curtained: float, inner_walls: list[Wall]) -> None:
    d = room.d
    width = d.pick(d(0.6, 1.3), d(0.9, 2), d(1.5, min(3.8, max(room.width, room.depth) - 0.5)))
    z = (d.pick(d(0.7, 1.1), d(0.7, 1.1), d(0.15, 1.3)), min(d(1.95, 2.6), room.height - 0.12))
    item, dressed, heated = openings.window(d, width, z), d.chance(curtained), d.chance(0.3)
    drop = (d.pick(0.04, max(0.04, z[0] - d(0.05, 0.3))), min(z[1] + d(0.05, 0.4), room.height))
    bounds = Extent(span(width + 0.2 + 0.3 * dressed), (0, 0.25), (z[0] - 0.03, z[1]))
    for _ in range(count):
        place = _outer_spot(room, bounds, inner_walls, corner=0)
        if not place:
            continue
        wall, along = place
        wall.holes.append(Hole(span(width, along), z))
        room.kept_clear.append(room.box_on(wall, along, bounds._replace(z=(max(z[0], 1.45), z[1]))))
        room.mount(item, wall, along)
        if d.chance(0.2):
            room.mount(openings.reflections(d, width, z), wall, along)
        if dressed:
            room.mount(openings.curtains(d, width + d(0.2, 0.7), drop), wall, along)
        elif heated and z[0] > 0.75:
            radiator = casework.radiator(d)
            room.mount(radiator, wall, along, 0.02 + max(radiator.bounds().y))
            room.solid.append(
                room.box_on(wall, along, Extent(radiator.bounds().x, (0, 0.25), (0, 0.7)))
            )


def enclose(room: Room) -> None:
    """Build the floor, ceiling and walls, once every hole in them is known."""
    d = room.d
    x, y = (room.x[0] - 0.06, room.x[1] + 0.06), room.y
    floor = Item("floor").box(x, y, (-0.1, 0), paints.floor(d))
    if d.chance(0.3):
        rug = (
            span(min(d(0.6, 2.8), (b - a) * 0.6), d(0.7 * a + 0.3 * b, 0.3 * a + 0.7 * b))
            for a, b in (x, y)
        )
        floor.box(
            next(rug), next(rug), (0, 0.012), d.pick(paints.fabric, paints.printed)(d).losing(0)
        )
    ceiling = Item("ceiling").box(x, y, (room.height, room.height + 0.1), paints.white(d))
    for along in range(1, int(room.width), 2) if d.chance(0.15) else ():  # beams
        ceiling.box(span(0.2, room.x[0] + along), y, span(0.3, room.height), room.paint)
    room.scene.put(floor, z=room.level).put(ceiling, z=room.level)
    skirting = d.pick(None, paints.white(d), paints.board(d))
    for wall in room.walls:
        paint = (
            room.paint
            if d.chance(0.7)
            else d.pick(paints.wall, paints.wall, paints.board)(d).losing(0)
        )
        item = wall.build(room.height, paint, skirting)
        if d.chance(0.08):  # a soffit
            item.box(
                (0, wall.length),
                (0, d(0.2, 0.6)),
                (max(2.25, room.height - 0.4), room.height),
                paint,
            )
        if d.chance(0.4):
            for left, right in wall.stretches():
                item.join(structure.panelling(d, right - left, room.height), left)
        room.mount(item, wall, 0)
