import struct

import laspy
import numpy as np
import pytest
from laspy.vlrs.vlrlist import VLRList
from plyfile import PlyData
from pyproj import CRS, Geod, Transformer

from ease.core.errors import EaseError
from ease.core.types import PointCloud
from ease.io import copy_writer, las, open_cloud, read_cloud, source, write_cloud, write_copy

COUNT = 120
EDGE = {"edge": np.linspace(0, 1, COUNT, dtype="f4")}
STEPS = np.array([[0.0, 0, 0], [30, 0, 0], [0, 40, 0], [0, 0, 5]])


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr(las, "CHUNK_POINTS", 50)
    monkeypatch.setattr(source, "CACHE_BYTES", 0)


def random_las(path, point_format=6, version="1.4", extras=(), channels=False):
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.offsets = [6e5, 5e6, 0]
    header.add_extra_dims(list(extras))
    header.vlrs.append(laspy.VLR("LASF_Spec", 0, "lookup", b"\x02low-ground\0\0\0\0\0"))
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(COUNT, header=header))
    random = np.random.default_rng(0)
    data.points.array.view(np.uint8)[:] = random.integers(0, 64, COUNT * header.point_format.size)
    data.X, data.Y, data.Z = random.integers(0, 5000, (3, COUNT))
    if point_format > 5 and not channels:
        data.scanner_channel[:] = 0
    if version == "1.4":
        data.evlrs = VLRList([laspy.VLR("surveyor", 7, "notes", b"x" * 70_000)])
    data.write(path)
    return laspy.read(path)


def assert_same_values(before, after):
    assert np.array_equal(before.xyz, after.xyz)
    for name in set(before.points.array.dtype.names) - {"ExtraBytes"}:
        assert before.points.array[name].tobytes() == after.points.array[name].tobytes(), name


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("point_format", range(11))
def test_a_copy_keeps_everything(tmp_path, point_format, suffix):
    version = "1.1" if point_format < 2 else "1.2" if point_format < 4 else "1.4"
    extras = [
        laspy.ExtraBytesParams("edge", "u2", "the user's", no_data=[9]),
        laspy.ExtraBytesParams("width", "3i2", scales=[0.5] * 3, offsets=[1] * 3),
    ]
    path = tmp_path / f"in{suffix}"
    before = random_las(path, point_format, version, extras)
    write_copy(open_cloud(path), path, {"edge": EDGE["edge"] * 0})
    write_copy(open_cloud(path), path, EDGE)
    after = laspy.read(path)
    assert list(after.point_format.extra_dimension_names) == ["edge_original", "width", "edge"]
    stored = [data.points.array.view(np.uint8).reshape(COUNT, -1) for data in (before, after)]
    assert np.array_equal(stored[0], stored[1][:, :-4])
    assert np.array_equal(after.xyz, before.xyz) and np.array_equal(after["edge"], EDGE["edge"])
    assert b"low-ground" in path.read_bytes()
    assert [vlr.record_data for vlr in after.evlrs] == [b"x" * 70_000] * (version == "1.4")
    copy = open_cloud(path)
    assert (copy.no_data("edge_original"), copy.no_data("edge")) == (9, None)
    assert np.array_equal(copy.read_fields("width_2")["width_2"], np.array(before["width"])[:, 2])


def test_waveforms_are_never_garbled(tmp_path):
    before = random_las(tmp_path / "in.las", 10, channels=True)
    try:
        write_copy(open_cloud(tmp_path / "in.las"), tmp_path / "out.laz", EDGE)
    except EaseError as error:
        assert "write .las" in str(error) and not (tmp_path / "out.laz").exists()
    else:
        assert_same_values(before, laspy.read(tmp_path / "out.laz"))


def test_recolouring_adds_colour_to_a_format_without(tmp_path):
    before = random_las(tmp_path / "in.laz", 1, "1.2")
    cloud = open_cloud(tmp_path / "in.laz")
    with copy_writer(cloud, tmp_path / "out.laz", recolour=True) as writer:
        for chunk in cloud.chunks():
            writer.write(chunk, rgb=np.full((len(chunk), 3), [255, 1, 0], np.uint8))
    after = laspy.read(tmp_path / "out.laz")
    assert_same_values(before, after)
    assert (after.red == 65535).all() and (after.green == 257).all()


def test_las_to_ply_and_back(tmp_path):
    before = random_las(tmp_path / "in.las", 8, extras=[laspy.ExtraBytesParams("tree id", "i4")])
    before.header.add_crs(CRS("EPSG:2263"))
    before.write(tmp_path / "in.las")
    write_copy(open_cloud(tmp_path / "in.las"), tmp_path / "mid.ply", EDGE)
    assert np.array_equal(PlyData.read(tmp_path / "mid.ply")["vertex"]["y"], before.y)
    write_copy(open_cloud(tmp_path / "mid.ply"), tmp_path / "out.laz", EDGE)
    after = laspy.read(tmp_path / "out.laz")
    assert np.abs(after.xyz - before.xyz).max() < 1e-8
    for name in list(before.point_format.dimension_names)[3:]:
        assert np.array_equal(after[name.replace(" ", "_")], before[name]), name
    assert list(after.point_format.extra_dimension_names) == ["tree_id", "edge"]
    assert after.header.parse_crs().to_epsg() == 2263


def test_ply_to_las_keeps_precision_and_values_that_fit_no_standard_field(tmp_path):
    xyz = np.random.default_rng(0).uniform(0, 9, (COUNT, 3)) + np.array([6e5, 5e6, 0])
    fields = {"scalar_intensity": EDGE["edge"], "classification": np.arange(COUNT) - 1}
    write_cloud(tmp_path / "in.ply", PointCloud(xyz), fields)
    write_copy(open_cloud(tmp_path / "in.ply"), tmp_path / "out.las", {})
    after = laspy.read(tmp_path / "out.las")
    assert np.abs(after.xyz - xyz).max() < 1e-8
    assert np.array_equal(after["intensity_original"], fields["scalar_intensity"])
    assert np.array_equal(after["classification_original"], fields["classification"])
    xyz[3] = np.nan
    write_cloud(tmp_path / "in.ply", PointCloud(xyz))
    with pytest.raises(EaseError, match="NaN"):
        write_copy(open_cloud(tmp_path / "in.ply"), tmp_path / "nan.las", {})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.ply", "out.las"]


@pytest.mark.parametrize(("factor", "expected"), [(0, None), (1, 200), (256, 200), (257, 200)])
def test_colour_depth_is_decided_for_the_whole_file(tmp_path, factor, expected):
    data = random_las(tmp_path / "in.laz", 7)
    data.red = data.green = data.blue = np.repeat([0, 200 * factor], COUNT // 2)
    data.write(tmp_path / "in.laz")
    rgb = read_cloud(tmp_path / "in.laz").rgb
    assert rgb is None if expected is None else rgb[[0, -1], 1].tolist() == [0, expected]


@pytest.mark.parametrize("name", ["in.las", "in.laz"])
def test_cut_files_and_absurd_counts_are_refused_on_opening(tmp_path, name):
    path = tmp_path / name
    random_las(path, 1, "1.2")
    whole = path.read_bytes()
    damaged = [whole[:length] for length in [*range(4, len(whole) - 28, 97), len(whole) - 28]]
    for place, value in (107, 4_000_000_000), (100, 4_000_000_000), (96, 4_000_000_000):
        damaged.append(whole[:place] + struct.pack("<I", value) + whole[place + 4 :])
    damaged.append(whole[:107] + bytes(4) + whole[111:])  # as left by a writer that crashed
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(EaseError, match=name):
            open_cloud(path)


@pytest.mark.parametrize("name", ["out.las", "out.laz", "out.ply"])
@pytest.mark.parametrize("version", ["1.2", "1.4"])
def test_running_out_of_space_leaves_nothing(tmp_path, name, version):
    resource = pytest.importorskip("resource")
    random_las(tmp_path / "in.las", 1, version)
    cloud, out = open_cloud(tmp_path / "in.las"), tmp_path / name
    write_copy(cloud, out, EDGE)
    size, limits = out.stat().st_size, resource.getrlimit(resource.RLIMIT_FSIZE)
    out.unlink()
    for room in 100, size // 2, size - 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError):
                write_copy(cloud, out, EDGE)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert [path.name for path in tmp_path.iterdir()] == ["in.las"]


def located(path, xyz, crs=None, keys=(), scale=1e-4):
    header = laspy.LasHeader(version="1.4" if crs else "1.2", point_format=6 if crs else 0)
    header.offsets, header.scales = xyz[0], [scale, scale, 1e-4]
    if crs:
        header.add_crs(CRS(crs))
    entries = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys)]
    header.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", np.array(entries, "<u2").tobytes()))
    data = laspy.LasData(header)
    data.x, data.y, data.z = xyz.T
    data.write(path)
    cloud = read_cloud(path)
    return cloud.xyz - cloud.xyz[0]


@pytest.mark.parametrize(
    ("crs", "keys", "units"),
    [
        ("EPSG:2263", [], [0.3048] * 3),
        ("EPSG:26910+6360", [], [1, 1, 0.3048]),
        ("EPSG:2263+5703", [], [0.3048, 0.3048, 1]),
        (None, [(3072, 2263)], [0.3048] * 3),
        (None, [(3072, 26910), (4099, 9002)], [1, 1, 0.3048]),
        (None, [(3072, 26910), (4096, 6360)], [1, 1, 0.3048]),
        (None, [(3072, 26910), (3076, 9003)], [0.3048] * 3),
        (
            None,
            [(1024, 1), (2048, 4269), (3072, 32767), (3076, 9002), (4099, 9001)],
            [0.3048] * 2 + [1],
        ),
    ],
)
def test_units_come_from_the_crs_and_survive_conversion(tmp_path, crs, keys, units):
    xyz = STEPS / units + np.array([1e6, 2e5, 10])
    assert np.allclose(located(tmp_path / "in.las", xyz, crs, keys), STEPS, atol=1e-3)
    write_copy(open_cloud(tmp_path / "in.las"), tmp_path / "out.ply", {})
    assert np.allclose(np.ptp(read_cloud(tmp_path / "out.ply").xyz, axis=0), [30, 40, 5], atol=1e-3)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:4978", "EPSG:3857", None])
def test_places_on_the_globe_become_local_metres(tmp_path, crs):
    longitude, latitude, _ = Geod(ellps="WGS84").fwd(
        [8] * 4, [61] * 4, [0, 90, 0, 0], [0, 30, 40, 0]
    )
    project = Transformer.from_crs("EPSG:4979", crs or "EPSG:4326", always_xy=True)
    xyz = np.column_stack(project.transform(longitude, latitude, STEPS[:, 2]))
    scale = 1e-9 if crs in ("EPSG:4326", None) else 1e-4
    tolerance = 0.2 if crs == "EPSG:3857" else 0.002
    assert np.allclose(located(tmp_path / "in.las", xyz, crs, scale=scale), STEPS, atol=tolerance)


def test_public_files_keep_their_values(tmp_path, test_data, monkeypatch):
    monkeypatch.undo()
    undecodable = {"pdrf7-v4-1.4", "simple-laszip-compressor-version-1.2r0"}
    paths = [p for p in (test_data / "formats").glob("*/*.la?") if p.stem not in undecodable]
    for path in (path for path in paths if path.stem not in ("indoor", "LPine1_demo")):
        cloud = open_cloud(path)
        write_copy(cloud, tmp_path / path.name, {"edge": np.zeros(cloud.count, "f4")})
        before, after = laspy.read(path), laspy.read(tmp_path / path.name)
        assert_same_values(before, after)
        assert before.header.parse_crs() == after.header.parse_crs()
        kinds = [
            {(v.user_id, v.record_id) for v in [*d.vlrs, *(d.evlrs or [])]} for d in (before, after)
        ]
        assert all(user in ("copc", "laszip encoded") for user, _ in kinds[0] - kinds[1])
    after = laspy.read(tmp_path / "las_with_several_extra_byte_bloc.laz")
    assert "confidence" in after.point_format.extra_dimension_names


@pytest.mark.parametrize("point_format", range(11))
def test_classifying_changes_only_the_class(tmp_path, point_format):
    before = random_las(tmp_path / "in.las", point_format)
    if before.point_format.has_waveform_packet:
        before.wavepacket_offset = np.arange(COUNT)  # small enough for PLY
        before.write(tmp_path / "in.las")
    codes = np.arange(COUNT) % 19
    steps = ["in.las", "a.laz"], ["in.las", "b.ply"], ["b.ply", "c.ply"], ["c.ply", "d.las"]
    for shift, (name, out) in enumerate(steps):
        cloud = open_cloud(tmp_path / name)
        with copy_writer(cloud, tmp_path / out, classify=True) as writer:
            for chunk in cloud.chunks():
                writer.write(chunk, classification=codes[chunk.start :][: len(chunk)] + shift)
    after = laspy.read(tmp_path / "a.laz")
    assert np.array_equal(after.classification, codes) and np.any(after.synthetic)
    for name in set(before.point_format.dimension_names) - {"classification"}:
        assert np.array_equal(after[name], before[name]), name
    vertices = PlyData.read(tmp_path / "c.ply")["vertex"].data
    assert [name for name in vertices.dtype.names if "classif" in name] == ["scalar_classification"]
    assert np.array_equal(vertices["scalar_classification"], codes + 2)
    assert np.array_equal(laspy.read(tmp_path / "d.las").classification, codes + 3)


@pytest.mark.parametrize("added", ["class", "edge"])
def test_the_class_field_of_a_version_1_output_becomes_class_id(tmp_path, added):
    extras = [laspy.ExtraBytesParams(name, "i4") for name in ("class_id", "class")]
    before = random_las(tmp_path / "old.las", extras=extras)
    before.vlrs.append(laspy.VLR("ease", 1, "", b'{"version":1,"fields":["class"]}'))
    before.write(tmp_path / "old.las")
    old, values = open_cloud(tmp_path / "old.las"), np.arange(COUNT)
    assert np.array_equal(old.read_fields("class")["class"], before["class"])
    write_copy(old, tmp_path / "new.las", {added: values})
    after = laspy.read(tmp_path / "new.las")
    expected = values if added == "class" else before["class"]
    assert "class" not in after.point_format.dimension_names
    assert np.array_equal(after["class_id"], expected)
    assert np.array_equal(after["class_id_original"], before["class_id"])
    assert np.array_equal(open_cloud(tmp_path / "new.las").read_fields("class")["class"], expected)


@pytest.mark.parametrize(
    ("code", "start"),
    [("EPSG:2154", "PROJCS["), ("EPSG:26910+6360", "COMPD_CS["), ("EPSG:4979", "GEOGCRS[")],
)
def test_ply_to_las_writes_wkt1_where_it_can(tmp_path, code, start):
    located(tmp_path / "in.las", STEPS / 1e4, code)
    write_copy(open_cloud(tmp_path / "in.las"), tmp_path / "mid.ply", {})
    write_copy(open_cloud(tmp_path / "mid.ply"), tmp_path / "out.las", {})
    header = laspy.read(tmp_path / "out.las").header
    assert header.vlrs.get("WktCoordinateSystemVlr")[0].string.startswith(start)
    assert header.global_encoding.wkt and header.parse_crs().equals(CRS(code))
