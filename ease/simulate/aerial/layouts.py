"""Kinds of landscape: what stands where."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ease.simulate.aerial import plants, props
from ease.simulate.aerial.buildings import Roof, annex, building, outbuilding, style, wing
from ease.simulate.aerial.plants import Form
from ease.simulate.aerial.site import Plot, Site
from ease.simulate.aerial.terrain import REACH, make_terrain

_PAVING = [(96, 96, 100), (132, 132, 134), (168, 164, 158), (192, 182, 166), (72, 72, 76)]
_FIELDS = [(88, 118, 62), (168, 152, 104), (124, 102, 80), (70, 98, 56), (116, 130, 80)]
_HOUSE_ROOFS: tuple[Roof, ...] = ("gable",) * 5 + ("hip",) * 3 + ("flat", "shed")
_TOWN_ROOFS: tuple[Roof, ...] = ("gable",) * 5 + ("hip", "flat", "flat", "mansard", "shed")
_EVERYWHERE = Plot(0, 0, 0, 56, 56)


def _anywhere(site: Site, spread: float, length: float, width: float) -> Plot:
    x, y = site.rng.uniform(-spread, spread, 2)
    return Plot(x, y, site.rng.uniform(0, 2 * math.pi), length, width)


def _road(site: Site, road: Plot, traffic: float) -> None:
    rng = site.rng
    site.cover(road.grown(rng.uniform(0, 1.5)), site.pick(_PAVING, 2))
    site.cover(road, site.pick(_PAVING, 2))
    for side in (-1, 1) if road.width > 6 else (1,):
        share = traffic * rng.random()
        for u in np.arange(-36, 36, rng.uniform(5.4, 6.5)):
            if rng.random() < share:
                props.vehicle(site, road.part(u, side * (road.width / 2 - 1.1), 1, 1))
    site.taken[road.cells()] = True
    if rng.random() < 0.7 * min(4 * traffic, 1):
        props.poles(site, road.part(0, -road.width / 2 - 0.4, road.length, 1))


def _car_park(site: Site, area: Plot, lorries: float = 0.01) -> None:
    rng = site.rng
    site.cover(area, site.pick(_PAVING, 2))
    full, bay = rng.uniform(0.15, 0.9), rng.uniform(2.4, 2.9)
    for row, v in enumerate(np.arange(2.5 - area.width / 2, area.width / 2 - 2, 8.2)):
        for u in np.arange(1.5 - area.length / 2, area.length / 2 - 1, bay):
            if rng.random() < full:
                place = area.part(u, v - 2.8 * (row % 2) + rng.normal(0, 0.2), 1, 1, math.pi / 2)
                props.vehicle(site, place, lorries)


def _lots(site: Site, road: Plot, frontage: tuple[float, float], depth: float) -> Iterator[Plot]:
    """The plots along both sides of a road, each with v pointing away from it."""
    for turn in (0, math.pi):
        side, u = road.part(0, 0, road.length, road.width, turn), -site.rng.uniform(38, 50)
        while u < 40:
            length = site.rng.uniform(*frontage)
            lot = side.part(u + length / 2, (road.width + depth) / 2 + 0.8, length, depth)
            if max(abs(lot.x), abs(lot.y)) < REACH + 6:
                yield lot
            u += length


def _streets(site: Site, width: float, block: float, traffic: float) -> list[Plot]:
    """Parallel streets `block` apart, some of the time with one that crosses them."""
    rng = site.rng
    main = _anywhere(site, 16, 120, width)
    streets = [main.part(0, k * (block + width + 1.6), 120, width) for k in (0, -1, 1)]
    if rng.random() < 0.35:
        cross = main.part(rng.uniform(-20, 20), 0, 120, width, rng.normal(math.pi / 2, 0.25))
        _road(site, cross, traffic)
    for street in streets:
        if len(street.cells()[0]):
            _road(site, street, traffic)
    return streets


def _garden_trees(site: Site, count: int, tallest: float) -> None:
    rng = site.rng
    forms: list[Form] = ["broadleaf"] * 5
    forms += ["conifer", "conifer", "pine", "column"]
    leaf_off = rng.random() < 0.3
    mix = [plants.species(site, form, leaf_off) for form in forms]
    heights = 3 + (tallest - 3) * rng.random(count) ** rng.uniform(1.5, 4)
    plants.stand(site, mix, heights, rng.uniform(0.6, 1), rng.uniform(0, 0.4))


def _avenue(site: Site, line: Plot, kind: plants.Species, height: float, gap: float) -> None:
    rng = site.rng
    for u in np.arange(-line.length / 2, line.length / 2, gap):
        x, y = line.at(u + rng.normal(0, 0.2), rng.normal(0, 0.2))
        if site.is_free(x, y) and rng.random() < 0.92:
            own = height * rng.uniform(0.85, 1.15)
            plants.tree(site, kind, x, y, own, kind.radius(own))


def _street_trees(site: Site, road: Plot) -> None:
    kind = plants.species(site, "broadleaf", site.rng.random() < 0.3)
    height = site.rng.uniform(5, 18)
    gap = kind.radius(height) * site.rng.uniform(1.5, 3.2)
    _avenue(site, road.part(0, road.width / 2 + 0.6, 80, 1), kind, height, gap)


def _boundary(site: Site, line: Plot, chance: float) -> None:
    if site.rng.random() < chance:
        if site.rng.random() < 0.5:
            props.fence(site, line)
        elif site.is_free(line.x, line.y):
            plants.hedge(site, line)


def _garden(site: Site, lot: Plot, enclosed: float) -> None:
    rng = site.rng
    if rng.random() < 0.55:
        outbuilding(site, lot)
    _boundary(site, lot.part(0, -lot.width / 2 + 0.4, lot.length - 3.5, 1), enclosed)
    _boundary(site, lot.part(0, lot.width / 2 - 0.8, lot.length, 1), enclosed / 2)
    _boundary(site, lot.part(lot.length / 2, 0, lot.width - 2, 1, math.pi / 2), enclosed)
    props.odds_and_ends(site, lot, site.count(0, 5))
    for u, v in rng.uniform(-0.5, 0.5, (site.count(0, 4), 2)) * (lot.length, lot.width):
        if site.is_free(*lot.at(u, v)):
            plants.shrub(site, *lot.at(u, v), rng.uniform(1, 3.5))


def town(site: Site) -> None:
    """Attached houses along streets, with back wings round courtyards or strips of garden."""
    rng = site.rng
    depth, height = rng.uniform(14, 28), 4 + 16 * rng.random() ** 2
    width, setback = rng.uniform(7, min(13, depth - 5)), rng.choice([0, rng.uniform(1, 5)])
    uniform, paved = rng.random() < 0.35, rng.random() < 0.5
    if paved:
        site.cover(_EVERYWHERE, site.pick(_PAVING, 2))
    streets = _streets(site, rng.uniform(4, 12), 2 * depth, 0.9)
    look, infill = style(site, _TOWN_ROOFS), rng.uniform(0, 0.9)
    roads = site.taken.copy()
    for lot in [lot for street in streets for lot in _lots(site, street, (4, 16), depth)]:
        own, deep = height, width
        if not uniform:
            look, own = style(site, _TOWN_ROOFS), max(height * rng.uniform(0.65, 1.3), 3)
            deep *= rng.uniform(0.85, 1.15)
        house = lot.part(0, setback + (deep - depth) / 2, lot.length, deep)
        if lot.length < 7 and rng.random() < 0.5:  # a low link between two houses
            house, own = house._replace(width=deep * rng.uniform(0.5, 1)), rng.uniform(2.4, 3.5)
        if roads[house.cells()].any() or rng.random() < 0.1:
            continue
        wing(site, house, own, look)
        if rng.random() < infill:
            length, breadth = rng.uniform(0.4, 1) * (depth - deep), rng.uniform(3, 5)
            u, v = (lot.length - breadth) / 2, (deep + length) / 2
            back = house.part(u, v, length + 1, breadth, math.pi / 2)
            wing(site, back, max(own * rng.uniform(0.3, 1), 2.4), style(site, _TOWN_ROOFS))
        elif not setback and rng.random() < 0.3:
            annex(site, house.part(0, deep / 4, lot.length, deep / 2), look)
        _garden(site, lot.part(0, deep / 2, lot.length, depth - deep), 0.4)
        if setback > 2.5:
            _boundary(site, lot.part(0, 0.4 - depth / 2, lot.length - 1, 1), 0.7)
    if setback:
        _street_trees(site, streets[0])
    _garden_trees(site, site.count(0, 40 if paved else 160), rng.uniform(8, 22))
    plants.undergrowth(site, site.count(0, 20 if paved else 120))


def _detached(site: Site, frontage: tuple[float, float], built: float, skew: float) -> None:
    rng = site.rng
    depth, enclosed = rng.uniform(20, 32), rng.uniform(0.2, 0.95)
    streets = _streets(site, rng.uniform(3.5, 8), 2 * depth, 0.3)
    lots = [lot for street in streets for lot in _lots(site, street, frontage, depth)]
    for lot in lots:
        if rng.random() < 0.5:
            site.cover(lot.grown(-0.5), site.pick(_FIELDS), rng.uniform(0, 0.1))
        length, width = min(rng.uniform(8, 22), lot.length - 4), rng.uniform(6, 11)
        v = rng.uniform(1, 8) + (width - depth) / 2
        turn = rng.normal(0, skew) + math.pi / 2 * (length < 13 and rng.random() < 0.4)
        house = lot.part(rng.uniform(-1, 1), v, length, width, turn)
        if rng.random() < built and site.claim(house):
            building(site, house, rng.uniform(2.5, 7), style(site, _HOUSE_ROOFS))
            drive = lot.part(
                lot.length / 2 - 2.5, 5 - depth / 2, 10, rng.uniform(3, 6), math.pi / 2
            )
            site.cover(drive, site.pick(_PAVING, 2))
            props.vehicle(site, drive.somewhere(rng, 5, 2), 0)
            if rng.random() < 0.12:
                pool = lot.part(0, depth / 3, 8, 4)
                site.cover(pool, (90, 180, 200))
                site.terrain.echo[pool.cells()] = rng.uniform(0, 0.5)
    for lot in lots:
        _garden(site, lot, enclosed)
    if rng.random() < 0.2:
        _street_trees(site, streets[0])
    _garden_trees(site, site.count(8, 130), rng.uniform(8, 26))
    plants.undergrowth(site, site.count(5, 80))


def suburb(site: Site) -> None:
    _detached(site, (13, 24), 0.95, 0.02)


def village(site: Site) -> None:
    _detached(site, (15, 38), 0.75, 0.25)


def _large_buildings(site: Site, plots: list[tuple[Plot, float]], roofs: tuple[Roof, ...]) -> None:
    for plot, height in plots:
        if site.claim(plot):
            building(site, plot, height, style(site, roofs, (0.12, 0.7)))


def flats(site: Site) -> None:
    """Apartment blocks, offices and schools among lawns and car parks."""
    rng = site.rng
    first = _anywhere(site, 16, rng.uniform(18, 65), rng.uniform(10, 20))
    second = first.part(rng.uniform(-15, 15), rng.uniform(28, 42), rng.uniform(15, 40), 13)
    plots = [(plot, 6 + 34 * rng.random() ** 2) for plot in (first, second)]
    _large_buildings(site, plots, ("flat", "flat", "flat", "hip", "gable", "mansard"))
    if rng.random() < 0.4:
        wing(site, first.grown(-2.5), plots[0][1] + rng.uniform(2.5, 6), style(site, ("flat",)))
    parking = first.part(0, -first.width / 2 - 12, rng.uniform(20, 50), 16)
    _car_park(site, parking)
    props.poles(site, parking._replace(length=80))
    props.odds_and_ends(site, _EVERYWHERE, site.count(0, 15))
    _boundary(site, parking.part(0, -9, parking.length, 1), 0.7)
    _garden_trees(site, site.count(5, 70), rng.uniform(10, 26))
    plants.undergrowth(site, site.count(0, 40))


def industry(site: Site) -> None:
    """A hall of one or more spans, which may be larger than the tile, and its yard."""
    rng = site.rng
    site.cover(_anywhere(site, 10, 90, rng.uniform(40, 90)), site.pick(_PAVING, 2))
    hall = _anywhere(site, 22, rng.uniform(25, 90), rng.uniform(14, 48))
    height, spans = rng.uniform(4, 13), site.count(1, int(hall.width / 7) + 1)
    look = style(site, ("flat", "flat", "gable", "gable", "shed", "barrel"), (0.08, 0.5))
    spans = 1 if look.roof == "flat" else spans
    for span in range(spans):
        v = ((span + 0.5) / spans - 0.5) * hall.width
        wing(site, hall.part(0, v, hall.length, hall.width / spans), height, look)
    annex(site, hall, look)
    for side in (-1, 1):
        yard = hall.part(0, side * (hall.width / 2 + 14), 60, 24)
        _car_park(site, yard.somewhere(rng, rng.uniform(15, 55), 22), rng.choice([0.02, 0.5]))
        props.odds_and_ends(site, yard, site.count(0, 25), 4)
        _boundary(site, yard.part(0, side * 13, 80, 1), 0.7)
    props.poles(site, hall.part(0, hall.width / 2 + 6, 90, 1))
    _garden_trees(site, site.count(0, 20), 16)


def farm(site: Site) -> None:
    """Fields, hedgerows and a lane, mostly with a farmstead."""
    rng = site.rng
    lane = _anywhere(site, 20, 120, rng.uniform(3, 6))
    fields = list(_lots(site, lane, (25, 60), 45))
    for field in fields:
        site.cover(field, site.pick(_FIELDS), rng.choice([0.03, 0.1, rng.uniform(0.3, 1.5)]))
    _road(site, lane, 0.12)
    if rng.random() < 0.75:
        yard = lane.part(0, rng.choice([-19, 19]), 50, 30)
        site.cover(yard, site.pick(_PAVING + _FIELDS))
        barns = [yard.somewhere(rng, rng.uniform(12, 32), rng.uniform(7, 16)) for _ in range(4)]
        plots = [(barn, rng.uniform(2.8, 7)) for barn in barns]
        _large_buildings(site, plots, ("gable", "gable", "gable", "shed", "hip", "barrel"))
        outbuilding(site, yard)
        props.vehicle(site, yard.somewhere(rng, 5, 2), 0.3)
        props.odds_and_ends(site, yard, site.count(3, 20), 3.5)
    for field in fields:
        _boundary(site, field.part(0, -21.5, field.length, 1), 0.5)
        _boundary(site, field.part(field.length / 2, 0, 43, 1, math.pi / 2), 0.5)
    _garden_trees(site, site.count(2, 35), 24)
    plants.undergrowth(site, site.count(0, 20))


def park(site: Site) -> None:
    rng = site.rng
    path = _anywhere(site, 15, 120, rng.uniform(2, 8))
    _road(site, path, 0.4 * (path.width > 5))
    if rng.random() < 0.3:
        _car_park(site, path.part(0, -14, 45, 22))
    outbuilding(site, _EVERYWHERE)
    if rng.random() < 0.5:
        _street_trees(site, path)
    props.odds_and_ends(site, _EVERYWHERE, site.count(0, 12))
    _garden_trees(site, site.count(15, 110), rng.uniform(14, 34))
    plants.undergrowth(site, site.count(0, 40))


def plantation(site: Site) -> None:
    """An orchard or a stand planted in rows."""
    rng = site.rng
    orchard = rng.random() < 0.5
    kind = plants.species(site, "broadleaf" if orchard else "conifer", rng.random() < 0.25)
    height = rng.uniform(3.5, 8) if orchard else rng.uniform(7, 28)
    gap = max(kind.radius(height) * rng.uniform(1.5, 2.6), 3.6)
    area = _anywhere(site, 10, 80, rng.uniform(35, 80))
    for v in np.arange(-area.width / 2, area.width / 2, gap * rng.uniform(1, 1.5)):
        _avenue(site, area.part(0, v, area.length, 1), kind, height, gap)


def _woods(site: Site, forms: list[Form], tallest: float) -> None:
    rng = site.rng
    if rng.random() < 0.15:
        _road(site, _anywhere(site, 18, 120, rng.uniform(3, 6)), 0.05)
    if rng.random() < 0.12:
        cabin = _anywhere(site, 18, rng.uniform(7, 14), rng.uniform(5, 8))
        building(site, cabin, rng.uniform(2.5, 5), style(site, _HOUSE_ROOFS))
    leaf_off = rng.random() < 0.3
    mix = [plants.species(site, form, leaf_off) for form in forms] * 5
    mix += [plants.species(site, "snag")] * max(site.count(-1, 3), 0)
    count = int(np.exp(rng.uniform(np.log(110), np.log(650))))
    if rng.random() < 0.3:  # even-aged, over a few saplings
        heights = tallest * rng.uniform(0.65, 1, count) * np.where(rng.random(count) < 0.1, 0.3, 1)
    else:
        heights = 3 + (tallest - 3) * rng.random(count) ** rng.uniform(1.2, 4)
    gaps = max(rng.uniform(-0.3, 0.5), 0)
    plants.stand(site, mix, np.maximum(heights, 3), rng.uniform(0.5, 0.8), gaps)
    plants.undergrowth(site, int(60 * rng.random() ** 2))
    props.rocks_and_logs(site, int(40 * rng.random() ** 3), int(20 * rng.random() ** 2))


def conifer_forest(site: Site) -> None:
    third: Form = "pine" if site.rng.random() < 0.35 else "conifer"
    _woods(site, ["conifer", "conifer", third], site.rng.triangular(12, 45, 56))


def broadleaf_forest(site: Site) -> None:
    _woods(site, ["broadleaf"] * 3, site.rng.uniform(9, 36))


def mixed_forest(site: Site) -> None:
    _woods(site, ["conifer", "pine", "broadleaf", "broadleaf"], site.rng.uniform(12, 40))


# Each layout's share of the tiles, and the wildness of its terrain.
LAYOUTS: dict[Callable[[Site], None], tuple[float, float]] = {
    town: (0.15, 0.05),
    suburb: (0.12, 0.1),
    village: (0.11, 0.3),
    flats: (0.06, 0.05),
    industry: (0.05, 0.0),
    farm: (0.05, 0.25),
    park: (0.04, 0.25),
    plantation: (0.03, 0.4),
    conifer_forest: (0.25, 0.9),
    broadleaf_forest: (0.07, 0.8),
    mixed_forest: (0.07, 0.9),
}


def landscape(rng: np.random.Generator) -> Site:
    layout = list(LAYOUTS)[rng.choice(len(LAYOUTS), p=[share for share, _ in LAYOUTS.values()])]
    site = Site(rng, make_terrain(rng, wildness=LAYOUTS[layout][1]))
    layout(site)
    return site
