"""Layouts of open country and forest."""

import math

import numpy as np

from ease.simulate.aerial import plants, props
from ease.simulate.aerial.buildings import building, outbuilding, style, wing
from ease.simulate.aerial.plants import Form
from ease.simulate.aerial.site import Plot, Site
from ease.simulate.aerial.streets import (
    FIELDS,
    HOUSE_ROOFS,
    PAVING,
    avenue,
    boundary,
    car_park,
    garden_trees,
    large_buildings,
    lots_along,
    road,
    street_trees,
)
from ease.simulate.aerial.terrain import add_cliffs, add_dyke


def _sow(site: Site, field: Plot) -> None:
    """Pasture, furrows, or a crop that is even or in rows."""
    rng, terrain = site.rng, site.terrain
    crop = rng.choice([0, 0.03, 0.1, rng.uniform(0.2, 1), rng.uniform(0.5, 2.6)])
    site.cover(field, site.pick(FIELDS), crop)
    if rng.random() < 0.5:
        columns, rows = site.cells(field)
        _, v = field.local(site.grid.axis[columns], site.grid.axis[rows])
        ridges = np.sin(math.tau * v / (site.grid.cell * rng.uniform(2.5, 7)))
        terrain.height[columns, rows] += (
            ridges * rng.uniform(0.02, 0.12) * ~site.taken[columns, rows]
        )
        terrain.growth[columns, rows] *= ridges > rng.uniform(-1, 0.3)


def _fields(site: Site) -> tuple[Plot, list[Plot]]:
    """A lane, not yet paved, and the sown fields along it."""
    half = site.grid.half_side
    lane = site.anywhere(0.8 * half, site.span, site.rng.uniform(3, 6))
    sown = list(lots_along(site, lane, (half, 2.5 * half), 1.9 * half))
    for field in sown:
        _sow(site, field)
    return lane, sown


def fields(site: Site) -> None:
    """Farmland with nothing on it, or next to nothing."""
    _fields(site)
    if site.rng.random() < 0.4:
        garden_trees(site, site.count(1, 6), 20)


def hills(site: Site) -> None:
    """Moor, dunes or mountain pasture, often with cliffs."""
    rng = site.rng
    if rng.random() < 0.6:
        add_cliffs(site.terrain, rng)
    if rng.random() < 0.5:
        props.rocks_and_logs(site, site.count(0, 40), 0)
        plants.undergrowth(site, site.count(0, 15))
        garden_trees(site, site.count(0, 25), 16)


def shore(site: Site) -> None:
    """The sea, a lake or a river: at a beach, behind a dyke or under a cliff."""
    rng, terrain = site.rng, site.terrain
    coast = rng.choice(["beach", "dyke", "cliff"], p=[0.4, 0.4, 0.2])
    if coast == "cliff":
        add_cliffs(terrain, rng)
    elif coast == "dyke":
        terrain.height -= 0.1 * np.maximum(add_dyke(terrain, rng) - 5, 0)
    else:
        terrain.height += rng.uniform(0.01, 0.15) * terrain.across(rng, 4)
    inside = np.abs(site.grid.axis) <= site.grid.half_side
    level = float(np.quantile(terrain.height[np.ix_(inside, inside)], rng.uniform(0.15, 0.85)))
    terrain.flood(rng, terrain.height < level, level)
    site.taken |= terrain.wet
    if rng.random() < 0.5:
        garden_trees(site, site.count(0, 60), 22)
        plants.undergrowth(site, site.count(0, 25))
        outbuilding(site, site.everywhere)


def maquis(site: Site) -> None:
    """Mediterranean scrub among rocks, with a few low trees and sometimes a house."""
    rng = site.rng
    if rng.random() < 0.2:
        add_cliffs(site.terrain, rng)
    if rng.random() < 0.3:
        house = site.anywhere(0.7 * site.grid.half_side, rng.uniform(8, 18), rng.uniform(6, 10))
        building(site, house, rng.uniform(2.5, 6), style(site, HOUSE_ROOFS, (0.25, 0.45)))
    plants.scrub(site, rng.uniform(0.15, 0.95), rng.uniform(1, 3.2))
    garden_trees(site, int(120 * rng.random() ** 2), rng.uniform(5, 14))
    props.rocks_and_logs(site, site.count(0, 20), 0)


def _greenhouse(site: Site, plot: Plot) -> None:
    if site.claim(plot):
        glass = style(site, ("gable",), (0.4, 0.5))._replace(opacity=site.rng.uniform(0.4, 0.95))
        for v in np.arange(2 - plot.width / 2, plot.width / 2, 4):
            wing(site, plot.part(0, v, plot.length, 4), 3.5, glass, walled=False)


def farm(site: Site) -> None:
    """Fields, hedgerows and a lane, mostly with a farmstead."""
    rng = site.rng
    lane, sown = _fields(site)
    if rng.random() < 0.12:
        _greenhouse(site, lane.part(0, 16, rng.uniform(15, 50), rng.uniform(8, 24)))
    road(site, lane, 0.12)
    if rng.random() < 0.75:
        yard = lane.part(0, rng.choice([-19, 19]), 50, 30)
        site.cover(yard, site.pick(PAVING + FIELDS))
        barns = [yard.somewhere(rng, rng.uniform(12, 32), rng.uniform(7, 16)) for _ in range(4)]
        plots = [(barn, rng.uniform(2.8, 7)) for barn in barns]
        large_buildings(site, plots, ("gable", "gable", "gable", "shed", "hip", "barrel"))
        outbuilding(site, yard)
        props.vehicle(site, yard.somewhere(rng, 5, 2), 0.3)
        props.odds_and_ends(site, yard, site.count(3, 20), 3.5)
    for field in sown:
        boundary(site, field.part(0, 1 - field.width / 2, field.length, 1), 0.5)
        boundary(site, field.part(field.length / 2, 0, field.width - 2, 1, math.pi / 2), 0.5)
    garden_trees(site, site.count(2, 35), 24)
    plants.undergrowth(site, site.count(0, 20))


def park(site: Site) -> None:
    rng = site.rng
    path = site.anywhere(0.6 * site.grid.half_side, site.span, rng.uniform(2, 8))
    road(site, path, 0.4 * (path.width > 5))
    if rng.random() < 0.3:
        car_park(site, path.part(0, -14, 45, 22))
    outbuilding(site, site.everywhere)
    if rng.random() < 0.5:
        street_trees(site, path)
    props.odds_and_ends(site, site.everywhere, site.count(0, 12))
    garden_trees(site, site.count(15, 110), rng.uniform(14, 34))
    plants.undergrowth(site, site.count(0, 40))


def plantation(site: Site) -> None:
    """An orchard or a stand planted in rows."""
    rng = site.rng
    orchard = rng.random() < 0.5
    kind = plants.species(site, "broadleaf" if orchard else "conifer", rng.random() < 0.25)
    height = rng.uniform(3.5, 8) if orchard else rng.uniform(7, 28)
    gap = max(kind.radius(height) * rng.uniform(1.5, 2.6), 3.6)
    area = site.anywhere(10, site.span, rng.uniform(35, 80))
    for v in np.arange(-area.width / 2, area.width / 2, gap * rng.uniform(1, 1.5)):
        avenue(site, area.part(0, v, area.length, 1), kind, height, gap)


def _woods(site: Site, forms: list[Form], tallest: float) -> None:
    rng = site.rng
    if rng.random() < 0.15:
        road(site, site.anywhere(18, site.span, rng.uniform(3, 6)), 0.05)
    if rng.random() < 0.12:
        cabin = site.anywhere(18, rng.uniform(7, 14), rng.uniform(5, 8))
        building(site, cabin, rng.uniform(2.5, 5), style(site, HOUSE_ROOFS))
    leaf_off = rng.random() < 0.3
    mix = [plants.species(site, form, leaf_off) for form in forms] * 5
    mix += [plants.species(site, "snag")] * max(site.count(-1, 3), 0)
    count = site.scaled(np.exp(rng.uniform(np.log(110), np.log(650))))
    if rng.random() < 0.3:  # even-aged, over a few saplings
        heights = tallest * rng.uniform(0.65, 1, count) * np.where(rng.random(count) < 0.1, 0.3, 1)
    else:
        heights = 3 + (tallest - 3) * rng.random(count) ** rng.uniform(1.2, 4)
    gaps = max(rng.uniform(-0.3, 0.5), 0)
    plants.stand(site, mix, np.maximum(heights, 3), rng.uniform(0.5, 0.8), gaps)
    if rng.random() < 0.25:
        plants.scrub(site, rng.uniform(0.1, 0.8), rng.uniform(1, 3))
    else:
        plants.undergrowth(site, int(60 * rng.random() ** 2))
    props.rocks_and_logs(site, int(40 * rng.random() ** 3), int(20 * rng.random() ** 2))


def conifer_forest(site: Site) -> None:
    third: Form = "pine" if site.rng.random() < 0.35 else "conifer"
    _woods(site, ["conifer", "conifer", third], site.rng.triangular(12, 45, 56))


def broadleaf_forest(site: Site) -> None:
    _woods(site, ["broadleaf"] * 3, site.rng.uniform(9, 36))


def mixed_forest(site: Site) -> None:
    _woods(site, ["conifer", "pine", "broadleaf", "broadleaf"], site.rng.uniform(12, 40))
