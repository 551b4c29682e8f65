"""Vehicles, poles, fences and the clutter that belongs to no class."""

import math
from itertools import pairwise

import numpy as np

from ease.simulate.aerial.buildings import WALLS
from ease.simulate.aerial.site import CLUTTER, FENCE, OPAQUE, POLE, VEHICLE, WIRE, Plot, Site

_PAINT = [
    (230, 230, 230),
    (170, 172, 176),
    (34, 34, 38),
    (92, 96, 102),
    (160, 40, 40),
    (44, 70, 130),
]
_STONE = [(150, 146, 138), (184, 178, 166), (108, 102, 94)]
_WINDOW = (42, 48, 58)


def _footing(site: Site, plot: Plot) -> tuple[float, float]:
    """The ground's height under a plot and its grade along it."""
    back, front = (site.ground(*plot.at(end * plot.length, 0)) for end in (-0.5, 0.5))
    return (back + front) / 2, (front - back) / plot.length


def vehicle(site: Site, place: Plot, lorries: float = 0.03, on: float | None = None) -> None:
    """A car, van, bus or lorry facing along the plot, if there is room or `on` a deck's level."""
    if not site.holds(place.x, place.y):
        return
    rng, draw = site.rng, site.rng.random()
    if draw < lorries:
        length, width, height = rng.uniform(7, 16), 2.5, rng.uniform(2.9, 3.9)
    elif draw < lorries + 0.15:
        length, width, height = rng.uniform(4.8, 6.8), 2.0, rng.uniform(1.9, 2.7)
    else:
        length, width, height = rng.uniform(3.6, 5), rng.uniform(1.65, 1.9), rng.uniform(1.4, 1.75)
    plot = place.part(0, 0, length, width, rng.normal(0, 0.04) + math.pi * rng.integers(2))
    z, grade = _footing(site, plot) if on is None else (on, 0)
    if on is None and (abs(grade) > 0.25 or not site.claim(plot.grown(0.1))):
        return
    owner, paint = (
        site.new(VEHICLE),
        site.pick(_PAINT[:1] if height > 1.9 and draw < 0.12 else _PAINT),
    )
    waist = z + min(0.6 * height, 1.15)
    site.block(owner, plot, z + 0.25, waist, paint, grade=grade)
    for u in (-0.3 * length, 0.3 * length):  # the wheels
        site.block(owner, plot.part(u, 0, 0.6, width), z + grade * u, z + grade * u + 0.3, _WINDOW)
    if length > 7:
        parts = [(length / 2 - 1, 2.0, 0.85 * height), (-1.2, length - 2.4, height)]
        for u, size, top in parts if rng.random() < 0.7 else [(0, length, 3.1)]:
            lift, part = grade * u, plot.part(u, 0, size, width)
            site.block(owner, part, waist + lift, z + top + lift, paint, grade=grade)
        return
    share = 0.85 if height > 1.9 else rng.uniform(0.6, 0.78)
    cabin = plot.part(-0.4 * (1 - share) * length, 0, share * length, width)
    rake = 2.5 if height > 1.9 else 0.85
    site.block(owner, cabin, waist, z + height, _WINDOW, pitch=4, end_pitch=rake, grade=grade)
    roof = cabin._replace(length=cabin.length - 2 * (z + height - waist) / rake, width=width - 0.3)
    site.block(owner, roof, z + height - 0.1, z + height + 0.02, paint, grade=grade)


def poles(site: Site, line: Plot) -> None:
    """Street lamps, or utility poles with their wires, along the plot's length."""
    rng = site.rng
    height, gap, wired = rng.uniform(4.5, 12), rng.uniform(16, 32), rng.random() < 0.5
    colour, tops = site.pick(_STONE), []
    for u in np.arange(rng.uniform(0, gap) - line.length / 2, line.length / 2, gap):
        post = line.part(u, 0, 0.35, 0.35)  # as wide as it seems to a laser beam
        top = site.ground(post.x, post.y) + height
        tops.append((u, top))
        if site.terrain.wet[site.cell(post.x, post.y)]:
            continue
        owner = site.new(POLE)
        site.block(owner, post, top - height - 0.5, top, colour)
        site.block(owner, post.part(0, 0 if wired else 0.7, 0.45, 1.8), top - 0.25, top, colour)
    if wired:
        wires(site, line, tops, np.linspace(-0.7, 0.7, rng.integers(1, 4)), 0.75)


def wires(
    site: Site, line: Plot, hooks: list[tuple[float, float]], offsets: np.ndarray, sag: float
) -> None:
    """A wire at each of the `offsets` in v, hung from hooks that are given as (u, z)."""
    owner, opacity = site.new(WIRE), site.rng.uniform(0.3, 0.9)
    width = site.rng.uniform(0.15, 0.3)  # as wide as it seems to a laser beam
    for (start, first), (end, last) in pairwise(hooks):
        pieces = 3 + int((end - start) / 15)
        share, length = np.linspace(0, 1, pieces + 1), (end - start) / pieces
        heights = first + (last - first) * share - 4 * sag * share * (1 - share)
        for piece, (back, front) in enumerate(pairwise(heights)):
            z, grade = (back + front) / 2, (front - back) / length
            for v in offsets:
                wire = line.part(start + (piece + 0.5) * length, v, length, width)
                if site.holds(wire.x, wire.y, length):
                    site.block(owner, wire, z - 0.05, z, _WINDOW, grade=grade, opacity=opacity)


def train(site: Site, track: Plot, level: float) -> None:
    """Coupled carriages, which are one vehicle."""
    owner, paint, length = site.new(VEHICLE), site.pick(_PAINT), site.rng.uniform(12, 26)
    eave = level + site.rng.uniform(2.8, 3.7)
    for u in np.arange(-track.length / 2, track.length / 2, length):
        carriage = track.part(u, 0, length - 0.7, track.width)
        site.block(owner, carriage, level + 0.5, eave, paint)
        site.block(owner, carriage, eave, eave + 0.45, paint, pitch=0.7)


def boat(site: Site, plot: Plot) -> None:
    """A hull with a narrow bow and a cabin, if nothing else lies there."""
    for other in site.moorings:
        u, v = plot.local(other.x, other.y)
        if abs(u) < (plot.length + min(other.length, 20)) / 2 and abs(v) < other.length / 2:
            return
    site.moorings.append(plot)
    rng, owner, water = site.rng, site.new(VEHICLE), site.ground(plot.x, plot.y)
    deck, paint = water + rng.uniform(0.4, 1.2), site.pick(_PAINT)
    for shortened, narrowed in ((0, 0.3), (0.1, 0.7), (0.25, 1)):
        size = (1 - shortened) * plot.length, narrowed * plot.width
        site.block(owner, plot.part(-shortened * plot.length / 2, 0, *size), water, deck, paint)
    cabin = plot.part(-0.1 * plot.length, 0, rng.uniform(0.2, 0.6) * plot.length, 0.7 * plot.width)
    site.block(owner, cabin, deck, deck + rng.uniform(0.1, 0.6) * plot.width, site.pick(_PAINT))


def fence(site: Site, line: Plot) -> None:
    """A fence or garden wall that follows the ground and stops at whatever is in its way."""
    rng = site.rng
    height, colour = rng.uniform(0.9, 2.3), site.pick(WALLS + _STONE)
    opacity = 1 if rng.random() < 0.5 else rng.uniform(0.3, 0.9)
    count, width = (
        math.ceil(line.length / (6 * site.grid.cell)),
        rng.uniform(0.2, 0.5) if opacity == 1 else 0.22,
    )
    step = line.length / count
    panels = [line.part((i + 0.5) * step - line.length / 2, 0, step, width) for i in range(count)]
    for panel in [panel for panel in panels if site.is_free(panel.x, panel.y)]:
        owner, (z, grade) = site.new(FENCE), _footing(site, panel)
        site.block(owner, panel, z - 0.3, z + height, colour, grade=grade, opacity=opacity)
        site.join(owner, panel)


def odds_and_ends(site: Site, area: Plot, count: int, largest: float = 2.2) -> None:
    """Bins, benches, parasols, pallets, bales and heaps."""
    rng = site.rng
    for _ in range(count):
        plot = area.somewhere(rng, rng.uniform(0.5, largest), rng.uniform(0.5, 0.7 * largest))
        if site.is_free(plot.x, plot.y):
            z, pitch = site.ground(plot.x, plot.y), rng.choice([0.8, 20, 20])
            top, colour = z + rng.uniform(0.4, 1.5), site.pick(_PAINT + _STONE)
            site.block(site.new(CLUTTER), plot, z - 0.2, top, colour, pitch=pitch, end_pitch=pitch)


def rocks_and_logs(site: Site, rocks: int, logs: int) -> None:
    rng, owner, colour = site.rng, site.new(CLUTTER), site.pick(_STONE)
    half = site.grid.half_side
    rocks, logs = (min(site.scaled(count), 2 * count) for count in (rocks, logs))
    for x, y in rng.uniform(-half, half, (rocks, 2)):
        size = min(rng.lognormal(-0.3, 0.6), 3)
        centres = rng.normal((x, y, site.ground(x, y)), (size / 2, size / 2, size / 6), (3, 3))
        site.puff(owner, centres, size, size * rng.uniform(0.4, 0.9), OPAQUE, colour)
    for x, y in rng.uniform(-half, half, (logs, 2)):
        log = Plot(x, y, rng.uniform(0, math.pi), rng.uniform(3, 20), rng.uniform(0.3, 1))
        z, grade = _footing(site, log)
        site.block(owner, log, z, z + log.width, colour, pitch=4, grade=grade + rng.normal(0, 0.03))
