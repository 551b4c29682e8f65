"""One scene from start to end: build, furnish, scan and fuse."""

import numpy as np

from ease.core.types import Scene
from ease.simulate.indoor import building, paints, structure
from ease.simulate.indoor.catalogue import Catalogue, load_catalogue
from ease.simulate.indoor.damage import damage
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.furnishing import ROOM_KINDS, UPSTAIRS, RoomKind, decorate
from ease.simulate.indoor.fusion import fuse
from ease.simulate.indoor.labels import number_objects
from ease.simulate.indoor.openings import WALL_THICKNESS
from ease.simulate.indoor.paints import Paint
from ease.simulate.indoor.room import Room, Wall
from ease.simulate.indoor.scanner import choose_sensor, scan
from ease.simulate.indoor.shapes import Item

FEWEST_POINTS = 3000
ENOUGH_AREA = 28  # square metres, after which no room is added
UPPER_STOREY_CHANCE = 0.04


def simulate(seed: int, catalogue: Catalogue | None = None) -> Scene:
    """A labelled scan of one to four rooms. The same seed and catalogue give the same scene.

    The default catalogue is sweethome3d-furniture. With `{}`, every shape is generated.
    """
    d = Dice(seed, load_catalogue() if catalogue is None else catalogue)
    while True:  # a single frame may show nothing but a wall
        everything = Item()
        rooms = _furnished_rooms(d, everything)
        sensor, mesh = choose_sensor(d), everything.mesh()
        surface = scan(d, mesh, rooms, sensor)
        if len(surface.xyz) < FEWEST_POINTS:
            continue
        cloud, owner = fuse(d, surface, sensor, mesh)
        scene = damage(d, Scene(cloud, owner, np.array(everything.labels, np.int32)[owner]))
        scene = number_objects(scene)
        if len(scene.cloud) >= FEWEST_POINTS and scene.instance.max() >= 0:
            return scene


def _furnished_rooms(d: Dice, scene: Item) -> list[Room]:
    """Rooms in a line along x, sometimes with a small one above the first."""
    kinds, rooms = list[RoomKind](), list[Room]()
    left, door_paint = 0.0, paints.board(d).losing(0)
    for _ in range(d.weighted({1: 8, 2: 1.7, 3: 0.3})):
        kinds.append(kind := d.weighted({kind: kind.weight for kind in ROOM_KINDS}))
        height = rooms[0].height if rooms else d(*kind.height)
        rooms.append(Room(d, scene, (left, left + d(*kind.width)), (0, d(*kind.depth)), height))
        left += rooms[-1].width + WALL_THICKNESS
        if len(rooms) > 1:
            building.connect(d, *rooms[-2:])
        if sum(room.area for room in rooms) > ENOUGH_AREA:
            break
    first, last = rooms[0], rooms[-1]
    upstairs = first.area > 14 and d.chance(UPPER_STOREY_CHANCE)
    for kind, room in zip(kinds, rooms, strict=True):
        inner_walls = [room.west] * (room is not first) + [room.east] * (room is not last)
        if d.chance(kind.stairs) or (upstairs and room is first):
            structure.add_stairs(room)
        _fit_out(room, kind, door_paint, inner_walls)
    if upstairs:
        x, y = (0, d(*UPSTAIRS.width)), (0, d(*UPSTAIRS.depth))
        rooms.append(Room(d, scene, x, y, d(*UPSTAIRS.height), level=first.height + 0.25))
        _fit_out(rooms[-1], UPSTAIRS, door_paint, [])
    return rooms


def _fit_out(room: Room, kind: RoomKind, door_paint: Paint, inner_walls: list[Wall]) -> None:
    d = room.d
    if not inner_walls and not room.solid and room.area > 9:
        structure.reshape(room)
    for _ in range(d.pick(0, 1, 1, 2, 3) if room.area > 8 else 0):
        structure.add_block(room)
    for _ in range(d.pick(*kind.doors) if room.area > 11 else 1):
        building.add_door(room, door_paint, inner_walls)
    if d.chance(kind.curtained / 3):
        building.add_curtain_wall(room)
    building.add_windows(room, d.pick(*kind.windows), kind.curtained, inner_walls)
    if d.chance(kind.closet):
        building.add_closet(room, door_paint, inner_walls)
    kind.furnish(room)
    decorate(room, kind.mess)
    building.enclose(room)
