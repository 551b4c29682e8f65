"""What many layouts share: roads, lots, gardens and rows of trees."""

import math
from collections.abc import Iterator

import numpy as np

from ease.simulate.aerial import plants, props
from ease.simulate.aerial.buildings import Roof, building, outbuilding, style
from ease.simulate.aerial.plants import Form
from ease.simulate.aerial.site import Plot, Site

PAVING = [(96, 96, 100), (132, 132, 134), (168, 164, 158), (192, 182, 166), (72, 72, 76)]
FIELDS = [(88, 118, 62), (168, 152, 104), (124, 102, 80), (70, 98, 56), (116, 130, 80)]
HOUSE_ROOFS: tuple[Roof, ...] = ("gable",) * 5 + ("hip",) * 3 + ("flat", "shed")


def road(site: Site, line: Plot, traffic: float) -> None:
    rng = site.rng
    site.roads.append(line)
    site.cover(line.grown(rng.uniform(0, 1.5)), site.pick(PAVING, 2))
    site.cover(line, site.pick(PAVING, 2))
    for side in (-1, 1) if line.width > 6 else (1,):
        share = traffic * rng.random() * (0.3 if site.grid.is_coarse else 1) * (line.width > 3)
        for u in np.arange(-line.length / 2, line.length / 2, rng.uniform(5.4, 6.5)):
            if rng.random() < share:
                props.vehicle(site, line.part(u, side * (line.width / 2 - 1.1), 1, 1))
    site.taken[site.cells(line)] = True
    if rng.random() < 0.7 * min(4 * traffic, 1):
        props.poles(site, line.part(0, -line.width / 2 - 0.4, line.length, 1))


def car_park(site: Site, area: Plot, lorries: float = 0.01) -> None:
    rng = site.rng
    site.cover(area, site.pick(PAVING, 2))
    full, bay = rng.uniform(0.15, 0.9), rng.uniform(2.4, 2.9)
    for row, v in enumerate(np.arange(2.5 - area.width / 2, area.width / 2 - 2, 8.2)):
        for u in np.arange(1.5 - area.length / 2, area.length / 2 - 1, bay):
            if rng.random() < full:
                place = area.part(u, v - 2.8 * (row % 2) + rng.normal(0, 0.2), 1, 1, math.pi / 2)
                props.vehicle(site, place, lorries)


def lots_along(
    site: Site, road: Plot, frontage: tuple[float, float], depth: float
) -> Iterator[Plot]:
    """The plots along both sides of a road, each with v pointing away from it."""
    for turn in (0, math.pi):
        side, u = (
            road.part(0, 0, road.length, road.width, turn),
            -site.span / 2 - site.rng.uniform(0, 10),
        )
        while u < site.span / 2:
            length = site.rng.uniform(*frontage)
            lot = side.part(u + length / 2, (road.width + depth) / 2 + 0.8, length, depth)
            if site.holds(lot.x, lot.y, 4):
                yield lot
            u += length


def garden_trees(site: Site, count: int, tallest: float) -> None:
    rng = site.rng
    forms: list[Form] = ["broadleaf"] * 5
    forms += ["conifer", "conifer", "pine", "column"]
    leaf_off = rng.random() < 0.3
    mix = [plants.species(site, form, leaf_off) for form in forms]
    heights = 3 + (tallest - 3) * rng.random(site.scaled(count)) ** rng.uniform(1.5, 4)
    plants.stand(site, mix, heights, rng.uniform(0.6, 1), rng.uniform(0, 0.4))


def avenue(site: Site, line: Plot, kind: plants.Species, height: float, gap: float) -> None:
    rng = site.rng
    for u in np.arange(-line.length / 2, line.length / 2, gap):
        x, y = line.at(u + rng.normal(0, 0.2), rng.normal(0, 0.2))
        if site.is_free(x, y) and rng.random() < 0.92:
            own = height * rng.uniform(0.85, 1.15)
            plants.tree(site, kind, x, y, own, kind.radius(own))


def street_trees(site: Site, road: Plot) -> None:
    kind = plants.species(site, "broadleaf", site.rng.random() < 0.3)
    height = site.rng.uniform(5, 18)
    gap = kind.radius(height) * site.rng.uniform(1.5, 3.2)
    avenue(site, road.part(0, road.width / 2 + 0.6, road.length, 1), kind, height, gap)


def boundary(site: Site, line: Plot, chance: float) -> None:
    if site.holds(line.x, line.y, 10) and site.rng.random() < chance:
        if site.rng.random() < 0.5:
            props.fence(site, line)
        elif site.is_free(line.x, line.y):
            plants.hedge(site, line)


def garden(site: Site, lot: Plot, enclosed: float) -> None:
    rng = site.rng
    if site.grid.is_coarse and rng.random() < 0.75:
        return
    if rng.random() < 0.55:
        outbuilding(site, lot)
    boundary(site, lot.part(0, -lot.width / 2 + 0.4, lot.length - 3.5, 1), enclosed)
    boundary(site, lot.part(0, lot.width / 2 - 0.8, lot.length, 1), enclosed / 2)
    boundary(site, lot.part(lot.length / 2, 0, lot.width - 2, 1, math.pi / 2), enclosed)
    props.odds_and_ends(site, lot, site.count(0, 5))
    for u, v in rng.uniform(-0.5, 0.5, (site.count(0, 4), 2)) * (lot.length, lot.width):
        if site.is_free(*lot.at(u, v)):
            plants.shrub(site, *lot.at(u, v), rng.uniform(1, 3.5))


def large_buildings(site: Site, plots: list[tuple[Plot, float]], roofs: tuple[Roof, ...]) -> None:
    for plot, height in plots:
        if site.claim(plot):
            building(site, plot, height, style(site, roofs, (0.12, 0.7)))
