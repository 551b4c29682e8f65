"""The embedded aerial model through `ease predict --classify`, on landscapes made here."""

from pathlib import Path

import laspy
import numpy as np
import pytest
from pyproj import CRS

from ease.core.types import PointCloud, Segmentation
from ease.model.decoders import seeded
from ease.model.file import load_model
from ease.predict.window.corrections import with_dense_plants
from ease.simulate import aerial
from tests.weights.agreement import agreement

CORNER = np.array([650_000.0, 6_860_000.0, 100.0])
GROUND, HIGH_VEGETATION, BUILDING, LOW_NOISE, WATER, OVERLAP, HIGH_NOISE = 2, 5, 6, 7, 9, 12, 18
NAMES = (*aerial.CLASSES, "ground", "bridge", "wire", "noise")


def classify(ease, xyz, codes=1, withheld=0, options=()):
    las = laspy.create(point_format=6, file_version="1.4")
    las.header.offsets, las.header.scales = CORNER, np.full(3, 0.001)
    las.header.add_crs(CRS.from_epsg(2154))
    las.xyz = xyz + CORNER
    las.classification[:], las.withheld[:] = codes, withheld
    las.write("in.laz")
    ease("predict", "in.laz", "-o", "out.laz", "--classify", *options)
    return laspy.read("out.laz")


def scattered(density, side, seed=0):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, side, (2, int(density * side**2)))
    return x, y, rng.normal(0, 0.03, len(x))


def hamlet(density=8, side=56):
    """Gabled houses and round crowns on a slope. Returns the points and their true codes."""
    x, y, z = scattered(density, side)
    u, v = x % 28 - 10, y % 28 - 10
    on_roof = (np.abs(u) < 6) & (np.abs(v) < 4.5)
    crown = 1 - (np.hypot(u - 12, v - 11) / 4.5) ** 2
    rng = np.random.default_rng(1)
    in_crown = (crown > 0) & (rng.random(len(x)) < 0.8)
    z += 0.05 * x + on_roof * (8 - 0.7 * np.abs(v))
    z += in_crown * (7 + 6 * np.sqrt(crown.clip(0)) * rng.uniform(0.3, 1, len(x)))
    truth = np.select([on_roof, in_crown], [BUILDING, HIGH_VEGETATION], GROUND)
    return np.column_stack([x, y, z]), truth


def iou(found, truth, code):
    first, second = np.asarray(found) == code, truth == code
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize(
    "relief",
    [
        lambda x, y: 0 * x,
        lambda x, y: 0.5 * x + 3 * np.sin(y / 9),
        lambda x, y: np.clip(4 - np.abs(x - 30) / 2, 0, 3),
        lambda x, y: np.clip((x - 25) / 3, 0, 2),
    ],
    ids=["field", "hill", "dyke", "shore"],
)
def test_open_land_is_ground_with_no_object(ease, relief):
    x, y, z = scattered(6, 60)
    out = classify(ease, np.column_stack([x, y, z + relief(x, y)]))
    assert np.mean(out.classification == GROUND) > 0.99
    assert (out["instance"] == -1).all()
    assert np.array_equal(out["class_id"] == NAMES.index("ground"), out.classification == GROUND)


@pytest.mark.parametrize(
    ("density", "side", "least"), [(8, 56, 0.95), (1, 112, 0.85), (0.3, 224, 0.7)]
)
def test_houses_trees_and_ground_at_any_density(ease, density, side, least):
    xyz, truth = hamlet(density, side)
    out = classify(ease, xyz)
    for code in (GROUND, HIGH_VEGETATION, BUILDING):
        assert iou(out.classification, truth, code) > least


def test_tiles_give_the_classes_of_one_piece(ease):
    xyz, _ = hamlet(side=84)
    whole = np.array(classify(ease, xyz, options=["--set", "inference.views=1"]).classification)
    tiled = classify(ease, xyz, options=["--set", "inference.tile_voxels=12000"]).classification
    assert np.mean(whole == tiled) > 0.99


def test_blocks_of_queries_find_the_objects_that_all_at_once_do(ease, monkeypatch):
    xyz, _ = hamlet(side=168)
    sizes, query_blocks = [], seeded.query_blocks

    def watched(*places):
        blocks = list(query_blocks(*places))
        sizes.extend(len(block.queries) for block in blocks)
        return blocks

    monkeypatch.setattr(seeded, "query_blocks", watched)
    in_blocks = np.array(classify(ease, xyz)["instance"])
    assert len(sizes) >= 4
    monkeypatch.setattr(seeded, "_MOST_AT_ONCE", 10**6)
    assert agreement(np.array(classify(ease, xyz)["instance"]), in_blocks) > 0.97


@pytest.mark.parametrize("flagged", [True, False])
def test_noise_is_named_and_changes_nothing_else(ease, flagged):
    xyz, truth = hamlet()
    clean, rng = classify(ease, xyz), np.random.default_rng(2)
    low, cloud = xyz[truth == GROUND][::150].copy(), xyz[::60].copy()
    low[:, 2] -= rng.uniform(5, 30, len(low))
    cloud[:, 2] = rng.normal(400, 1, len(cloud))
    codes = np.repeat([1, LOW_NOISE, HIGH_NOISE], [len(xyz), len(low), len(cloud)])
    out = classify(ease, np.vstack([xyz, low, cloud]), codes if flagged else 1)
    own, noise = slice(len(xyz)), slice(len(xyz), None)
    assert np.mean(out.classification[own] == clean.classification) >= (1 if flagged else 0.99)
    assert np.mean(out.classification[noise] == codes[noise]) >= (1 if flagged else 0.9)
    assert (out["instance"][noise] == -1).all()


def test_what_a_file_already_says_is_trusted(ease):
    xyz, truth = hamlet()
    codes = np.where(truth == GROUND, GROUND, 1)
    roof, ground = np.flatnonzero(truth == BUILDING), np.flatnonzero(truth == GROUND)
    codes[roof[:5]], codes[roof[5:50]], codes[ground[:50]] = GROUND, OVERLAP, WATER
    withheld = np.isin(np.arange(len(xyz)), roof[50:99])
    out = classify(ease, xyz, codes, withheld)
    kept = (codes != 1) | withheld
    assert np.array_equal(out.classification[kept], codes[kept])
    assert np.array_equal(out.classification == GROUND, codes == GROUND)
    assert (out["instance"][(codes == GROUND) | withheld] == -1).all()
    assert np.mean(out.classification[roof[99:]] == BUILDING) > 0.95


def test_classification_is_untouched_without_the_option(ease):
    classify(ease, hamlet()[0])
    ease("predict", "in.laz", "-o", "plain.laz")
    assert (laspy.read("plain.laz").classification == 1).all()
    refused = ease("predict", "in.laz", "-o", "no.laz", "--classify", "--model", "indoor", ok=False)
    assert "--classify needs" in refused.stderr
    assert not Path("no.laz").exists()


def test_a_wide_hall_is_a_building_to_its_middle(ease):
    x, y, z = scattered(3, 100)
    on_roof = (np.abs(x - 50) < 35) & (np.abs(y - 50) < 30)
    out = classify(ease, np.column_stack([x, y, z + 8 * on_roof]))
    assert iou(out.classification, np.where(on_roof, BUILDING, GROUND), BUILDING) > 0.97
    assert np.mean(out["instance"][on_roof] >= 0) > 0.95


def test_blocks_end_at_a_narrow_street(ease):
    x, y, z = scattered(10, 50)
    across = np.abs(y - 25) - 2  # the street is 4 m wide
    on_roof = (np.abs(x - 25) < 20) & (across > 0) & (across < 10)
    out = classify(ease, np.column_stack([x, y, z + on_roof * (12 - 0.8 * np.abs(across - 5))]))
    north, south = (set(out["instance"][on_roof & side]) - {-1} for side in (y > 25, y < 25))
    assert north and south and north.isdisjoint(south)


def test_a_road_over_a_river_is_a_bridge(ease):
    x, y, z = scattered(8, 60)
    valley = np.clip(1.2 * (np.abs(x - 30) - 17), -8, 0)
    on_road = np.abs(y - 30) < 4
    railing = on_road & (np.abs(y - 30) > 3.7) & (valley < 0)
    out = classify(ease, np.column_stack([x, y, z + np.where(on_road, railing, valley)]))
    assert np.mean(out.classification[on_road & (valley < -3)] == 17) > 0.8
    assert not (out.classification == BUILDING).any()


def test_only_a_doubtful_building_that_pulses_pass_through_is_a_plant():
    scores, early, heights = [0.5, 0.5, 0.5, 0.9], [5, 5, 1, 5], [12, 2, 12, 12]
    instance, terrain = np.arange(4, dtype=np.int32).repeat(10), np.zeros((40, 4), np.float32)
    terrain[:, 0] = np.repeat(heights, 10)
    echoes = np.tile(np.arange(10), 4) < np.repeat(early, 10)
    found = Segmentation(instance, np.zeros(4, np.int32), np.float32(scores), NAMES, None, terrain)
    cloud = PointCloud(np.zeros((40, 3)), early_echo=echoes)
    classes = with_dense_plants(load_model("aerial", "cpu"), found, cloud).classes
    assert [NAMES[index] for index in classes] == ["tree", "shrub", "building", "building"]
