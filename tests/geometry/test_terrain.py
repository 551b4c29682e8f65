"""Terrain, flat roofs, density and cells, against landscapes whose formulas are known."""

import numpy as np
import pytest

from ease.geometry.cells import group_by_cell
from ease.geometry.density import point_spacing
from ease.geometry.flat_roofs import flat_roofs
from ease.geometry.terrain import fit_terrain, pits

CELL = 0.5


def lattice(side, seed=0):
    xy = np.mgrid[0:side:CELL, 0:side:CELL].reshape(2, -1).T
    return (xy + np.random.default_rng(seed).uniform(0.05, 0.45, xy.shape)).T


@pytest.mark.parametrize("seed", range(4))
def test_heights_over_rolling_slopes(seed):
    rng = np.random.default_rng(seed)
    x, y = lattice(30, seed)
    rise_x, rise_y = rng.uniform(-0.7, 0.7, 2)
    is_ground = rng.random(len(x)) < 0.6
    height = np.where(is_ground, 0, rng.uniform(0.1, 20, len(x)))
    z = rise_x * x + rise_y * y + np.sin(x / 5) + height
    fit = fit_terrain(np.column_stack([x, y, z]), is_ground, CELL)
    assert np.percentile(np.abs(fit.height - height), 99) < 0.06
    assert np.median(fit.slope[:, 1]) == pytest.approx(rise_y, abs=0.03)


@pytest.mark.parametrize(
    ("length", "lift", "rim", "is_roof"),
    [(15, 8, True, True), (15, 8, False, False), (15, -8, True, False), (99, 8, True, False)],
    ids=["hall", "mesa", "pit", "embankment"],
)
def test_only_a_raised_patch_with_a_building_all_round_is_a_roof(length, lift, rim, is_roof):
    x, y = lattice(60)
    outside = np.maximum(np.abs(x - 30) - length, np.abs(y - 30) - 10)
    xyz = np.column_stack([x, y, np.where(outside < 0, lift, 0)])
    on_rim = (outside < 0) & (outside > -2)
    found = flat_roofs(xyz, ~on_rim, on_rim & rim, CELL)
    assert np.array_equal(found, (outside <= -2) & is_roof)


@pytest.mark.parametrize("density", [0.2, 3, 60])
@pytest.mark.parametrize("width", [1, 0.03], ids=["square", "corridor"])
def test_spacing_is_that_of_the_covered_area(density, width):
    rng, count = np.random.default_rng(0), 400_000
    length = np.sqrt(count / density / width)
    along, across = rng.uniform(0, 1, (2, 20_000)) * [[length], [length * width]]
    sample = np.column_stack([along + across, along - across, 0 * along]) / np.sqrt(2)
    sample[:50] += 1e5
    assert point_spacing(sample, count) == pytest.approx(density**-0.5, rel=0.1)


@pytest.mark.parametrize("axes", [2, 3])
def test_cells_equal_a_plain_grouping(axes):
    points = np.random.default_rng(axes).normal(0, 3, (500, axes))
    cells = group_by_cell(points, 1.5)
    _, first, group = np.unique((points - points.min(0)) // 1.5, True, True, axis=0)
    assert np.array_equal(cells.of_row, group)
    assert np.array_equal(cells.first_row, first)
    assert np.allclose(cells.reduce(np.add, points[:, 0]), np.bincount(group, points[:, 0]))


@pytest.mark.parametrize(
    "relief",
    [lambda x: 0.8 * x, lambda x: 9.0 * (x > 20), lambda x: -4.0 * (np.abs(x - 20) < 0.5)],
    ids=["slope", "cliff", "ditch"],
)
def test_only_lone_points_far_under_the_ground_are_pits(relief):
    x, y = (np.mgrid[:80, :80].reshape(2, -1) + 0.5) * CELL
    xyz = np.column_stack([x, y, relief(x)])
    sunk = np.arange(170, len(xyz), 487)
    xyz[sunk, 2] -= 15
    assert np.array_equal(pits(xyz, np.ones(len(xyz), bool), CELL), sunk)
