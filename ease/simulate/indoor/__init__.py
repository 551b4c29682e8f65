"""Simulated scans of furnished rooms."""

import numpy as np

from ease.core.types import Scene
from ease.simulate.indoor import building, paints
from ease.simulate.indoor.catalogue import Catalogue, load_catalogue
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.furnishing import ROOM_KINDS, decorate
from ease.simulate.indoor.fusion import fuse
from ease.simulate.indoor.labels import BACKGROUND_KINDS, CLASSES
from ease.simulate.indoor.openings import WALL_THICKNESS
from ease.simulate.indoor.room import Room
from ease.simulate.indoor.scanner import choose_sensor, scan
from ease.simulate.indoor.shapes import Item

__all__ = ["BACKGROUND_KINDS", "CLASSES", "simulate"]


def simulate(seed: int, catalogue: Catalogue | None = None) -> Scene:
    """A labelled scan of one to three rooms. The same seed and catalogue give the same scene.

    The default catalogue is sweethome3d-furniture. With `{}`, every shape is generated.
    """
    d = Dice(seed, load_catalogue() if catalogue is None else catalogue)
    scene = Item()
    rooms = _furnished_rooms(d, scene)
    sensor, mesh = choose_sensor(d), scene.mesh()
    return fuse(d, scan(d, mesh, rooms, sensor), sensor, mesh, np.array(scene.labels))


def _furnished_rooms(d: Dice, scene: Item) -> list[Room]:
    """Rooms in a line along x."""
    kinds, rooms = [], list[Room]()
    height, left, door_paint = d(2.35, 3.1), 0.0, paints.board(d).losing(0)
    for _ in range(d.weighted({1: 8, 2: 1.7, 3: 0.3})):
        kinds.append(kind := d.weighted({kind: kind.weight for kind in ROOM_KINDS}))
        rooms.append(Room(d, scene, (left, left + d(*kind.width)), (0, d(*kind.depth)), height))
        left = rooms[-1].x[1] + WALL_THICKNESS
        if len(rooms) > 1:
            building.connect(d, *rooms[-2:])
        if sum(room.area for room in rooms) > 32:
            break
    for index, (kind, room) in enumerate(zip(kinds, rooms, strict=True)):
        inner_walls = [room.walls[3]] * (index > 0) + [room.walls[1]] * (room is not rooms[-1])
        for _ in range(d.pick(0, 0, 1, 1, 2) if room.area > 8 else 0):
            building.add_block(room)
        for _ in range(d.pick(1, 1, 1, 2, 2, 3) if room.area > 11 else 1):
            building.add_door(room, door_paint, inner_walls)
        building.add_windows(room, d.pick(*kind.windows), kind.curtained, inner_walls)
        if d.chance(kind.closet):
            building.add_closet(room, door_paint, inner_walls)
        kind.furnish(room)
        decorate(room, kind.mess)
        building.enclose(room)
    return rooms
