import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from shapely.affinity import rotate

from ease.geometry.frame import Frame
from ease.io.columns import column_units
from ease.io.table import TableBuilder

NAMES = BUILDING, TREE, GROUND, FLOOR, NOISE = "building", "tree", "ground", "floor", "noise"
PLAIN = Frame(np.eye(3), np.zeros(3), "z")


def table_of(parts, frame=PLAIN, chunks=1):
    """Each part is (points in metres, instance, class name or None)."""
    sizes = [len(points) for points, _, _ in parts]
    xyz = frame.to_file(np.vstack([points for points, _, _ in parts]))
    instance = np.repeat([id for _, id, _ in parts], sizes)
    classes = np.repeat([NAMES.index(name) if name else -1 for _, _, name in parts], sizes)
    builder = TableBuilder(frame)
    for rows in np.array_split(np.random.default_rng(0).permutation(len(xyz)), chunks):
        builder.add(xyz[rows], instance[rows], classes[rows], np.ones(len(rows)))
    return builder.finish(NAMES)


def scan(shape, z=0.0, density=8, seed=0):
    """Points of a jittered grid inside a polygon, at a height or on a function of x and y."""
    (x0, y0, x1, y1), step = shape.bounds, density**-0.5
    xy = np.mgrid[x0:x1:step, y0:y1:step].reshape(2, -1).T
    xy += np.random.default_rng(seed).uniform(0, step, xy.shape)
    xy = xy[shapely.contains_xy(shape, *xy.T)]
    return np.column_stack([xy, z(*xy.T) if callable(z) else np.full(len(xy), z)])


def disc(x, y, radius):
    return shapely.Point(x, y).buffer(radius)


def hillside(x, y):
    return 0.5 * x - 0.2 * y


def wood(ground, noise):
    """A 20 m tree and a 9 m hall with no ground under them, among noise and loose canopy."""
    crown, hall = disc(15, 15, 4), shapely.box(30, 10, 55, 40)
    cone = scan(crown, lambda x, y: hillside(15, 15) + 20 - 2 * np.hypot(x - 15, y - 15))
    top = np.array([[15, 15, hillside(15, 15) + 20]])
    land = shapely.box(0, 0, 60, 50)
    noisy = land - hall if noise == GROUND else land  # ground with nothing over it is believed
    return [
        (np.vstack([cone, top]), 0, TREE),
        (scan(hall, lambda x, y: hillside(x, y) + 9 - 0.6 * np.hypot(x - 42, y - 25)), 1, BUILDING),
        (scan(land - crown - hall, hillside), -1, ground),
        (scan(noisy, lambda x, y: hillside(x, y) - 6, density=0.3), -1, noise),
        (scan(disc(15, 15, 9), 12), -1, TREE),
    ]


@pytest.mark.parametrize("classes", [(GROUND, NOISE), (GROUND, GROUND), (None, None)])
def test_heights_are_over_the_ground_on_a_slope(classes):
    tree, hall = table_of(wood(*classes)).rows()
    assert (tree["top_x"], tree["top_y"], tree["top_z"]) == (15, 15, 24.5)
    assert (tree["ground_z"], tree["height_m"]) == pytest.approx((4.5, 20), abs=0.1)
    assert tree["area_m2"] == pytest.approx(np.pi * 16, rel=0.1)
    assert hall["ground_z"] == pytest.approx(hillside(hall["top_x"], hall["top_y"]), abs=0.2)


def test_chunks_and_the_disk_leave_no_trace(monkeypatch):
    whole = table_of(wood(None, None)).rows()
    monkeypatch.setattr("ease.io.spool._BYTES_IN_MEMORY", 1000)
    assert table_of(wood(None, None), chunks=7).rows() == whole


def test_a_turned_frame_in_feet_measures_the_same():
    turn = Rotation.from_euler("xz", [90, 25], degrees=True).as_matrix()
    frame = Frame(turn * 0.3048, np.array([1e6, 300, 2e5]), "y")
    tree, _ = table_of(wood(GROUND, NOISE), frame).rows()
    assert tree["height_m"] == pytest.approx(20, abs=0.1)
    assert tree["ground_z"] == pytest.approx(300 + 4.5 / 0.3048, abs=0.3)
    assert {column_units(frame)[name] for name in ("top_x", "ground_z", "box_width")} == {"ft"}


def test_an_object_stands_on_its_own_storey():
    room, desk = shapely.box(0, 0, 8, 6), shapely.box(3, 2, 5, 4)
    floors = [(scan(room - desk if z == 3 else room, z, 100), -1, FLOOR) for z in (0, 3, 6)]
    desks = [(scan(desk, z + 0.7, 100), z, TREE) for z in (0, 3, 6)]
    columns = table_of(floors + desks).columns()
    assert columns["ground_z"] == pytest.approx([0, 3, 6], abs=0.01)


@pytest.mark.parametrize("angle", [0, 31])
def test_only_the_edge_of_all_the_data_cuts(angle):
    land = shapely.box(0, 0, 150, 150) - shapely.box(75, 75, 150, 150)
    canal = shapely.box(20, 10, 35, 140)
    crowns = [disc(1, 60, 4), disc(110, 74, 4), disc(5.5, 30, 4), disc(37, 60, 4), disc(64, 64, 4)]
    shapes = [rotate(shape & land - canal, angle, (0, 0)) for shape in (land, *crowns)]
    parts = [(scan(shape, 9), id, TREE) for id, shape in enumerate(shapes[1:])]
    parts += [
        (scan(shapes[0], density=4), -1, GROUND),
        (scan(disc(0, 0, 200), 90, 0.01), -1, NOISE),
    ]
    assert table_of(parts).columns()["cut"] == [1, 1, 0, 0, 0]


PLANS = {
    4: shapely.box(0, 0, 12, 8),
    6: shapely.box(0, 0, 16, 14) - shapely.box(7, 6, 16, 14),
    8: shapely.box(0, 0, 24, 20) - shapely.box(8, 7, 16, 13),
}


@settings(max_examples=15, derandomize=True)
@given(st.sampled_from(list(PLANS)), st.integers(0, 89), st.sampled_from([4, 10, 30]))
def test_buildings_get_square_corners(corners, angle, density):
    plan = rotate(PLANS[corners], angle)
    (found,) = table_of([(scan(plan, 5, density), 0, BUILDING)]).inventory["footprint"]
    rings = [shapely.get_coordinates(ring) @ [1, 1j] for ring in shapely.get_rings(found.geoms)]
    walls = np.concatenate(list(map(np.diff, rings)))
    assert len(walls) == corners
    assert np.abs(np.angle((walls / walls[0]) ** 4)).max() < 1e-6
    assert (found & plan).area / (found | plan).area > 0.87


@pytest.mark.parametrize("angle", range(0, 90, 13))
def test_a_shed_is_a_rectangle(angle):
    plan = rotate(shapely.box(0, 0, 3.5, 2.2), angle)
    (found,) = table_of([(scan(plan, 2, seed=angle), 0, BUILDING)]).inventory["footprint"]
    assert found.area == pytest.approx(found.oriented_envelope.area)


@pytest.mark.parametrize("plan", [disc(0, 0, 12), shapely.Polygon([(0, 0), (30, 0), (9, 17)])])
def test_a_building_that_is_not_square_is_not_made_so(plan):
    (found,) = table_of([(scan(plan, 5), 0, BUILDING)]).inventory["footprint"]
    assert (found & plan).area / (found | plan).area > 0.9


@settings(max_examples=25, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3, 10, 400]), st.booleans())
def test_any_buildings_are_valid_and_never_overlap(seed, count, on_lattice):
    random = np.random.default_rng(seed)
    clouds = random.normal(size=(4, count, 3)) * random.choice([0, 0.1, 3, 8], (4, 1, 3))
    clouds += random.uniform(0, 9, (4, 1, 3))
    parts = [(xyz.round() if on_lattice else xyz, id, BUILDING) for id, xyz in enumerate(clouds)]
    shapes = table_of(parts).inventory["footprint"]
    assert shapely.is_valid(shapes).all() and (shapely.area(shapes) > 0).all()
    assert shapely.area(shapes).sum() == pytest.approx(shapely.union_all(shapes).area, abs=1e-3)


def test_roof_percentiles_ignore_walls():
    roof = scan(PLANS[4], lambda x, y: 104 + y / 2, density=40)
    walls = np.vstack([roof[roof[:, 1] < 0.2] - [0, 0, drop] for drop in np.arange(0.1, 4, 0.1)])
    land = scan(PLANS[4].buffer(9) - PLANS[4], 100)
    table = table_of([(np.vstack([roof, walls]), 0, BUILDING), (land, -1, GROUND)])
    assert table.inventory["roof"][0] == pytest.approx([4.4, 6, 6.8, 7.6], abs=0.15)
