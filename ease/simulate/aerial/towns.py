"""Built-up layouts."""

import math

import numpy as np

from ease.simulate.aerial import plants, props
from ease.simulate.aerial.buildings import Roof, annex, building, style, tower, wing
from ease.simulate.aerial.site import Plot, Site
from ease.simulate.aerial.streets import (
    FIELDS,
    HOUSE_ROOFS,
    PAVING,
    boundary,
    car_park,
    garden,
    garden_trees,
    large_buildings,
    lots_along,
    road,
    street_trees,
)
from ease.simulate.aerial.works import canal

_TOWN_ROOFS: tuple[Roof, ...] = ("gable",) * 5 + ("hip", "flat", "flat", "mansard", "shed")


def _streets(
    site: Site,
    width: float,
    block: float,
    traffic: float,
    crossings: float = 0.35,
    water: float = 0,
) -> list[Plot]:
    """Parallel streets `block` apart. The first has a canal down its middle, if `water` is wide."""
    rng, half = site.rng, site.grid.half_side
    main = site.anywhere(min(0.6 * half, 16), site.span, width + water + (width if water else 0))
    step, each_side = block + width + 1.6, int(1.4 * half / (block + width)) + 1
    offsets = (main.width - width) / 2 + step * np.arange(1, each_side + 1)
    others = [main.part(0, v, site.span, width) for v in (*offsets, *-offsets)]
    roads = [main]
    if water:
        canal(site, main._replace(width=water))
        roads = [main.part(0, side * (water + width) / 2, site.span, width) for side in (-1, 1)]
    for u in np.arange(-half, half, 48) + rng.uniform(0, min(48, 2 * half)):
        if rng.random() < crossings:
            roads.append(main.part(u, 0, site.span, max(width, 3), rng.normal(math.pi / 2, 0.2)))
    for street in roads + others:
        road(site, street, traffic)
    return [main, *others]


def town(site: Site) -> None:
    """Attached houses along streets, with back wings round courtyards or strips of garden."""
    depth = site.rng.uniform(14, 28)
    streets = _streets(site, site.rng.uniform(4, 12), 2 * depth, 0.9)
    _terraces(site, streets, depth, site.rng.choice([0, site.rng.uniform(1, 5)]))


def old_town(site: Site) -> None:
    """Tight blocks, with 3 to 8 m between the facades."""
    depth = site.rng.uniform(9, 18)
    _terraces(site, _streets(site, site.rng.uniform(1.5, 6.4), 2 * depth, 0.3, 0.85), depth, 0)


def canal_town(site: Site) -> None:
    rng, depth = site.rng, site.rng.uniform(11, 22)
    streets = _streets(site, rng.uniform(2, 7), 2 * depth, 0.8, water=rng.uniform(5, 18))
    if rng.random() < 0.7:
        street_trees(site, streets[0].grown(-0.5))
    _terraces(site, streets, depth, 0)


def _terraces(site: Site, streets: list[Plot], depth: float, setback: float) -> None:
    rng = site.rng
    height, width = 4 + 16 * rng.random() ** 2, rng.uniform(6.5, min(13, depth - 2))
    uniform, paved = rng.random() < 0.35, rng.random() < 0.5
    frontage = (8, 24) if site.grid.is_coarse else (4, 16)
    if paved:
        site.cover(site.everywhere, site.pick(PAVING, 2))
    look, infill = style(site, _TOWN_ROOFS), rng.uniform(0, 0.9)
    roads = site.taken.copy()
    for lot in [lot for street in streets for lot in lots_along(site, street, frontage, depth)]:
        own, deep = height, width
        if not uniform:
            look, own = style(site, _TOWN_ROOFS), max(height * rng.uniform(0.65, 1.3), 3)
            deep *= rng.uniform(0.85, 1.15)
        house = lot.part(0, setback + (deep - depth) / 2, lot.length, deep)
        if lot.length < 7 and rng.random() < 0.5:  # a low link between two houses
            house, own = house._replace(width=deep * rng.uniform(0.5, 1)), rng.uniform(2.4, 3.5)
        if roads[site.cells(house)].any() or rng.random() < 0.1:
            continue
        wing(site, house, own, look)
        if rng.random() < 0.012:
            tower(site, house.part(0, 0, 6, 6), own + rng.uniform(6, 25), look)
        if rng.random() < infill:
            length, breadth = rng.uniform(0.4, 1) * (depth - deep), rng.uniform(3, 5)
            u, v = (lot.length - breadth) / 2, (deep + length) / 2
            back = house.part(u, v, length + 1, breadth, math.pi / 2)
            if not roads[site.cells(back)].any():
                wing(site, back, max(own * rng.uniform(0.3, 1), 2.4), style(site, _TOWN_ROOFS))
        elif not setback and rng.random() < 0.3:
            annex(site, house.part(0, deep / 4, lot.length, deep / 2), look)
        if depth - deep > 4:
            garden(site, lot.part(0, deep / 2, lot.length, depth - deep), 0.4)
        if setback > 2.5:
            boundary(site, lot.part(0, 0.4 - depth / 2, lot.length - 1, 1), 0.7)
    if setback:
        street_trees(site, streets[0])
    garden_trees(site, site.count(0, 40 if paved else 160), rng.uniform(8, 22))
    plants.undergrowth(site, site.count(0, 20 if paved else 120))


def _detached(site: Site, frontage: tuple[float, float], built: float, skew: float) -> None:
    rng = site.rng
    depth, enclosed = rng.uniform(20, 32), rng.uniform(0.2, 0.95)
    streets = _streets(site, rng.uniform(3.5, 8), 2 * depth, 0.3)
    lots = [lot for street in streets for lot in lots_along(site, street, frontage, depth)]
    for lot in lots:
        if rng.random() < 0.5:
            site.cover(lot.grown(-0.5), site.pick(FIELDS), rng.uniform(0, 0.1))
        length, width = min(rng.uniform(8, 22), lot.length - 4), rng.uniform(6, 11)
        v = rng.uniform(1, 8) + (width - depth) / 2
        turn = rng.normal(0, skew) + math.pi / 2 * (length < 13 and rng.random() < 0.4)
        house = lot.part(rng.uniform(-1, 1), v, length, width, turn)
        if rng.random() < built and site.claim(house):
            building(site, house, rng.uniform(2.5, 7), style(site, HOUSE_ROOFS))
            drive = lot.part(
                lot.length / 2 - 2.5, 5 - depth / 2, 10, rng.uniform(3, 6), math.pi / 2
            )
            site.cover(drive, site.pick(PAVING, 2))
            props.vehicle(site, drive.somewhere(rng, 5, 2), 0)
            if rng.random() < 0.12:
                pool = lot.part(0, depth / 3, 8, 4)
                site.cover(pool, (90, 180, 200))
                site.terrain.echo[site.cells(pool)] = rng.uniform(0, 0.5)
    for lot in lots:
        garden(site, lot, enclosed)
    if rng.random() < 0.2:
        street_trees(site, streets[0])
    garden_trees(site, site.count(8, 130), rng.uniform(8, 26))
    plants.undergrowth(site, site.count(5, 80))


def suburb(site: Site) -> None:
    _detached(site, (13, 24), 0.95, 0.02)


def village(site: Site) -> None:
    _detached(site, (15, 38), 0.75, 0.25)


def flats(site: Site) -> None:
    """Apartment blocks, offices and schools among lawns and car parks."""
    rng = site.rng
    for _ in range(max(site.scaled(0.7), 1)):
        _estate(site)
    garden_trees(site, site.count(5, 70), rng.uniform(10, 26))
    plants.undergrowth(site, site.count(0, 40))


def _estate(site: Site) -> None:
    rng = site.rng
    first = site.anywhere(0.7 * site.grid.half_side, rng.uniform(18, 65), rng.uniform(10, 20))
    second = first.part(rng.uniform(-15, 15), rng.uniform(28, 42), rng.uniform(15, 40), 13)
    plots = [(plot, 6 + 34 * rng.random() ** 2) for plot in (first, second)]
    if site.taken[site.cells(first)].any():
        return
    large_buildings(site, plots, ("flat", "flat", "flat", "hip", "gable", "mansard"))
    if rng.random() < 0.4:
        wing(site, first.grown(-2.5), plots[0][1] + rng.uniform(2.5, 6), style(site, ("flat",)))
    parking = first.part(0, -first.width / 2 - 12, rng.uniform(20, 50), 16)
    car_park(site, parking)
    props.poles(site, parking._replace(length=80))
    props.odds_and_ends(site, site.everywhere, site.count(0, 15))
    boundary(site, parking.part(0, -9, parking.length, 1), 0.7)


def industry(site: Site) -> None:
    """Halls of one or more spans, which may be larger than the tile, and their yards."""
    for _ in range(max(site.scaled(0.8), 1)):
        _hall(site)
    garden_trees(site, site.count(0, 20), 16)


def _hall(site: Site) -> None:
    rng = site.rng
    hall = site.anywhere(0.9 * site.grid.half_side, rng.uniform(25, 110), rng.uniform(14, 60))
    if not site.claim(hall):
        return
    site.cover(hall.grown(rng.uniform(5, 30)), site.pick(PAVING, 2))
    height, spans = rng.uniform(4, 13), site.count(1, int(hall.width / 7) + 1)
    look = style(site, ("flat",) * 4 + ("gable", "gable", "shed", "barrel"), (0.08, 0.5))
    spans = 1 if look.roof == "flat" else spans
    for span in range(spans):
        v = ((span + 0.5) / spans - 0.5) * hall.width
        wing(site, hall.part(0, v, hall.length, hall.width / spans), height, look)
    annex(site, hall, look)
    for side in (-1, 1):
        yard = hall.part(0, side * (hall.width / 2 + 14), 60, 24)
        car_park(site, yard.somewhere(rng, rng.uniform(15, 55), 22), rng.choice([0.02, 0.5]))
        props.odds_and_ends(site, yard, site.count(0, 25), 4)
        boundary(site, yard.part(0, side * 13, 80, 1), 0.7)
    props.poles(site, hall.part(0, hall.width / 2 + 6, 90, 1))
