"""Public works: canals, bridges, railways and power lines. They are built before the rest."""

import math
from itertools import pairwise

import numpy as np

from ease.simulate.aerial import props
from ease.simulate.aerial.site import BRIDGE, FENCE, POLE, Plot, Site
from ease.simulate.aerial.streets import PAVING, road

_STEEL, _BALLAST = (128, 132, 136), (122, 112, 102)
_GAUGE, _TRACK_WIDTH = 1.5, 4.2


def _route(site: Site, width: float) -> Plot:
    """A straight strip that passes near the middle of the tile and leaves it at both ends."""
    return site.anywhere(0.45 * site.grid.half_side, site.span, width)


def _grade(site: Site, strip: Plot, level: float, batter: float) -> None:
    """Cut and fill to `level`, with side slopes that rise by `batter` per metre."""
    u, v = strip.local(site.grid.axis[:, None], site.grid.axis)
    beyond = np.maximum(np.abs(v) - strip.width / 2, 0) * batter
    past_end = np.abs(u) > strip.length / 2
    height = site.terrain.height
    height[:] = np.where(past_end, height, np.clip(height, level - beyond, level + beyond))


def _waterway(site: Site, strip: Plot, level: float, batter: float) -> None:
    _grade(site, strip, level, batter)
    wet = np.zeros_like(site.taken)
    wet[site.cells(strip)] = True
    site.terrain.flood(site.rng, wet, level)
    site.taken |= wet


def _moor_boats(site: Site, strip: Plot) -> None:
    for _ in range(site.count(0, 9)):
        length = min(site.rng.uniform(4, 18), 2 * strip.width)
        u, side = site.rng.uniform(-1, 1) * site.grid.half_side, site.rng.choice([-1, 1])
        width = min(1 + length / 5, strip.width / 3)
        props.boat(site, strip.part(u, side * (strip.width - width - 1) / 2, length, width))


def _deck(site: Site, deck: Plot, level: float, hump: float = 0) -> None:
    """A deck with railings and piers, and sometimes a truss overhead."""
    rng, owner, colour = site.rng, site.new(BRIDGE), site.pick(PAVING)
    thick = min(rng.uniform(0.3, 1.8), deck.width / 5)
    rail, opacity = rng.uniform(0.7, 1.3), rng.choice([0.3, 0.6, 1])
    truss = rng.uniform(3, 7) * (rng.random() < 0.15 and not hump)
    pieces = max(round(deck.length / rng.uniform(5, 14)), 3)
    length, ends = deck.length / pieces, np.linspace(-1, 1, pieces + 1)
    for index, (back, front) in enumerate(pairwise(level + hump * (1 - ends**2))):
        piece = deck.part((index + 0.5) * length - deck.length / 2, 0, length + 0.05, deck.width)
        z, grade = (back + front) / 2, (front - back) / length
        site.block(owner, piece, z - thick, z, colour, grade=grade)
        for side in (-0.5, 0.5):
            edge = piece.part(0, side * (deck.width - 0.3), length, 0.3)
            site.block(owner, edge, z, z + rail, _STEEL, grade=grade, opacity=opacity)
            if truss:
                site.block(owner, edge, z + truss, z + truss + 0.4, _STEEL)
                site.block(owner, edge, z, z + truss + 0.2, _STEEL, opacity=0.2)
        joint = piece.part(length / 2, 0, 1, 0.8 * deck.width)
        if truss:
            site.block(owner, joint._replace(length=0.4), z + truss, z + truss + 0.3, _STEEL)
        if index % 2 and index < pieces - 1:
            site.block(owner, joint, site.ground(joint.x, joint.y) - 2, front - thick, colour)


def canal(site: Site, strip: Plot) -> None:
    """Water between upright quays, with boats and mostly a small bridge."""
    rng, quay = site.rng, site.ground(strip.x, strip.y)
    _grade(site, strip.grown(3), quay, 0.2)
    _waterway(site, strip, quay - rng.uniform(0.6, 3), 20)
    if rng.random() < 0.6:
        u = rng.uniform(-0.7, 0.7) * site.grid.half_side
        deck = strip.part(u, 0, strip.width + 1, rng.uniform(2, 10), math.pi / 2)
        _deck(site, deck, quay + 0.05, rng.uniform(0, 0.08) * strip.width)
        site.moorings.append(deck)
    _moor_boats(site, strip)


def harbour(site: Site) -> None:
    width = site.rng.uniform(10, 1.5 * site.grid.half_side + 10)
    canal(site, _route(site, width))


def _catenary(site: Site, line: Plot, level: float) -> None:
    rng, gap = site.rng, site.rng.uniform(30, 55)
    posts = np.arange(-line.length / 2 - rng.uniform(0, gap), line.length / 2 + gap, gap)
    sides = (-0.5, 0.5) if line.width > _TRACK_WIDTH else (0.5,)
    for u in posts:
        owner = site.new(POLE)
        for side in sides:
            site.block(owner, line.part(u, side * line.width, 0.4, 0.4), level, level + 8, _STEEL)
        site.block(owner, line.part(u, 0, 0.35, line.width), level + 7, level + 7.4, _STEEL)
    for height, sag in ((5.5, 0.05), (6.9, 1.1)):
        props.wires(site, line, [(u, level + height) for u in posts], _track_centres(line), sag)


def _track_centres(line: Plot) -> np.ndarray:
    return np.arange(_TRACK_WIDTH / 2, line.width, _TRACK_WIDTH) - line.width / 2


def _tracks(site: Site, line: Plot, level: float) -> None:
    rng = site.rng
    for v in _track_centres(line):
        if rng.random() < 0.2:
            props.train(site, line.part(rng.uniform(-30, 30), v, rng.uniform(20, 120), 3), level)
    if rng.random() < 0.7:
        _catenary(site, line, level)


def railway(site: Site) -> None:
    """One to four tracks on ballast: level, in a cutting or on an embankment."""
    line = _route(site, _TRACK_WIDTH * site.count(1, 5))
    level = site.ground(line.x, line.y) + site.rng.choice([0.5, site.rng.uniform(-6, 7)])
    _grade(site, line.grown(1), level, site.rng.uniform(0.5, 0.9))
    site.cover(line.grown(1), site.pick([_BALLAST]))
    site.taken[site.cells(line.grown(3))] = True
    for v in _track_centres(line):
        for side in (-0.5, 0.5):
            rail = line.part(0, v + side * _GAUGE, line.length, 0.12)
            site.block(0, rail, level, level + 0.15, _STEEL)
    _tracks(site, line, level)


def motorway(site: Site) -> None:
    """A wide road in a cutting or on an embankment, between crash barriers."""
    line = _route(site, site.rng.uniform(8, 28))
    level = site.ground(line.x, line.y) + site.rng.uniform(-5, 7)
    _grade(site, line.grown(1.5), level, site.rng.choice([0.5, 0.7, 8]))
    road(site, line, 0.2)
    for side in (-0.5, 0.5):
        barrier = line.part(0, side * (line.width + 1), line.length, 0.25)
        site.block(site.new(FENCE), barrier, level + 0.4, level + 0.8, _STEEL)


def bridge(site: Site) -> None:
    """A road, path or railway over a river, a road or a dry valley."""
    rng, half = site.rng, site.grid.half_side
    below = _route(site, rng.uniform(4, 0.8 * half + 4))
    under = rng.choice(["water", "road", "valley"], p=[0.45, 0.3, 0.25])
    carries = rng.choice(["road", "path", "railway"], p=[0.6, 0.2, 0.2])
    widths = {"road": rng.uniform(5, 20), "path": rng.uniform(1.8, 4)}
    width = widths.get(carries, _TRACK_WIDTH * site.count(1, 3))
    clearance = rng.uniform(*{"water": (1.5, 12), "road": (5, 8), "valley": (5, 28)}[under])
    # What is not dug out below is made up by embankments.
    floor = site.ground(below.x, below.y) - clearance * rng.choice([1, rng.uniform(0.1, 1)])
    level, batter = floor + clearance, rng.choice([0.6, 0.9, 1.4, 1.4 if clearance > 9 else 10])
    length = below.width + 2 * clearance / batter + 1
    way = below.part(0, 0, site.span, width, rng.normal(math.pi / 2, 0.15))
    _grade(site, way.grown(0.5), level, rng.choice([0.55, 0.7, 0.7, 6]))
    site.cover(way, site.pick([_BALLAST] if carries == "railway" else PAVING))
    if under == "water":
        _waterway(site, below, floor, batter)
        site.moorings.append(way)
        _moor_boats(site, below)
    else:
        _grade(site, below, floor, batter)
        if under == "road":
            road(site, below, 0.2)
    site.taken[site.cells(way.grown(2))] = True
    _deck(site, way._replace(length=length), level + 0.03, (carries == "path") * rng.random())
    if carries == "railway":
        _tracks(site, way, level)
    elif carries == "road":
        for u in np.arange(-half, half, 9):
            if rng.random() < 0.2:
                props.vehicle(site, way.part(u, rng.choice([-0.22, 0.22]) * width, 1, 1), on=level)


def _pylon(site: Site, foot: Plot, top: float, arms: np.ndarray, reach: float) -> None:
    """A lattice, as tapering frames that stop some of the rays."""
    owner, ground = site.new(POLE), site.ground(foot.x, foot.y)
    for z in np.arange(ground + 2, top, 2.2):
        side = 0.9 + (foot.width - 0.9) * ((top - z) / (top - ground)) ** 1.5
        frame = foot.part(0, 0, side, side)
        for face in (frame, frame.turned()):
            for v in (-side / 2, side / 2):
                site.block(owner, face.part(0, v, side, 0.25), z - 2.2, z, _STEEL, opacity=0.35)
    for z in arms:
        site.block(owner, foot.part(0, 0, 1, 2 * reach), z, z + 1, _STEEL, opacity=0.6)
    site.taken[site.cells(foot.grown(2))] = True


def power_line(site: Site) -> None:
    """Conductors between pylons, of which the tile may hold none, mostly over a cleared strip."""
    rng = site.rng
    height, reach = rng.uniform(16, 48), rng.uniform(2.5, 9)
    line, gap = _route(site, 2 * reach), height * rng.uniform(4, 7)
    first = rng.uniform(-1, 1) * (0.5 * site.grid.half_side if rng.random() < 0.6 else gap / 2)
    posts = first + gap * np.arange(-2, 3)
    tops = [site.ground(*line.at(u, 0)) + height for u in posts]
    drops = height * (0.1 + 0.12 * np.arange(site.count(1, 4)))
    for u, top in zip(posts, tops, strict=True):
        if abs(u) < site.span / 2:
            _pylon(site, line.part(u, 0, height / 6, height / 6), top, top - drops, reach)
    sag, phases = height * rng.uniform(0.08, 0.22), np.linspace(-reach, reach, site.count(2, 5))
    props.wires(site, line, list(zip(posts, tops, strict=True)), np.zeros(1), 0.8 * sag)
    for drop in drops:
        hooks = [(u, top - drop - 0.5) for u, top in zip(posts, tops, strict=True)]
        props.wires(site, line, hooks, phases, sag)
    if rng.random() < 0.75:
        site.treeless[site.cells(line.grown(5))] = True
