"""The kinds of landscape, and how often each kind of survey meets them."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ease.simulate.aerial import country, towns, works
from ease.simulate.aerial.site import Site
from ease.simulate.aerial.terrain import MapGrid, make_terrain

Builder = Callable[[Site], None]
Shares = Mapping[Builder, float]  # relative to one another

_REAL_TREE_SHARE = 0.25


class LayoutTraits(NamedTuple):
    share: float  # of airborne tiles
    wildness: float  # of the terrain
    works: float  # the chance that public works cross it


LAYOUTS: dict[Builder, LayoutTraits] = {
    towns.town: LayoutTraits(0.06, 0.05, 0.2),
    towns.old_town: LayoutTraits(0.09, 0.12, 0.05),
    towns.canal_town: LayoutTraits(0.04, 0.0, 0),
    towns.suburb: LayoutTraits(0.08, 0.1, 0.15),
    towns.village: LayoutTraits(0.07, 0.3, 0.35),
    towns.flats: LayoutTraits(0.04, 0.05, 0.25),
    towns.industry: LayoutTraits(0.10, 0.0, 0.15),
    country.farm: LayoutTraits(0.04, 0.2, 0.5),
    country.park: LayoutTraits(0.05, 0.2, 0.95),
    country.fields: LayoutTraits(0.08, 0.15, 0.6),
    country.hills: LayoutTraits(0.04, 1.0, 0),
    country.shore: LayoutTraits(0.03, 0.02, 0),
    country.maquis: LayoutTraits(0.03, 0.8, 0),
    country.plantation: LayoutTraits(0.01, 0.4, 0.2),
    country.conifer_forest: LayoutTraits(0.14, 0.9, 0.05),
    country.broadleaf_forest: LayoutTraits(0.06, 0.7, 0.7),
    country.mixed_forest: LayoutTraits(0.04, 0.8, 0.4),
}
WORKS: Shares = {
    works.bridge: 20,
    works.power_line: 5,
    works.railway: 3,
    works.motorway: 2,
    works.harbour: 2,
}
FROM_THE_AIR: Shares = {name: layout.share for name, layout in LAYOUTS.items()}
ON_THE_ROAD: Shares = {towns.town: 5, towns.old_town: 1, towns.suburb: 3, country.park: 1}
ON_FOOT: Shares = {
    country.conifer_forest: 3,
    country.broadleaf_forest: 3,
    country.mixed_forest: 2,
    country.plantation: 1,
    towns.village: 1,
}


def _draw(rng: np.random.Generator, shares: Shares) -> Builder:
    weights = np.array(list(shares.values()))
    return list(shares)[rng.choice(len(shares), p=weights / weights.sum())]


def landscape(
    rng: np.random.Generator, half_side: float, shares: Shares, trees: Sequence[np.ndarray] = ()
) -> Site:
    layout = _draw(rng, shares)
    site = Site(rng, make_terrain(rng, MapGrid(half_side), LAYOUTS[layout].wildness))
    if rng.random() < _REAL_TREE_SHARE:
        site.real_trees = trees
    if shares is FROM_THE_AIR and rng.random() < LAYOUTS[layout].works:
        _draw(rng, WORKS)(site)
    layout(site)
    return site
