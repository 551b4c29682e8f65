"""Ray casting from a camera carried through the rooms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from math import atan2, cos, dist, pi, sin
from typing import Literal, NamedTuple

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from ease.simulate.indoor import kernels
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.room import Room
from ease.simulate.indoor.shapes import Extent, PaintedMesh, Point

CAPACITY = 150_000  # points
MARGIN = 2.0  # metres recorded beyond the rooms, as seen through doors
BELOW_FLOOR = 0.2
SWEEP_TILTS = (-0.45, -0.05, 0.33)  # radians about the usual pitch


@dataclass(frozen=True)
class Sensor:
    """How a kind of scanner sees. Lengths are in metres."""

    motion: Literal["hand-held", "tripod", "single frame"]
    reach: float
    least_cosine: float  # surfaces seen at a shallower angle give no depth
    smoothing: float  # 0 keeps edges sharp, 1 rounds them over about two cells
    swelling: float  # how far fusion pushes surfaces outwards
    ripple: float
    drift: float
    loss: float  # scales the holes in dark and shiny surfaces


def choose_sensor(d: Dice) -> Sensor:
    camera = Sensor(
        "hand-held",
        reach=d(3, 4.5),
        least_cosine=d(0.12, 0.3),
        smoothing=d(0.35, 0.9),
        swelling=d(0.002, 0.014),
        ripple=d(0.007, 0.028),
        drift=d(0.02, 0.08),
        loss=1,
    )
    phone = replace(
        camera, smoothing=1, swelling=d(0.005, 0.02), ripple=d(0.025, 0.045), drift=d(0.04, 0.12)
    )
    frame = replace(camera, motion="single frame", reach=d(4, 7), smoothing=0.2, swelling=0)
    laser = Sensor("tripod", 12, 0.03, smoothing=0, swelling=0, ripple=0.002, drift=0, loss=0.7)
    return d.weighted({camera: 65, phone: 20, frame: 8, laser: 7})


@dataclass(frozen=True)
class ScannedSurface:
    """One surface point for each cell of a fine grid that some ray ended in."""

    xyz: np.ndarray  # [points, 3]
    normals: np.ndarray  # [points, 3]
    triangle: np.ndarray  # [points]
    shot: np.ndarray  # [points]: the number of the shot that first saw it
    around: kernels.Neighbourhoods
    open_sky: np.ndarray  # [points]: 1 where a random ray, mostly upwards, met nothing nearby


class Shot(NamedTuple):
    eye: Point  # its height is above the room's floor
    rays: np.ndarray  # float32 [rays, 3]


def _standpoint(d: Dice, room: Room) -> tuple[float, float]:
    for _ in range(60):
        x, y = d(room.x[0] + 0.4, room.x[1] - 0.4), d(room.y[0] + 0.4, room.y[1] - 0.4)
        if room.can_stand(x, y):
            break
    return x, y


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return (vectors / np.maximum(lengths, 1e-12)[:, None]).astype(np.float32)


@cache
def _lens(columns: int) -> np.ndarray:
    """The rays of a 60 by 46 degree camera that looks along +x."""
    rows = columns * 3 // 4
    side, up = np.meshgrid(np.linspace(-0.57, 0.57, columns), np.linspace(-0.43, 0.43, rows))
    return _unit(np.dstack([np.ones_like(side), side, up]).reshape(-1, 3))


def _aimed(lens: np.ndarray, yaw: float, pitch: float) -> np.ndarray:
    forward = (cos(yaw) * cos(pitch), sin(yaw) * cos(pitch), sin(pitch))
    above = (-cos(yaw) * sin(pitch), -sin(yaw) * sin(pitch), cos(pitch))
    return lens @ np.array([forward, (-sin(yaw), cos(yaw), 0), above], np.float32)


def _panoramas(d: Dice, room: Room) -> Iterator[Shot]:
    up, around = np.meshgrid(np.linspace(-0.9, 1, 190), np.linspace(0, 2 * pi, 400))
    flat = np.sqrt(1 - up**2)
    rays = _unit(np.dstack([flat * np.cos(around), flat * np.sin(around), up]).reshape(-1, 3))
    for _ in range(3 + int(room.area / 20)):
        yield Shot((*_standpoint(d, room), d(1.3, 1.7)), rays)


def _single_frame(d: Dice, room: Room) -> Iterator[Shot]:
    """A photograph of some piece of furniture, from as near to three metres away as it can be."""
    subject = d.pick(*room.solid) if room.solid else Extent(room.x, room.y, (0, 1))
    x, y = sum(subject.x) / 2, sum(subject.y) / 2
    standpoints = [_standpoint(d, room) for _ in range(6)]
    from_x, from_y = min(standpoints, key=lambda point: abs(dist(point, (x, y)) - 3))
    rays = _aimed(_lens(300), atan2(y - from_y, x - from_x), d(-0.55, -0.05))
    yield Shot((from_x, from_y, d(1.1, 1.7)), rays)


def _sweeps(d: Dice, room: Room) -> Iterator[Shot]:
    """Short sweeps up and down. Some scans never face one side of the room."""
    usual_pitch, heading = d(-0.55, -0.1), d(0, 2 * pi)
    arc = 2 * pi if d.chance(0.75) else d(2.5, 5)
    sweeps = int((9 + min(room.area, 50) * 0.5) * d(0.7, 1.3))
    for sweep in range(sweeps):
        x, y = _standpoint(d, room)
        yaw = heading + arc * sweep / sweeps
        for _ in range(8):  # people step back from a wall to scan it
            ahead_x, ahead_y = x + 1.3 * cos(yaw), y + 1.3 * sin(yaw)
            if room.x[0] < ahead_x < room.x[1] and room.y[0] < ahead_y < room.y[1]:
                break
            x, y = _standpoint(d, room)
        for tilt in SWEEP_TILTS:
            pitch = usual_pitch + tilt + d.around(0.1)
            # A camera that looks down is near what it sees, so fewer rays cover that.
            lens = _lens(48 if pitch < -0.65 else 68 if pitch < -0.3 else 84)
            eye = (x + d.around(0.05), y + d.around(0.05), d(1.2, 1.75))
            yield Shot(eye, _aimed(lens, yaw + d.around(0.35), pitch))


_SHOTS = {"hand-held": _sweeps, "tripod": _panoramas, "single frame": _single_frame}


def _blank_recording(rooms: list[Room], shift: np.ndarray, cell: float) -> kernels.Recording:
    far = (
        max(max(room.x) for room in rooms) + MARGIN,
        max(max(room.y) for room in rooms) + MARGIN,
        max(room.level + room.height for room in rooms) + 0.2,
    )
    grid = np.zeros(((far + shift) / cell).astype(int), np.int32)
    xyz, normals = np.empty((2, CAPACITY, 3), np.float32)
    return kernels.Recording(cell, grid, xyz, normals, np.empty(CAPACITY, np.int32))


def scan(d: Dice, mesh: PaintedMesh, rooms: list[Room], sensor: Sensor) -> ScannedSurface:
    shift = np.array([MARGIN + d(0, 0.1), MARGIN + d(0, 0.1), BELOW_FLOOR + d(0, 0.1)], np.float32)
    corners = mesh.corners.astype(np.float32) + shift  # [triangles, 3, 3], all positive
    embree = EmbreeScene()
    TriangleMesh(embree, corners)
    first, second, third = corners.transpose(1, 0, 2)
    normals = _unit(np.cross(second - first, third - first))
    offsets = np.einsum("ij,ij->i", normals, first)

    cell = float(np.clip(0.023 + sum(room.area for room in rooms) * 0.0004, 0.025, 0.04))
    if sensor.motion == "single frame":
        rooms, cell = rooms[:1], 0.025
    recording, counts = _blank_recording(rooms, shift, cell), [0]
    for room in rooms:
        for position, rays in _SHOTS[sensor.motion](d, room):
            eye = (shift + position + (0, 0, room.level)).astype(np.float32)
            struck = embree.run(np.tile(eye, (len(rays), 1)), rays)
            limits = float(sensor.reach), sensor.least_cosine
            counts.append(
                kernels.record(recording, counts[-1], eye, rays, struck, normals, offsets, *limits)
            )

    count = counts[-1]
    xyz, facing = recording.xyz[:count], recording.normals[:count]
    # Shadows are blurred later, so one probe serves three points that were seen in a row.
    starts = xyz[::3] + facing[::3] * 0.01
    probes = d.arrays.standard_normal(starts.shape, np.float32) * 0.5 + facing[::3] + (0, 0, 0.6)
    distance = embree.run(starts, _unit(probes), query="DISTANCE")
    return ScannedSurface(
        xyz - shift,
        facing,
        recording.triangle[:count],
        shot=np.repeat(np.arange(len(counts) - 1), np.diff(counts)),
        around=kernels.neighbours(xyz, recording.grid, cell),
        open_sky=np.clip(distance / 0.7, 0, 1).repeat(3)[:count],
    )
