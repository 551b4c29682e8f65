"""Ray casting from a camera carried through the rooms."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import cos, pi, sin

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from ease.simulate.indoor import kernels
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.room import Room
from ease.simulate.indoor.shapes import Mesh

MOST_POINTS = 400_000
MARGIN = 2.4  # metres recorded beyond the rooms, as seen through doors
BELOW_FLOOR = 0.2


@dataclass(frozen=True)
class Sensor:
    """How a kind of scanner sees. Lengths are in metres."""

    panoramic: bool
    reach: float
    least_cosine: float  # surfaces seen at a shallower angle give no depth
    smoothing: float  # 0 keeps edges sharp, 1 rounds them over about two cells
    swelling: float  # how far fusion pushes surfaces outwards
    ripple: float
    drift: float
    loss: float  # scales the holes in dark and shiny surfaces


def choose_sensor(d: Dice) -> Sensor:
    kind = d.weighted({"depth camera": 8, "phone": 1, "laser": 1})
    if kind == "laser":
        return Sensor(True, 12, 0.03, 0, 0, 0.002, 0, 0.7)
    if kind == "phone":
        return Sensor(
            False, d(3.5, 5), 0.12, 1, d(0.005, 0.02), d(0.025, 0.045), d(0.04, 0.12), 0.8
        )
    return Sensor(
        False,
        d(3, 4.5),
        d(0.12, 0.3),
        d(0.5, 1),
        d(0.002, 0.014),
        d(0.007, 0.028),
        d(0.02, 0.08),
        1,
    )


@dataclass(frozen=True)
class Hits:
    """One surface point for each cell of a fine grid that some ray ended in."""

    xyz: np.ndarray
    normals: np.ndarray
    triangle: np.ndarray
    neighbours: np.ndarray  # see kernels.neighbours
    open_sky: np.ndarray  # 1 where a random ray, mostly upwards, met nothing nearby


def _standpoint(d: Dice, room: Room) -> tuple[float, float]:
    for _ in range(20):
        x, y = d(room.x[0] + 0.4, room.x[1] - 0.4), d(room.y[0] + 0.4, room.y[1] - 0.4)
        if room.can_stand(x, y):
            break
    return x, y


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return (vectors / np.maximum(lengths, 1e-12)[:, None]).astype(np.float32)


def _panoramas(d: Dice, room: Room) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    up, around = np.meshgrid(np.linspace(-0.9, 1, 270), np.linspace(0, 2 * pi, 560))
    flat = np.sqrt(1 - up**2)
    rays = _unit(np.dstack([flat * np.cos(around), flat * np.sin(around), up]).reshape(-1, 3))
    for _ in range(3 + int(room.area / 12)):
        yield np.array([*_standpoint(d, room), d(1.3, 1.7)]), rays


def _frames(d: Dice, room: Room) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Short sweeps of a 60 by 46 degree camera. Some scans never face one side of the room."""
    side, up = np.meshgrid(np.linspace(-0.57, 0.57, 104), np.linspace(-0.43, 0.43, 80))
    lens = _unit(np.dstack([np.ones_like(side), side, up]).reshape(-1, 3))
    usual_pitch, heading = d(-0.62, -0.15), d(0, 2 * pi)
    arc = 2 * pi if d.chance(0.75) else d(2.5, 5)
    sweeps = int((10 + room.area * 0.7) * d(0.6, 1.4))
    for sweep in range(sweeps):
        x, y = _standpoint(d, room)
        yaw = heading + arc * sweep / sweeps
        for _ in range(8):  # people step back from a wall to scan it
            ahead = x + 1.3 * cos(yaw), y + 1.3 * sin(yaw)
            if room.x[0] < ahead[0] < room.x[1] and room.y[0] < ahead[1] < room.y[1]:
                break
            x, y = _standpoint(d, room)
        for tilt in (-0.5, -0.15, 0.05, 0.33):
            turn, pitch = yaw + d.around(0.35), usual_pitch + tilt + d.around(0.1)
            forward = (cos(turn) * cos(pitch), sin(turn) * cos(pitch), sin(pitch))
            above = (-cos(turn) * sin(pitch), -sin(turn) * sin(pitch), cos(pitch))
            rotation = np.array([forward, (-sin(turn), cos(turn), 0), above], np.float32)
            yield np.array([x + d.around(0.06), y + d.around(0.06), d(1.2, 1.75)]), lens @ rotation


def scan(d: Dice, mesh: Mesh, rooms: list[Room], sensor: Sensor) -> Hits:
    shift = np.array([MARGIN + d(0, 0.1), MARGIN + d(0, 0.1), BELOW_FLOOR + d(0, 0.1)], np.float32)
    corners = mesh.corners.astype(np.float32) + shift
    embree = EmbreeScene()
    TriangleMesh(embree, corners)
    normals = _unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    planes = np.column_stack([normals, np.einsum("ij,ij->i", normals, corners[:, 0])])

    area = sum(room.area for room in rooms)
    cell = float(np.clip(0.018 + area * 0.00033, 0.02, 0.032)) * (1.12 if sensor.panoramic else 1)
    far = (
        rooms[-1].x[1] + MARGIN,
        max(room.y[1] for room in rooms) + MARGIN,
        rooms[0].height + 0.2,
    )
    grid = np.zeros(((far + shift) / cell).astype(int), np.int32)
    points, triangle = np.empty((MOST_POINTS, 6), np.float32), np.empty(MOST_POINTS, np.int32)
    limits, count = np.array([0.35, sensor.reach, sensor.least_cosine]), 0
    for room in rooms:
        for position, rays in (_panoramas if sensor.panoramic else _frames)(d, room):
            eye = (position + shift).astype(np.float32)
            struck = embree.run(np.tile(eye, (len(rays), 1)), rays)
            count = kernels.record(
                eye, rays, struck, planes, limits, grid, cell, points, triangle, count
            )

    xyz, normals = points[:count, :3].copy(), points[:count, 3:].copy()
    probes = _unit(d.arrays.standard_normal((count, 3), np.float32) * 0.5 + normals + (0, 0, 0.6))
    distance = embree.run(xyz + normals * 0.01, probes, query="DISTANCE")
    table = kernels.neighbours(xyz, grid, cell)
    return Hits(xyz - shift, normals, triangle[:count], table, np.clip(distance / 0.7, 0, 1))
