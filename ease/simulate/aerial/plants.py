"""Trees, shrubs and hedges, grown as clumps of foliage along branches."""

import math
from typing import Literal, NamedTuple

import numpy as np

from ease.simulate.aerial.site import OPAQUE, SHRUB, TREE, Plot, Site
from ease.simulate.aerial.terrain import REACH, cell_of, noise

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


def tree(site: Site, kind: Species, x: float, y: float, height: float, radius: float) -> None:
    rng, owner = site.rng, site.new(TREE)
    depth = height * min(kind.crown_share * rng.uniform(0.8, 1.2), 0.95)
    if kind.form in ("conifer", "snag"):
        age = rng.uniform(0.8, 1.3) - height / 140  # old conifers lose their spires
        centres, sizes, heights = _whorls(rng, radius, depth, kind.taper * age)
    else:
        centres, sizes, heights = _lobes(rng, radius, min(depth, 3 * radius + 0.3 * depth))
    lean = np.append(rng.normal(0, 0.05 if kind.form == "broadleaf" else 0.025, 2), 0)
    foot = np.array([x, y, site.ground(x, y)])
    centres[:, 2] += height
    centres += foot + centres[:, 2:] * lean
    colour = kind.colour * rng.normal(rng.normal(1, 0.08), 0.025, 3)
    density = kind.density * rng.uniform(0.7, 1.4) * (4 if rng.random() < 0.08 else 1)
    site.puff(owner, centres, sizes, heights, density, colour)
    stem = height * np.array([0.08, 0.25, 0.42, 0.6, 0.75])
    girth = 0.04 + 0.009 * (height - stem)
    site.puff(
        owner, foot + np.outer(stem, lean + np.eye(3)[2]), girth, height / 8, OPAQUE, _BARK[0]
    )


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
    count = int(line.length * height * width * 4) + 2
    local = rng.uniform(-0.5, 0.5, (count, 2)) * (line.length, width - 0.6)
    cos, sin = math.cos(line.angle), math.sin(line.angle)
    xy = local @ np.array([[cos, sin], [-sin, cos]]) + (line.x, line.y)
    ragged = 1 + rng.choice([0.02, 0.2]) * np.sin(local[:, 0] * rng.uniform(0.5, 2))
    z = (height - 0.3) * ragged * np.minimum(rng.uniform(0.1, 1.4, count), 1)
    z += site.terrain.height[cell_of(xy[:, 0]), cell_of(xy[:, 1])]
    colour = site.pick(_LEAVES + _NEEDLES)
    site.puff(owner, np.column_stack([xy, z]), 0.42, 0.35, _thickness(rng), colour)
    site.join(owner, line._replace(width=width))


def stand(site: Site, mix: list[Species], heights: np.ndarray, spacing: float, gaps: float) -> None:
    """Plant as many of these heights as find room, the tallest first.

    Crowns interlock when `spacing` is under one. `gaps` is the share of ground left in clearings.
    """
    rng = site.rng
    fertility = noise(rng, rng.uniform(5, 14))
    fertile = fertility >= np.quantile(fertility, gaps)
    places = rng.uniform(4 - REACH, REACH - 4, (len(heights), 2))
    chosen = fertile[cell_of(places[:, 0]), cell_of(places[:, 1])]
    xs, ys, radii, tops = np.zeros((4, len(heights)))
    planted = 0
    for (x, y), height in zip(places[chosen], np.sort(heights[chosen])[::-1], strict=True):
        if not site.is_free(x, y):
            continue
        kind = mix[rng.integers(len(mix))]
        if kind.form != "conifer":
            height = min(height, rng.uniform(28, 38))
        radius = kind.radius(height) * rng.uniform(0.8, 1.2)
        # A much smaller tree can live under a tall one's crown.
        room = (radii + radius) * np.where(tops > 2 * height, 0.75 * spacing, spacing)
        if (np.hypot(xs - x, ys - y) < room)[:planted].any():
            continue
        xs[planted], ys[planted], radii[planted], tops[planted] = x, y, radius, height
        planted += 1
        tree(site, kind, x, y, height, radius)


def undergrowth(site: Site, count: int) -> None:
    """Shrubs, alone and in thickets."""
    thickets = site.rng.uniform(-26, 26, (count // 2 + 1, 2))
    for x, y in site.rng.normal(site.rng.choice(thickets, count), 2):
        if site.is_free(x, y):
            shrub(site, x, y, site.rng.uniform(0.7, 3))
