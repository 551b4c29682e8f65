"""Trees, shrubs and hedges, grown as clumps of foliage along branches."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numba import njit

from ease.simulate.aerial.site import OPAQUE, SHRUB, TREE, Plot, Puffs, Site

Form = Literal["conifer", "pine", "broadleaf", "column", "snag"]

_NEEDLES = [(48, 72, 48), (58, 80, 60), (72, 90, 54), (84, 98, 72)]
_LEAVES = [(62, 94, 48), (80, 112, 56), (54, 80, 50), (100, 122, 66), (96, 108, 84)]
_AUTUMN = [(150, 128, 58), (134, 88, 52), (88, 58, 62)]
_BARK = [(104, 92, 78), (128, 120, 110), (84, 76, 66)]
# Crown radius in metres is the first number plus the second times the height.
_SPREAD: dict[Form, tuple[float, float]] = {
    "conifer": (1.2, 0.08),
    "pine": (1.1, 0.115),
    "broadleaf": (1.2, 0.22),
    "column": (0.4, 0.08),
    "snag": (0.5, 0.045),
}
_LOWEST_TREE = 3.0
_REAL_CLUMPS = 700  # the most points of a real tree that are used
_COARSE_CLUMPS = 40  # the most in a crown on a large site
_STEM = np.array([0.02, 0.2, 0.38, 0.56, 0.72])  # its pieces' centres, as shares of the height


class Species(NamedTuple):
    form: Form
    colour: np.ndarray
    density: float  # leaves met per metre inside a clump
    spread: float  # crown width relative to what is usual for the form
    crown_share: float  # of the height
    taper: float  # of a conifer: 1 is a cone, less is blunter

    def radius(self, height: float) -> float:
        base, rate = _SPREAD[self.form]
        return self.spread * (base + rate * height)


def species(site: Site, form: Form, leaf_off: bool = False) -> Species:
    rng = site.rng
    palette, density = _NEEDLES, rng.uniform(0.8, 3)
    if form == "snag" or (leaf_off and form == "broadleaf"):
        palette, density = _BARK, rng.uniform(0.15, 0.55)
    elif form == "broadleaf":
        palette = _AUTUMN if rng.random() < 0.08 else _LEAVES
        density = rng.lognormal(0, 0.55)
    low, high = {"pine": (0.35, 0.7), "broadleaf": (0.5, 0.85)}.get(form, (0.62, 1.0))
    shape = rng.uniform(0.78, 1.3), rng.uniform(low, high), rng.uniform(0.3, 0.9)
    return Species(form, site.pick(palette), density, *shape)


def _whorls(
    rng: np.random.Generator, radius: float, depth: float, taper: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Clump centres below a conifer's tip, with their radii and half heights."""
    count = int((8 + depth * rng.uniform(1.5, 3.8)) * (0.7 + 0.12 * radius))
    tiers = rng.random(int(depth * rng.uniform(0.7, 3)) + 5)
    down = np.where(rng.random(count) < 0.5, rng.choice(tiers, count), rng.random(count))
    azimuth = rng.uniform(0, 2 * np.pi, count)
    widest = rng.uniform(0.45, 0.95)
    profile = np.minimum((down / widest) ** taper, 1 - 0.45 * (down - widest) / (1 - widest))
    lopsided = 1 + rng.uniform(0, 0.4) * np.cos(
        azimuth - rng.uniform(0, 7) - rng.normal(0, 5) * down
    )
    length = radius * profile * lopsided * rng.uniform(0.55, 1.2, count)
    reach = length * np.array([[0.3], [0.6], [0.87]])
    z = -depth * down + reach * rng.normal(rng.uniform(-0.35, 0.15), 0.15, count)
    centres = np.stack([reach * np.cos(azimuth), reach * np.sin(azimuth), z], -1).reshape(-1, 3)
    centres += rng.normal(0, 0.1, centres.shape)
    sizes = np.tile(0.32 + 0.17 * length, 3) * rng.uniform(0.7, 1.3, 3 * count)
    centres[0], sizes[0] = (0, 0, -0.3), 0.5  # the leading shoot
    return centres, sizes, 0.15 + rng.uniform(0.25, 0.7) * sizes


def _lobes(
    rng: np.random.Generator, radius: float, depth: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Clumps gathered round the limbs of a domed crown whose top is at zero."""
    limbs = int(5 + radius * rng.uniform(2, 4) + 0.5 * depth)
    up = rng.uniform(-0.6, 1, limbs)
    azimuth = 2.4 * np.arange(limbs) + rng.normal(0, 0.5, limbs)
    out = np.sqrt(1 - up**2) * (1 + rng.uniform(0, 0.3) * np.cos(azimuth - rng.uniform(0, 7)))
    up[0], out[0] = 1, rng.uniform(0, 0.3)
    lobe = rng.uniform(0.28, 0.42)
    ends = np.stack([out * np.cos(azimuth), out * np.sin(azimuth), up], -1)
    ends *= (1 - lobe) * rng.normal(1, rng.uniform(0.05, 0.2), (limbs, 1))
    twigs = rng.standard_normal((limbs, int(3 + 2.6 * radius), 3))
    twigs *= lobe / np.linalg.norm(twigs, axis=2, keepdims=True)
    twigs *= rng.uniform(0.5, 1.05, (*twigs.shape[:2], 1))
    centres = (ends[:, None] + twigs).reshape(-1, 3) * (radius, radius, depth / 1.7)
    sizes = (0.35 + 0.08 * radius) * rng.uniform(0.65, 1.35, len(centres))
    centres[:, 2] -= (centres[:, 2] + 0.75 * sizes).max()
    return centres, sizes, 0.75 * sizes


def _spun(rng: np.random.Generator, points: np.ndarray, wider: float, taller: float) -> np.ndarray:
    angle = math.tau * rng.random()
    cos, sin = wider * math.cos(angle), wider * math.sin(angle)
    return points @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, taller]])


def _crown(
    rng: np.random.Generator, kind: Species, height: float, radius: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Clump centres from the tree's foot, with their radii and half heights."""
    depth = height * min(kind.crown_share * rng.uniform(0.8, 1.2), 0.95)
    if kind.form in ("conifer", "snag"):
        age = rng.uniform(0.8, 1.3) - height / 140  # old conifers lose their spires
        centres, sizes, heights = _whorls(rng, radius, depth, kind.taper * age)
    else:
        centres, sizes, heights = _lobes(rng, radius, min(depth, 3 * radius + 0.3 * depth))
    centres[:, 2] += height
    return centres, sizes, heights


def _coarse_tree(site: Site, kind: Species, foot: np.ndarray, height: float, radius: float) -> None:
    """A large site turns and stretches a few crowns of fewer, larger clumps."""
    rng, key = site.rng, (kind.form, int(height / 4))
    if key not in site.crowns:
        centres, sizes, heights = _crown(rng, kind, height, radius)
        rows = np.append(0, rng.permutation(len(sizes))[:_COARSE_CLUMPS])
        swell = (len(sizes) / len(rows)) ** 0.36
        shape = centres[rows] / (radius, radius, height), sizes[rows] * swell / radius
        site.crowns[key] = Puffs(0, *shape, heights[rows] * swell / height, 0, kind.colour)
    unit = site.crowns[key]
    centres = _spun(rng, unit.centres, radius, height) + foot
    sizes, heights = unit.radii * radius, unit.half_heights * height
    site.puffs.append(Puffs(site.new(TREE), centres, sizes, heights, kind.density, kind.colour))


def real_tree(
    site: Site, points: np.ndarray, foot: np.ndarray, height: float, radius: float
) -> None:
    """A scanned tree, brought towards this size. Its points become clumps, to be scanned anew."""
    rng = site.rng
    most = 2 * _COARSE_CLUMPS if site.grid.is_coarse else _REAL_CLUMPS
    points = points[rng.integers(len(points), size=min(most, len(points)))]
    own_height = max(points[:, 2].max(), 0.5)
    own_radius = max(1.5 * np.hypot(*points[:, :2].std(0)), 0.3)
    taller = min(max(height / own_height, 0.4), 2)
    wider = min(max(radius / own_radius, 0.6 * taller), 1.4 * taller)
    size = max(wider * own_radius * math.sqrt(4 / len(points)), 0.12)
    owner = site.new(TREE if taller * own_height >= _LOWEST_TREE else SHRUB)
    centres = _spun(rng, points, wider, taller) + foot
    site.puff(owner, centres, size, size, rng.uniform(0.3, 1) / size, site.pick(_LEAVES))


def tree(site: Site, kind: Species, x: float, y: float, height: float, radius: float) -> None:
    rng, foot = site.rng, np.array([x, y, site.ground(x, y)])
    if len(site.real_trees) and kind.form != "conifer" and rng.random() < 0.7:
        real_tree(site, site.real_trees[site.count(0, len(site.real_trees))], foot, height, radius)
        return
    if site.grid.is_coarse:
        _coarse_tree(site, kind, foot, height, radius)
        return
    owner, (centres, sizes, heights) = site.new(TREE), _crown(rng, kind, height, radius)
    lean = rng.normal(0, 0.05 if kind.form == "broadleaf" else 0.025, 3) * (1, 1, 0)
    centres += foot + centres[:, 2:] * lean
    colour = kind.colour * rng.normal(rng.normal(1, 0.08), 0.025, 3)
    density = kind.density * rng.uniform(0.7, 1.4) * (4 if rng.random() < 0.08 else 1)
    site.puffs.append(Puffs(owner, centres, sizes, heights, density, colour))
    stem, girth = height * _STEM, 0.04 + 0.01 * height * (1 - _STEM)
    lean[2] = 1
    site.puff(owner, foot + stem[:, None] * lean, girth, height / 5, OPAQUE, _BARK[0])


def _thickness(rng: np.random.Generator) -> float:
    """Leaves per metre. Clipped evergreens stop a pulse as a wall does."""
    return 1.5 * 14 ** rng.random()


def shrub(site: Site, x: float, y: float, height: float) -> None:
    rng = site.rng
    owner, radius = site.new(SHRUB), height * rng.uniform(0.45, 1.1) + 0.2
    centres, sizes, heights = _lobes(rng, radius, 0.8 * height)
    centres += (x, y, site.ground(x, y) + height)
    site.puff(owner, centres, sizes, heights, _thickness(rng), site.pick(_LEAVES))
    site.join(owner, Plot(x, y, rng.uniform(0, math.pi), 1.5 * radius, 1.5 * radius))


def hedge(site: Site, line: Plot) -> None:
    """A hedge along the plot's length, from tightly clipped to overgrown."""
    rng, owner = site.rng, site.new(SHRUB)
    height, width = rng.uniform(0.9, 3.6), rng.uniform(0.8, 3)
    count = int(line.length * height * width / site.grid.cell**2) + 2
    local = rng.uniform(-0.5, 0.5, (count, 2)) * (line.length, width - 0.6)
    cos, sin = math.cos(line.angle), math.sin(line.angle)
    xy = local @ np.array([[cos, sin], [-sin, cos]]) + (line.x, line.y)
    ragged = 1 + rng.choice([0.02, 0.2]) * np.sin(local[:, 0] * rng.uniform(0.5, 2))
    z = (height - 0.3) * ragged * np.minimum(rng.uniform(0.1, 1.4, count), 1)
    z += site.terrain.height[site.grid.cells(xy)]
    colour = site.pick(_LEAVES + _NEEDLES)
    site.puff(owner, np.column_stack([xy, z]), 0.84 * site.grid.cell, 0.35, _thickness(rng), colour)
    site.join(owner, line._replace(width=width))


@njit(cache=True, nogil=True)
def _find_room(
    places: np.ndarray, radii: np.ndarray, tops: np.ndarray, spacing: float
) -> list[int]:
    """The trees that fit, when each in turn must keep clear of those before it."""
    planted = [0]
    for new in range(1, len(places)):
        for old in planted:
            # A much smaller tree can live under a tall one's crown.
            room = (radii[old] + radii[new]) * spacing * (0.75 if tops[old] > 2 * tops[new] else 1)
            x, y = places[old, 0] - places[new, 0], places[old, 1] - places[new, 1]
            if x * x + y * y < room * room:
                break
        else:
            planted.append(new)
    return planted


def stand(site: Site, mix: list[Species], heights: np.ndarray, spacing: float, gaps: float) -> None:
    """Plant as many of these heights as find room, the tallest first.

    Crowns interlock when `spacing` is under one. `gaps` is the share of ground left in clearings.
    """
    rng, grid = site.rng, site.grid
    fertility = grid.noise(rng, rng.uniform(0.2, 0.6) * grid.half_side)
    fertile = (fertility >= np.quantile(fertility, gaps)) & ~site.taken & ~site.treeless
    places = rng.uniform(3 - grid.reach, grid.reach - 3, (len(heights), 2))
    chosen = fertile[grid.cells(places)]
    if not chosen.any():
        return
    places, tops = places[chosen], np.sort(heights[chosen])[::-1]
    kinds = [mix[index] for index in rng.integers(len(mix), size=len(tops))]
    is_conifer = np.array([kind.form == "conifer" for kind in kinds])
    tops = np.where(is_conifer, tops, np.minimum(tops, rng.uniform(28, 38, len(tops))))
    radii = np.array([kind.radius(top) for kind, top in zip(kinds, tops.tolist(), strict=True)])
    radii *= rng.uniform(0.8, 1.2, len(tops))
    for index in _find_room(places, radii, tops, spacing):
        x, y = places[index].tolist()
        tree(site, kinds[index], x, y, float(tops[index]), float(radii[index]))


def undergrowth(site: Site, count: int) -> None:
    """Shrubs, alone and in thickets."""
    count = min(site.scaled(count), 2 * count)
    thickets = site.rng.uniform(-1.1, 1.1, (count // 2 + 1, 2)) * site.grid.half_side
    for x, y in site.rng.normal(site.rng.choice(thickets, count), 2).tolist():
        if site.is_free(x, y):
            shrub(site, x, y, site.rng.uniform(0.7, 3))


def scrub(site: Site, cover: float, tallest: float) -> None:
    """A mat of bushes over a share of the free ground, too tangled to tell one from the next."""
    rng, grid = site.rng, site.grid
    vigour = grid.noise(rng, rng.uniform(2, 5)) + rng.uniform(0.3, 1.5) * grid.noise(rng, 15)
    vigour -= np.quantile(vigour, 1 - cover)
    places = rng.uniform(-grid.reach, grid.reach, (vigour.size // 2, 2))
    places = places[((vigour > 0) & ~site.taken)[grid.cells(places)]]
    cells = grid.cells(places)
    tops = 0.5 + (tallest - 0.5) * np.tanh(vigour[cells]) * rng.uniform(0.5, 1, len(places))
    half_heights = np.minimum(0.3 * tops, 0.6)
    centres = np.column_stack([places, site.terrain.height[cells] + tops - half_heights])
    radii = grid.cell * rng.uniform(0.7, 1.5, len(places))
    site.thicket = site.thicket or site.new(SHRUB)
    site.puff(site.thicket, centres, radii, half_heights, _thickness(rng) / 2, site.pick(_LEAVES))
