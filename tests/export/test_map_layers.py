import json
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import shapely

from ease.export.segmented import Segmented
from tests.export.village import (
    CLASS_NAMES,
    OBJECTS,
    ORIGIN,
    village,
    write_raw,
    write_segmented,
)


def read_layer(path):
    meta, _, shapes, columns = pyogrio.raw.read(path)
    return meta["crs"], shapely.from_wkb(shapes), dict(zip(meta["fields"], columns, strict=True))


def assert_true_to_the_village(fields):
    assert list(fields["instance"]) == list(OBJECTS)
    assert list(fields["class"]) == [CLASS_NAMES[o.class_index] for o in OBJECTS.values()]
    assert list(fields["score"]) == [o.score for o in OBJECTS.values()]
    assert list(fields["points"]) == [len(o.xyz) for o in OBJECTS.values()]
    assert fields["height_m"] == pytest.approx([o.height for o in OBJECTS.values()], abs=0.01)
    assert fields["area_m2"] == pytest.approx([o.area for o in OBJECTS.values()], 0.03, 0.01)


def test_geopackage_follows_bays_and_courtyards(ease, village_laz):
    ease("export", village_laz, "-o", "map.gpkg")
    crs, shapes, fields = read_layer("map.gpkg")
    assert crs == "EPSG:32632" and shapely.is_valid(shapes).all()
    assert_true_to_the_village(fields)
    assert shapes[0].bounds - np.tile(ORIGIN[:2], 2) == pytest.approx([2, 2, 12, 8], abs=0.001)
    assert not shapely.contains_xy(shapes[1], *(ORIGIN[:2] + np.array([31, 21])))
    assert len(shapes[2].geoms[0].interiors) == 1


def test_geojson_is_longitude_and_latitude(ease, village_ply):
    ease("export", village_ply, "-o", "map.geojson", "--crs", "EPSG:32632")
    document = json.loads(Path("map.geojson").read_bytes())
    assert "crs" not in document
    assert_true_to_the_village(read_layer("map.geojson")[2])
    first = shapely.geometry.shape(document["features"][0]["geometry"])
    # UTM 32N (500000, 5000000) is 9° E, 45.153477° N; the roof's middle is 7 m east, 5 m north.
    assert first.centroid.coords[0] == pytest.approx((9.000089, 45.153522), abs=2e-6)
    assert first.geoms[0].exterior.is_ccw


@pytest.mark.parametrize(("name", "code"), [("map.gpkg", 32632), ("map.geojson", 4326)])
def test_gdal_reads_the_layer(ease, village_laz, program, name, code):
    ease("export", village_laz, "-o", name)
    report = program("ogrinfo", "-al", "-geom=summary", name)
    assert "Feature Count: 4" in report and "Geometry: Multi Polygon" in report
    assert f'ID["EPSG",{code}]]' in report
    assert all(f"class (String) = {name}\n" in report for name in CLASS_NAMES[:3])


def test_feet_stay_in_the_geometry_and_become_metres_in_the_fields(ease, tmp_path):
    xyz, instance = village()
    feet = 3937 / 1200
    raw = write_raw(tmp_path / "raw.las", xyz * feet + [1e6, 2e5, 0], "EPSG:2263+6360")
    ease("export", write_segmented(raw, tmp_path / "feet.las", instance), "-o", "map.gpkg")
    crs, shapes, fields = read_layer("map.gpkg")
    assert crs == "EPSG:2263" and shapes[0].area == pytest.approx(60 * feet**2, rel=1e-3)
    assert_true_to_the_village(fields)


def test_a_y_up_scan_gives_a_floor_plan(ease, tmp_path):
    xyz, instance = village()
    raw = write_raw(tmp_path / "raw.las", xyz[:, [0, 2, 1]] * [1, 1, -1])
    cloud = write_segmented(raw, tmp_path / "phone.ply", instance, up="y")
    assert "no CRS" in ease("export", cloud, "-o", "plan.gpkg").stderr
    _, shapes, fields = read_layer("plan.gpkg")
    assert_true_to_the_village(fields)
    assert shapes[0].bounds == pytest.approx((2, -8, 12, -2), abs=0.001)


@pytest.mark.parametrize("count", [30, 300, 3000, 30_000])
def test_chance_gaps_between_points_are_not_carved(tmp_path, count):
    random = np.random.default_rng(count)
    instance = np.repeat(np.arange(3), count)
    xyz = random.uniform(0, [12, 7, 3], (len(instance), 3)) + 20 * instance[:, None]
    cloud = write_segmented(write_raw(tmp_path / "raw.las", xyz), tmp_path / "out.las", instance)
    hulls = shapely.convex_hull(shapely.multipoints(xyz[:, :2], indices=instance))
    assert Segmented.open(cloud, inventory=True).table.inventory["area"] == pytest.approx(
        shapely.area(hulls), rel=0.002
    )


@pytest.mark.parametrize(
    ("crs", "cause"),
    [
        ((), "no CRS"),
        (("--crs", "nonsense"), "not a known CRS"),
        (("--crs", "EPSG:4326"), "not projected"),
        (("--crs", "EPSG:2263"), "foot"),
    ],
)
def test_geojson_is_never_guessed(ease, village_ply, tmp_path, crs, cause):
    assert cause in ease("export", village_ply, "-o", "map.geojson", *crs, ok=False).stderr
    assert not list(tmp_path.iterdir())


def test_only_our_own_geopackage_is_replaced(ease, village_laz):
    for _ in range(2):
        ease("export", village_laz, "-o", "project.gpkg")
    assert len(read_layer("project.gpkg")[1]) == 4
    pyogrio.raw.write("project.gpkg", None, [np.arange(3)], ["lanes"], layer="roads")
    before = Path("project.gpkg").read_bytes()
    words = "export", village_laz, "-o", "project.gpkg"
    assert "is yours" in ease(*words, ok=False).stderr
    assert "roads" in ease(*words, "--overwrite", ok=False).stderr
    assert Path("project.gpkg").read_bytes() == before
