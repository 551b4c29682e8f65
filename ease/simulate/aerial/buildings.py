"""Buildings: wings with roofs, and what is fixed to them."""

import math
from typing import Literal, NamedTuple

import numpy as np

from ease.simulate.aerial.site import BUILDING, STEEP, Plot, Site

Roof = Literal["gable", "hip", "flat", "shed", "mansard", "barrel"]

_TILES = [(168, 108, 84), (140, 96, 82), (186, 134, 106), (112, 88, 78), (78, 80, 88), (58, 58, 62)]
_SHEETS = [(150, 150, 150), (208, 208, 204), (96, 98, 102), (160, 150, 134), (104, 124, 140)]
_ODD = [(82, 112, 88), (104, 116, 76), (150, 66, 56), (70, 100, 150)]
WALLS = [(214, 204, 184), (226, 224, 218), (160, 104, 84), (156, 150, 140), (124, 98, 74)]
_GLASS = (44, 52, 72)
_BARE_ROOF_SHARE = 0.3  # of flat ones: no parapet and no plant


class Style(NamedTuple):
    roof: Roof
    pitch: float
    overhang: float
    colour: np.ndarray
    walls: np.ndarray
    opacity: float = 1  # of a pitched roof: less for glass


def style(site: Site, roofs: tuple[Roof, ...], pitch: tuple[float, float] = (0.3, 1.25)) -> Style:
    rng = site.rng
    roof = roofs[rng.integers(len(roofs))]
    palette = _SHEETS if roof in ("flat", "barrel") or rng.random() < 0.2 else _TILES
    colour = site.pick(_ODD if rng.random() < 0.06 else palette)
    return Style(roof, rng.uniform(*pitch), rng.uniform(0.05, 0.8), colour, site.pick(WALLS))


def _flat_roof(site: Site, owner: int, plot: Plot, eave: float, look: Style) -> None:
    rng = site.rng
    if min(plot.length, plot.width) < 6 or rng.random() < _BARE_ROOF_SHARE:
        return
    if rng.random() < 0.7:
        top = eave + rng.uniform(0.2, 1.1)
        for frame in (plot, plot.turned()):
            for side in (-0.5, 0.5):
                parapet = frame.part(0, side * (frame.width - 0.35), frame.length, 0.35)
                site.block(owner, parapet, eave, top, look.walls)
    for _ in range(rng.poisson(min(plot.length * plot.width * rng.uniform(0, 0.03), 30))):
        size = min(rng.lognormal(0.5, 0.6), plot.width / 2)
        plant = plot.grown(-1).somewhere(rng, size * rng.uniform(1, 1.8), size)
        site.block(
            owner, plant, eave, eave + min(size * rng.uniform(0.2, 1), 3), site.pick(_SHEETS)
        )


def _roof_fittings(site: Site, owner: int, plot: Plot, eave: float, look: Style) -> None:
    """Chimneys, dormers and solar panels on a pitched roof."""
    rng, half = site.rng, plot.width / 2
    for _ in range(site.count(0, 3)):
        v = rng.uniform(-0.6, 0.6) * half
        stack = plot.part(rng.uniform(-0.45, 0.45) * plot.length, v, 0.6, rng.uniform(0.5, 1.5))
        top = eave + look.pitch * (half - abs(v)) + rng.uniform(0.7, 1.8)
        site.block(owner, stack, eave, top, look.walls)
    if look.pitch > 0.65 and rng.random() < 0.45:
        size, base = rng.uniform(1.3, 2.6), eave + min(0.55 * half * look.pitch, 2.2)
        for u in np.arange(2.5 - plot.length / 2, plot.length / 2 - 2, rng.uniform(3, 6)):
            dormer = plot.part(u, rng.choice([-0.42, 0.42]) * half, 0.84 * half, size, math.pi / 2)
            site.block(owner, dormer, eave, base, look.walls)
            site.block(owner, dormer.grown(0.15), base, base + 1, look.colour, pitch=0.7)
    elif look.roof == "gable" and rng.random() < 0.25:
        panels = plot.part(0, -half / 2, plot.length * rng.uniform(0.2, 0.85), 0.7 * half)
        middle = eave + look.pitch * half / 2
        site.block(owner, panels, middle, middle + 0.15, _GLASS, tilt=look.pitch)


def _roof(site: Site, owner: int, plot: Plot, eave: float, look: Style) -> None:
    rng, colour, wide = site.rng, look.colour, plot.grown(look.overhang)
    if look.roof == "flat":
        site.block(owner, plot, eave - 0.1, eave + 0.02, colour)
        _flat_roof(site, owner, plot, eave, look)
    elif look.roof == "shed":
        tilt = min(0.35 * look.pitch, 3 / plot.width)
        middle = eave + tilt * plot.width / 2
        site.block(owner, plot, eave - 2, middle - 0.1, look.walls, tilt=tilt)
        site.block(owner, wide, middle - 0.1, middle + 0.1, colour, tilt=tilt)
    elif look.roof == "mansard":
        inset = min(0.14 * plot.width, 1.3)
        knee = eave + 2.4 * inset
        site.block(owner, plot, eave, knee, colour, pitch=2.4, end_pitch=2.4)
        site.block(owner, plot.grown(-inset), knee, knee + 3, colour, pitch=0.3, end_pitch=0.3)
    elif look.roof == "barrel":
        inset = plot.width / 10
        for pitch in (1.1, 0.7, 0.45, 0.25, 0.08):
            site.block(owner, plot, eave, eave + pitch * inset, colour, pitch=pitch)
            plot, eave = plot._replace(width=plot.width - 2 * inset), eave + pitch * inset
    else:
        look = look._replace(pitch=min(look.pitch, 13 / plot.width))
        ends = look.pitch * rng.uniform(1, 1.3) if look.roof == "hip" else STEEP
        edge, top = eave - look.pitch * look.overhang, eave + look.pitch * plot.width / 2
        site.block(
            owner,
            wide,
            edge,
            top,
            colour,
            sides=look.walls,
            pitch=look.pitch,
            end_pitch=ends,
            opacity=look.opacity,
        )
        if 5.5 < plot.width < 16 and not site.grid.is_coarse:
            _roof_fittings(site, owner, plot, eave, look)


def wing(site: Site, plot: Plot, height: float, look: Style, walled: bool = True) -> None:
    """One rectangular part of a building, with its ridge along the plot's length."""
    cells = site.cells(plot)
    if not len(cells[0]):
        return
    rng, owner, ground = site.rng, site.new(BUILDING), site.terrain.height[cells]
    eave = max(ground.mean() + height, ground.max() + 1.7)
    if walled:
        site.block(owner, plot, ground.min() - 1, eave - 0.1, look.walls)
    _roof(site, owner, plot, eave, look)
    site.join(owner, plot.grown(0.6 * look.overhang))
    if height > 4.8 and not site.grid.is_coarse and rng.random() < 0.35:
        depth, length = rng.uniform(1, 2), plot.length * rng.uniform(0.25, 1)
        side = rng.choice([-1, 1])
        balcony = plot.part(0, side * (plot.width + depth) / 2, length, depth)
        rail = balcony.part(0, side * depth / 2, length, 0.2)
        for floor in np.arange(eave - 2.8, ground.max() + 2, -2.9):
            site.block(owner, balcony, floor - 0.2, floor, look.walls)
            site.block(owner, rail, floor, floor + 1, look.walls, opacity=0.6)


def annex(site: Site, plot: Plot, look: Style) -> None:
    """A garage, porch or lean-to against a wall of the plot."""
    rng = site.rng
    frame = plot if rng.random() < 0.5 else plot.turned()
    length, depth = min(rng.uniform(3, 9), frame.length), rng.uniform(2, 5.5)
    side = rng.choice([-1, 1])
    u, v = rng.uniform(-0.5, 0.5) * (frame.length - length), side * (frame.width + depth - 0.4) / 2
    part = frame.part(u, v, length, depth, math.pi * (side > 0))
    own = style(site, ("shed", "shed", "flat", "gable"), (0.25, 0.7))
    own = own._replace(colour=look.colour) if rng.random() < 0.6 else own
    wing(site, part, rng.uniform(2.1, 3.2), own._replace(overhang=0.2), rng.random() < 0.85)


def building(site: Site, plot: Plot, height: float, look: Style) -> None:
    """A main wing, often with more that make an L, T or U, and with annexes."""
    rng = site.rng
    wing(site, plot, height, look)
    side, width = rng.choice([-1, 1]), min(plot.width * rng.uniform(0.55, 1), plot.length / 2)
    plans: list[tuple[int, ...]] = [(), (), (), (1,), (-1,), (0,), (-1, 1)]
    for end in plans[rng.integers(len(plans) - (plot.length < 18))]:
        length = plot.width * rng.uniform(0.75, 1.5)
        part = plot.part(
            end * (plot.length - width) / 2, side * length / 2, length, width, np.pi / 2
        )
        wing(site, part, max(height * rng.choice([1, 1, 0.65]), 2.4), look)
    for _ in range(site.count(0, 3)):
        annex(site, plot, look)


def outbuilding(site: Site, area: Plot) -> None:
    """A shed, garage or carport somewhere in the area, if there is room."""
    rng = site.rng
    width = rng.uniform(2, 5)
    plot = area.somewhere(rng, width * rng.uniform(1, 1.9), width)
    if site.claim(plot.grown(0.6)):
        look = style(site, ("gable", "gable", "shed", "flat"), (0.2, 0.8))._replace(overhang=0.15)
        wing(site, plot, rng.uniform(1.9, 2.9), look, rng.random() < 0.85)


def tower(site: Site, plot: Plot, height: float, look: Style) -> None:
    """A square tower under a spire."""
    owner, ground = site.new(BUILDING), site.ground(plot.x, plot.y)
    eave, pitch = ground + height, site.rng.uniform(0.5, 5)
    site.block(owner, plot, ground - 2, eave, look.walls)
    site.block(
        owner, plot, eave, eave + pitch * plot.width / 2, look.colour, pitch=pitch, end_pitch=pitch
    )
    site.join(owner, plot)
