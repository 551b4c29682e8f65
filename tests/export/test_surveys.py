import json
from pathlib import Path

import laspy
import numpy as np
import pyogrio
import pytest
import shapely

from ease.export.segmented import Segmented
from ease.export.thinning import thin
from ease.io import open_cloud, recorded_frame, source, write_copy
from ease.io.reading import find_frame
from ease.io.result import segmented_stamp
from ease.io.stamp import FORMAT_VERSION, Stamp
from tests.datasets.test_corrected_outputs import resave, set_ids, write_output
from tests.export.surfaces import LAND, land, room
from tests.export.test_map_layers import read_layer
from tests.export.village import ORIGIN, sheet, village, write_raw


def write_tile(path, xyz, instance, survey=None, crs="EPSG:32632", names=("building", "tree")):
    """Object 12 has the second class, and the others the first."""
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    classes = np.select([instance == 12, instance >= 0], [1, 0], -1)
    fields = {"instance": instance, "class": classes, "score": np.ones(len(xyz), np.float32)}
    stamp = Stamp(FORMAT_VERSION, classes=names, up="z", survey=survey)
    write_copy(open_cloud(write_raw("raw.las", xyz + ORIGIN, crs)), path, fields, stamp=stamp)
    return path


def write_halves(survey, **second):
    xyz, instance = village()
    west = xyz[:, 0] < 25  # through the L-shaped building
    write_tile("tiles/a.laz", xyz[west], instance[west], survey)
    write_tile("tiles/b.ply", xyz[~west], instance[~west], survey, **second)


def document(path):
    return json.loads(Path(path).read_bytes())


def test_a_survey_gives_what_its_merged_file_does(ease):
    write_halves("town")
    whole = write_tile("whole.laz", *village())
    for name in ("a.json", "a.gpkg"):
        assert "(4 objects)" in ease("export", "tiles", "tiles/a.laz", "-o", name).stdout
        ease("export", whole, "-o", f"whole-{name}")
    for ours, truth in zip(
        *(document(n)["objects"] for n in ("a.json", "whole-a.json")), strict=True
    ):
        assert ours == pytest.approx(truth, abs=0.05)
        assert ours["cut"] == 0
    shapes, truths = (read_layer(name)[1] for name in ("a.gpkg", "whole-a.gpkg"))
    assert shapely.hausdorff_distance(shapes, truths).max() < 0.1
    for name in ("a.html", "a.png"):
        assert "(4 objects)" in ease("export", "tiles", "-o", name).stdout


def test_unrelated_files_keep_their_objects_and_classes_apart(ease):
    write_halves(None, names=("hall", "building"))
    assert "ids are raised" in ease("export", "tiles", "-o", "a.json").stderr
    table = document("a.json")
    assert [(row["instance"], row["class"], row["cut"]) for row in table["objects"]] == [
        *((0, "building", 0), (3, "building", 1), (4, "building", 0)),
        *((8, "hall", 1), (17, "building", 0)),
    ]
    assert [file["id_offset"] for file in table["files"]] == [0, 5]
    segmented = Segmented.open(sorted(Path("tiles").iterdir()))
    sample = thin(segmented, 10**6)
    for row, centre in enumerate(segmented.box_centres()):
        points = sample.xyz[sample.rows == row]
        assert len(points) == segmented.table.points[row]
        assert (points.min(axis=0) + points.max(axis=0)) / 2 == pytest.approx(centre, abs=0.01)


@pytest.mark.parametrize(
    ("crs", "words", "cause"),
    [
        ("EPSG:32633", ["-o", "a.gpkg"], "zone 32N, but tiles/b.ply is in WGS 84 / UTM zone 33N"),
        (None, ["-o", "a.csv"], "b.ply has no CRS"),
        ("EPSG:32632", ["-o", "a.laz"], "name a single file"),
        ("EPSG:32632", ["-o", "a.csv", "--instance", 7], "no object 7"),
        ("EPSG:32632", ["-o", "a.csv", "--treetops"], "--treetops applies only"),
    ],
)
def test_mistakes_get_one_line(ease, crs, words, cause):
    write_halves("town", crs=crs)
    (line,) = ease("export", "tiles", *words, ok=False).stderr.splitlines()
    assert cause in line and not Path(words[1]).exists()


@pytest.mark.parametrize("name", ["tops.gpkg", "tops.geojson"])
def test_treetops(ease, name):
    crown = sheet(10, 10, 16, 16, 0, step=0.1)
    crown[:, 2] = 15 - np.hypot(*(crown[:, :2] - 13).T)
    parts = crown[crown[:, 2] >= 12], sheet(20, 2, 28, 8, 4), sheet(0, 0, 30, 30, 1)
    write_tile("a.laz", np.vstack(parts), np.repeat([12, 0, -1], list(map(len, parts))))
    for _ in range(2):
        ease("export", "a.laz", "-o", name, "--treetops")
    _, (top,), fields = read_layer(name)
    assert top.geom_type == "Point" and pyogrio.list_layers(name)[0][0] == "treetops"
    assert (fields["height_m"][0], fields["crown_diameter_m"][0]) == pytest.approx((14, 6), abs=0.1)
    assert (fields["top_x"][0], fields["top_y"][0]) == pytest.approx(ORIGIN[:2] + 13, abs=0.01)
    assert b"crown_diameter_m m" in Path(name).read_bytes()


def test_the_files_own_ground_and_noise_are_heeded(ease):
    parts = sheet(4, 4, 8, 8, 10), sheet(0, 0, 12, 12, 2), sheet(0, 0, 12, 12, 0), [[5, 5, 80]] * 2
    sizes = list(map(len, parts))
    las = laspy.read(write_tile("a.las", np.vstack(parts), np.repeat([0, -1, -1, 0], sizes)))
    las.classification = np.repeat([1, 2, 9, 1], sizes)
    las.classification[-1], las.withheld[-2] = 18, 1
    las.write("a.las")
    ease("export", "a.las", "-o", "a.json")
    (row,) = document("a.json")["objects"]
    assert (row["top_z"], row["ground_z"], row["height_m"]) == (110, 102, 8)


def test_units_are_stated(ease):
    write_tile("feet.laz", *village(), crs="EPSG:2263+6360")
    assert "us-ft" in ease("export", "feet.laz", "-o", "a.csv").stderr
    ease("export", "feet.laz", "-o", "a.json")
    table = document("a.json")
    assert set(table["objects"][0]) - set(table["units"]) == {
        "instance",
        "class",
        "score",
        "points",
        "cut",
    }
    assert [table["units"][name] for name in ("ground_z", "height_m")] == ["us-ft", "m"]


def test_a_painted_copy_colours_surfaces_as_a_page_does(ease, tmp_path):
    ease("export", land(tmp_path / "land.las"), "-o", "painted.las", "--colour", "class")
    painted = laspy.read("painted.las")
    ground = painted.class_id == LAND.index("ground")
    assert set(painted.red[ground] >> 8) == {206}


def test_rooms_that_share_an_origin_are_measured_apart(ease, tmp_path):
    ease("export", room(tmp_path / "a.ply"), room(tmp_path / "b.ply"), "-o", "a.json")
    rows = document("a.json")["objects"]
    assert [(row["instance"], row["height_m"]) for row in rows] == list(enumerate([0.7, 0.4] * 2))


@pytest.mark.parametrize("out", ["a.gpkg", "a.html", "a.png", "a.laz", "objects"])
def test_a_corrected_file_of_floats_keeps_its_objects_classes(ease, out):
    def grow(rows, prefix):
        """Tree 1 gets ground that outnumbers it, and a little of the building."""
        ids = rows[f"{prefix}instance"]
        ids[np.flatnonzero(ids == 0)[-3:]] = ids[np.flatnonzero(ids < 0)[:-1]] = 1
        ids[ids < 0] = np.nan
        return rows

    write_output("a.ply", up="z", units="m")
    resave("a.ply", grow)
    ease("export", "a.ply", "-o", "a.json")
    assert [row["class"] for row in document("a.json")["objects"]] == ["building", "tree", "tree"]
    assert "(3 objects)" in ease("export", "a.ply", "-o", out).stdout


def test_an_object_drawn_without_a_class_is_named(ease):
    write_tile("a.ply", *village())
    resave("a.ply", set_ids(open_cloud("a.ply").read_fields("class")["class"] < 0, 40))
    assert "Object 40 has no class" in ease("export", "a.ply", "-o", "a.csv", ok=False).stderr


def test_the_record_spares_a_pass_unless_the_points_have_moved(ease, monkeypatch):
    monkeypatch.setattr(source, "CACHE_BYTES", 0)
    monkeypatch.setattr("ease.io.las.CHUNK_POINTS", 1000)
    raw = open_cloud(write_raw("raw.las", village()[0][::-1] + ORIGIN, "EPSG:2263"))
    frame, fields = find_frame(raw), {"instance": np.zeros(raw.count, np.int32)}
    write_copy(raw, Path("a.las"), fields, stamp=segmented_stamp(raw, ("tree",), 0, frame))
    found = recorded_frame(written := open_cloud("a.las"))
    assert "statistics" not in vars(written)
    assert np.array_equal(found.anchor, frame.anchor) and np.array_equal(found.matrix, frame.matrix)
    moved = laspy.read("a.las")
    moved.X += round(1e5 / moved.header.scales[0])
    moved.write("a.las")
    assert recorded_frame(open_cloud("a.las")).anchor - frame.anchor == pytest.approx([1e5, 0, 0])
