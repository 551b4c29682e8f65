"""What each kind of room holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import pi

from ease.simulate.indoor import casework, fittings, groups, openings, props, seating, structure
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.room import Room
from ease.simulate.indoor.shapes import Item, Span

Maker = Callable[[Dice], Item]
Placer = Callable[[Item], bool]


def _insist(make: Callable[[], Item], place: Placer, attempts: int = 6) -> bool:
    """Try a few designs, since the first may be too large for the space."""
    return any(place(make()) for _ in range(attempts))


def _one_of(d: Dice, *places: Placer) -> Placer:
    return d.pick(*places)


def _line_walls(room: Room, expected: dict[Maker, float]) -> None:
    """Stand about the expected number of each thing by the walls, some as a row of twins."""
    d = room.d
    for make, number in expected.items():
        for _ in range(int(number * d(0.4, 1.8) * max(1, room.area / 18) + d(0, 1))):
            twins = d.chance(0.18) and room.against_wall(
                groups.row(d, [make(d)] * d.pick(2, 2, 3), d(0.03, 0.12)), 0.1
            )
            if not twins:
                _insist(partial(make, d), partial(room.against_wall, front=0.1), attempts=2)


def _dining(room: Room, chair: Item) -> Item:
    d = room.d
    return (
        groups.round_set(d, chair)
        if d.chance(0.3)
        else groups.dining_set(d, chair, d(0.8, 2), d(0.7, 1.05))
    )


def _bedroom(room: Room) -> None:
    d = room.d
    for _ in range(1 + (room.area > 16 and d.chance(0.35))):
        _insist(lambda: groups.bed_set(d), room.against_wall)
    for _ in range(d.pick(0, 1, 1, 2)):
        _add_desks(room, groups.any_chair(d), attempts=2)
    _line_walls(
        room,
        {
            casework.cabinet: 1.4,
            casework.bookshelf: 0.5,
            casework.television: 0.3,
            seating.armchair: 0.3,
            seating.ottoman: 0.2,
            fittings.refrigerator: 0.08,
            seating.sofa: 0.1,
        },
    )


def _lounge(room: Room) -> None:
    d = room.d
    if room.area > 20 and d.chance(0.3):
        _kitchen(room)
    if d.chance(0.4):
        _insist(lambda: seating.sofa(d), _one_of(d, room.against_wall, room.on_floor))
    for _ in range(1 + int(room.area / 16 * d(0.3, 1.3))):
        _insist(
            lambda: groups.lounge_set(d),
            _one_of(d, room.against_wall, room.against_wall, room.on_floor),
        )
    for _ in range(d.count(0, 2)):
        room.against_wall(d.pick(seating.sofa, seating.armchair)(d), 0.1)
    if d.chance(0.5):
        _insist(lambda: _dining(room, seating.side_chair(d)), room.on_floor)
    armchair = seating.armchair(d)
    for _ in range(d.count(0, int(room.area / 7))):
        room.on_floor(armchair, squared=d.chance(0.5))
    if d.chance(0.25):
        _add_desks(room, groups.any_chair(d))
    _line_walls(
        room,
        {
            casework.television: 0.6,
            casework.bookshelf: 0.6,
            casework.cabinet: 0.6,
            groups.end_table: 0.7,
            seating.ottoman: 0.3,
            casework.odd_furniture: 0.4,
        },
    )


def _desks(d: Dice, chair: Item, overhead: float) -> Item:
    desks = [groups.workplace(d, chair, overhead) for _ in range(d.pick(1, 1, 1, 1, 2))]
    return groups.row(d, desks, 0.02)


def _add_desks(room: Room, chair: Item, attempts: int = 3) -> None:
    """By a wall, or else in the open. Only the first design has shelves, which windows rule out."""
    d = room.d
    for attempt in range(attempts):
        desks = _desks(d, chair, 0.55 * (attempt == 0))
        if room.against_wall(desks, 0) or (attempt > 0 and room.on_floor(desks)):
            return


def _office(room: Room) -> None:
    d = room.d
    chair = seating.office_chair(d)
    for _ in range(1 + int(room.area / 6 * d(0.4, 1.2))):
        _add_desks(room, chair if d.chance(0.7) else groups.any_chair(d))
    if d.chance(0.35):
        room.on_floor(_dining(room, groups.any_chair(d)))
    _line_walls(
        room,
        {
            casework.cabinet: 1.5,
            casework.bookshelf: 1,
            groups.any_chair: 1,
            casework.machine: 0.3,
            seating.sofa: 0.15,
            casework.bin_: 0.6,
        },
    )


def _meeting_room(room: Room) -> None:
    d = room.d
    chair = d.pick(seating.office_chair, seating.side_chair)(d)
    longest = max(room.width, room.depth) - 1.7
    _insist(lambda: groups.dining_set(d, chair, longest * d(0.4, 1), d(0.8, 1.5)), room.on_floor)
    for _ in range(d.count(0, 3)):
        room.on_floor(chair, squared=False)
    for _ in range(d.count(0, 2)):
        room.against_wall(groups.row(d, [chair] * d.count(1, 5), d(0.02, 0.2)), 0.1)
    _line_walls(room, {casework.cabinet: 0.6, groups.end_table: 0.4, casework.television: 0.2})


def _classroom(room: Room) -> None:
    """Many alike tables: a classroom, canteen or reading room."""
    d = room.d
    chair, width, depth, rows = groups.any_chair(d), d(0.7, 2), d(0.5, 0.9), d.chance(0.45)
    if rows:
        across = max(1, int((room.width - 0.8) / (width + 0.15)))
        line = groups.row(
            d,
            [groups.dining_set(d, chair, width, depth, False) for _ in range(across)],
            d(0.01, 0.15),
        )
        block, pitch = Item(), line.size()[1] + d(0.05, 0.4)
        for index in range(max(1, min(4, int((room.depth - 1.5) / pitch)))):
            block.put(line, d.around(0.04), index * pitch)
        x, y, _ = block.bounds()
        if room.on_floor(Item().put(block, -sum(x) / 2, -sum(y) / 2)):
            return
    circular = d.chance(0.3)
    for _ in range(int(room.area / 5)):
        room.on_floor(
            groups.round_set(d, chair)
            if circular
            else groups.dining_set(d, chair, width, depth + 0.15)
        )
    _line_walls(room, {casework.cabinet: 0.6, casework.bookshelf: 0.6, casework.bin_: 0.8})


def _library(room: Room) -> None:
    d = room.d
    shelf = casework.shelves(d, d(1.5, 3), d(0.28, 0.38), d(1.2, 2.2))
    stack = Item("bookshelf").join(shelf, y=0.17).join(shelf, y=-0.17, turn=pi)
    for _ in range(d.count(0, 2)):
        room.on_floor(stack)
    room.on_floor(_dining(room, groups.any_chair(d)))
    _line_walls(room, {casework.bookshelf: 3.5, seating.armchair: 1, casework.cabinet: 0.5})


def _kitchen(room: Room) -> None:
    d = room.d
    fitted, longest = fittings.Fitted(d), min(4.2, max(room.width, room.depth))

    def fit(item: Item) -> bool:
        return room.against_wall(item, 0.5, corner=0.7, flush=True)

    cornered = d.chance(0.35) and fit(fitted.corner(d(1.5, longest - 0.3), d(1.2, 2.1)))
    if not cornered:
        _insist(lambda: fitted.run(d(1.3, longest), True, d.chance(0.45), d.chance(0.85)), fit)
    _insist(lambda: fittings.refrigerator(d), partial(room.against_wall, front=0.1))
    if d.chance(0.7):
        _insist(lambda: fitted.run(d(0.7, longest * 0.8), False, d.chance(0.6), d.chance(0.7)), fit)
    if room.area > 13 and d.chance(0.3):
        island, stool = fitted.run(d(1.1, 2)), seating.stool(d)
        for index in range(d.count(0, 3)):
            island.put(stool, 0.5 * (index - 1), -0.3)
        room.on_floor(island)
    elif room.area > 9 and d.chance(0.3):
        room.against_wall(Item().put(fitted.bar(d(1.1, 2)), turn=pi / 2), 0, flush=True)
    if d.chance(0.8):
        place = _one_of(d, room.on_floor, room.against_wall)
        _insist(lambda: _dining(room, seating.side_chair(d)), place)
    _line_walls(room, {casework.bin_: 0.8, casework.cabinet: 0.3})


def _bathroom(room: Room) -> None:
    d = room.d
    if d.chance(0.8):
        _insist(
            lambda: fittings.bathtub(d, min(room.depth - 0.02, d(1.35, 1.8))),
            partial(room.against_wall, front=0.1, corner=0.9, flush=True),
        )
    for _ in range(1 + (room.area > 8)):
        _insist(lambda: fittings.toilet(d), lambda item: room.against_wall(item, 0.1))
    fitted = fittings.Fitted(d, bathroom=True)

    def washstand() -> Item:
        item = fitted.run(d(0.6, 1.5), sink=True) if d.chance(0.6) else fittings.washbasin(d)
        return item.put(openings.mirror(d, item.size()[0] * 0.85)) if d.chance(0.8) else item

    _insist(washstand, lambda item: room.against_wall(item, 0.2, flush=True))
    for _ in range(d.count(0, 3)):
        room.hang(Item().put(props.hanging_cloth(d), z=d(1.1, 1.6)))
    _line_walls(room, {casework.bin_: 0.4, casework.night_stand: 0.15})


def _hallway(room: Room) -> None:
    d = room.d
    for _ in range(d.count(0, 2)):
        room.against_wall(groups.row(d, [groups.any_chair(d)] * d.count(1, 4), d(0.03, 0.3)))
    if d.chance(0.4):
        room.against_wall(
            groups.dining_set(d, groups.any_chair(d), d(0.8, 1.8), d(0.5, 0.8), False), 0
        )
    if d.chance(0.2):
        room.against_wall(fittings.Fitted(d).run(d(1.2, 2.8), uppers=d.chance(0.6)), flush=True)
    _line_walls(
        room,
        {
            casework.odd_furniture: 0.7,
            casework.bin_: 1,
            casework.cabinet: 0.7,
            casework.machine: 0.5,
            groups.end_table: 0.5,
            seating.sofa: 0.25,
        },
    )


def _corridor(room: Room) -> None:
    _line_walls(room, {casework.bin_: 0.6, casework.odd_furniture: 0.3, casework.cabinet: 0.3})


def _hall(room: Room) -> None:
    """A tall lobby with columns, a reception counter and scattered seats."""
    d = room.d
    structure.add_columns(room)
    if d.chance(0.5):
        room.on_floor(fittings.Fitted(d).bar(d(1.8, 4)))
    for _ in range(d.count(0, 2)):
        room.on_floor(groups.lounge_set(d))
    for _ in range(d.pick(0, 0, 1, 3)):
        room.on_floor(props.person(d), squared=False)
    _hallway(room)


def _store(room: Room) -> None:
    """A copy room, laundry or store."""
    d = room.d
    if d.chance(0.6):
        run = fittings.Fitted(d).run(d(1.2, 2.6), d.chance(0.3), uppers=d.chance(0.7))
        room.against_wall(run, flush=True)
    _line_walls(room, {casework.machine: 1.5, casework.bookshelf: 1, casework.cabinet: 0.7})


@dataclass(frozen=True)
class RoomKind:
    furnish: Callable[[Room], None]
    weight: float
    width: Span
    depth: Span
    curtained: float = 0.1  # the chance that its windows have curtains
    mess: float = 0.35  # the most loose things per square metre of floor
    closet: float = 0.04
    windows: tuple[int, ...] = (0, 1, 1, 2, 2, 3)
    doors: tuple[int, ...] = (1, 1, 1, 2, 2, 3)
    height: Span = (2.35, 3.1)
    stairs: float = 0.02


ROOM_KINDS = (
    RoomKind(_bedroom, 17, (3.2, 6), (3, 5), curtained=0.6, mess=1.1, closet=0.4),
    RoomKind(_lounge, 17, (3.6, 7.5), (3.2, 5.8), curtained=0.5, mess=0.6, stairs=0.08),
    RoomKind(_office, 19, (3, 7), (2.7, 5.2), curtained=0.15, mess=0.9),
    RoomKind(_kitchen, 16, (2.7, 5.6), (2.3, 4.4), curtained=0.2, windows=(0, 1, 1)),
    RoomKind(_bathroom, 14, (2.3, 3.6), (1.55, 2.8), windows=(0, 0, 1), stairs=0),
    RoomKind(_meeting_room, 7, (4.2, 7.5), (3.6, 5.5), curtained=0.2, mess=0.15),
    RoomKind(_classroom, 5, (5, 8), (4.2, 6.2), mess=0.1),
    RoomKind(_library, 2, (4, 7), (3.5, 5.5)),
    RoomKind(_hallway, 4, (4.5, 10), (1.8, 3.4), stairs=0.5),
    RoomKind(_corridor, 3, (7, 15), (1.4, 2.4), mess=0.1, windows=(0, 0, 1), doors=(2, 4, 6)),
    RoomKind(_hall, 3, (7, 11), (5.5, 8), mess=0.1, doors=(2, 3, 4), height=(3, 5), stairs=0.6),
    RoomKind(_store, 3, (2.5, 5), (2.2, 3.6), mess=1.3, windows=(0, 0, 1)),
)
UPSTAIRS = RoomKind(_bedroom, 0, (2.6, 3.8), (2.4, 3.2), curtained=0.4, height=(2.2, 2.5))


def decorate(room: Room, mess: float) -> None:
    """What every room has: bins, pictures, and loose things on the walls and floor."""
    d = room.d
    _line_walls(room, {casework.bin_: 0.6, casework.radiator: 0.1})
    picture = openings.picture(d)
    for _ in range(d.pick(0, 0, 1, 2, 3, 4) if room.area > 7 else d.pick(0, 0, 0, 1)):
        room.hang(picture if d.chance(0.5) else openings.picture(d))
    for _ in range(d.count(1, 5)):
        room.hang(openings.wall_thing(d))
    if d.chance(0.25):
        room.hang(Item().put(casework.wall_shelves(d, d(0.6, 1.6)), z=d(1.1, 1.5)))
    room.kept_clear[:] = [box for box in room.kept_clear if max(box.z) > 1.9]
    if room.area > 9 and d.chance(0.5):
        room.on_floor(groups.any_chair(d), squared=False)
    if room.area > 9 and d.chance(0.06):
        room.on_floor(props.person(d), squared=False)
    for _ in range(int(room.area * mess * d(0.15, 1) + d(0, 1))):
        if d.chance(0.7):
            room.against_wall(props.floor_thing(d), 0)
        else:
            room.on_floor(props.floor_thing(d), squared=False)
