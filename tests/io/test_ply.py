import numpy as np
import pytest
from plyfile import PlyData, PlyElement

from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.io import copy_writer, open_cloud, read_cloud, write_copy
from ease.io.stamp import Stamp

XYZ = "property float x\nproperty float y\nproperty float z\n"


def text_ply(rows, properties=XYZ, count=None):
    count = len(rows) if count is None else count
    head = f"ply\nformat ascii 1.0\nelement vertex {count}\n{properties}end_header\n"
    return (head + "\n".join(rows) + "\n").encode()


def saved(folder, content, name="in.ply"):
    (folder / name).write_bytes(content)
    return folder / name


def mesh(path, text, order, vertex_lists, polygons):
    kinds = [("x", "f8"), ("y", "f4"), ("z", "i2"), *((c, "u1") for c in ("red", "green", "blue"))]
    vertices = np.zeros(6, kinds + [("views", object)] * vertex_lists + [("scalar_edge", "f4")])
    for index, name in enumerate(vertices.dtype.names):
        lists = [np.arange(n, dtype="i4") for n in range(1, 7)]
        vertices[name] = lists if name == "views" else np.arange(6) * 1.5 + index
    faces = np.array([(np.array(p, "i4"),) for p in polygons], [("vertex_indices", object)])
    camera = np.ones(1, [("focal", "f4")])
    parts = {"face": faces, "vertex": vertices, "camera": camera}
    elements = [PlyElement.describe(rows, name) for name, rows in parts.items()]
    # plyfile writes rows that hold lists in native order, whatever the header says.
    PlyData(elements, text, "<" if vertex_lists else order, comments=["by a scanner"]).write(path)
    return PlyData.read(path, mmap=False)


@pytest.mark.parametrize(("text", "order"), [(True, "="), (False, "<"), (False, ">")])
@pytest.mark.parametrize("vertex_lists", [False, True])
@pytest.mark.parametrize("polygons", [[[0, 1, 2], [2, 3, 4]], [[0, 1, 2], [2, 3, 4, 5]]])
def test_a_copy_keeps_everything(tmp_path, text, order, vertex_lists, polygons):
    path = tmp_path / "mesh.ply"
    before = mesh(path, text, order, vertex_lists, polygons)
    notes, progress = [], Progress()
    progress.note = notes.append
    for value in 0.1, 0.7:  # the second copy replaces the first one's field, in place
        write_copy(open_cloud(path), path, {"edge": np.full(6, value, "f4")}, progress)
    after = PlyData.read(path, mmap=False)
    assert (after.text, after.byte_order) == (before.text, before.byte_order)
    assert after.comments[0] == "by a scanner"
    for element in before.elements:
        for name in element.data.dtype.names:
            kept = after[element.name][name + "_original" * (name == "scalar_edge")]
            assert all(map(np.array_equal, kept, element[name])) and len(kept) == element.count
    assert len(after["vertex"].properties) == len(before["vertex"].properties) + 1
    assert (after["vertex"]["scalar_edge"] == np.float32(0.7)).all()
    assert notes == ["mesh.ply: your field 'scalar_edge' is kept as 'scalar_edge_original'."]
    fans = [[p[0], p[k - 1], p[k]] for p in polygons for k in range(2, len(p))]
    assert read_cloud(path).faces.tolist() == fans


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize("vertex_lists", [False, True])
def test_a_recoloured_subset(tmp_path, text, vertex_lists):
    before = mesh(tmp_path / "in.ply", text, "<", vertex_lists, [[0, 1, 2]])
    source = open_cloud(tmp_path / "in.ply")
    with copy_writer(source, tmp_path / "out.ply", recolour=True, subset=True) as writer:
        for chunk in source.chunks():
            writer.write(chunk.take(np.array([1, 4])), rgb=np.array([[1, 2, 3]] * 2, np.uint8))
    (after,) = PlyData.read(tmp_path / "out.ply").elements
    assert np.array_equal(after["x"], before["vertex"]["x"][[1, 4]])
    assert after["blue"].tolist() == [3, 3]


@pytest.mark.parametrize("text", [True, False])
def test_a_file_cut_anywhere_is_refused(tmp_path, text):
    mesh(tmp_path / "whole.ply", text, "<", True, [[0, 1, 2], [2, 3, 4, 5]])
    content = (tmp_path / "whole.ply").read_bytes()
    for length in range(0, len(content) - 2, 3):
        with pytest.raises(EaseError, match=r"in\.ply"):
            open_cloud(saved(tmp_path, content[:length]))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"\n", b"  \n\n").replace(b" 2", b"\t 2"),
        lambda text: text.replace(b"element", "comment Zoë\nelement".encode()),
        lambda text: text.replace(b"element", b"comment Zo\xeb\nMade with Blender\nelement"),
        lambda text: text.rstrip(),
    ],
)
def test_text_as_people_save_it_keeps_its_digits(tmp_path, change):
    content = change(text_ply(["6260001.23 2 3", "6260001.26 2.5 3e0"]))
    write_copy(open_cloud(saved(tmp_path, content)), tmp_path / "out.ply", {"edge": np.arange(2)})
    (chunk,) = open_cloud(tmp_path / "out.ply").chunks()
    assert chunk.xyz.tolist() == [[6260001.23, 2, 3], [6260001.26, 2.5, 3]]
    assert chunk.field("edge").tolist() == [0, 1]
    for accent in b"Zo\xeb", "Zoë".encode():
        assert (accent in content) == (accent in (tmp_path / "out.ply").read_bytes())


@pytest.mark.parametrize(
    ("kind", "names", "values"),
    [
        ("uchar", "red green blue", "255 51.000000 0"),
        ("ushort", "r g b", "65535 13107 0"),
        ("ushort", "Red Green Blue", "255 51 0"),
        ("float", "diffuse_red diffuse_green diffuse_blue", "1 0.2 0"),
        ("float", "f_dc_0 f_dc_1 f_dc_2", "9 -1.0635 -9"),
        ("uchar", "red green blue", "0 0 0"),
    ],
)
def test_colours_of_any_type(tmp_path, kind, names, values):
    properties = XYZ + "".join(f"property {kind} {name}\n" for name in names.split())
    rgb = read_cloud(saved(tmp_path, text_ply([f"1 2 3 {values}"], properties))).rgb
    assert rgb is None if values == "0 0 0" else rgb.tolist() == [[255, 51, 0]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"1 2 3\n", "not a PLY"),
        (text_ply(["1 2 3"], count=10**15), "shorter than its header"),
        (text_ply(["1 2 3"], count=10**15).replace(b"ascii", b"binary_big_endian"), "shorter"),
        (text_ply(["1 2 3"], count=-1), "line 3"),
        (text_ply(["1 2 3", "4 5 6"], count=1), "more points"),
        (text_ply(["x" * 23], count=1).replace(b"ascii", b"binary_big_endian"), "more points"),
        (text_ply(["1,5 2 3", "1 2 3"]), "1,5 2 3"),
        (text_ply(["1 2 3 4"]), "4 values"),
        (text_ply(["1 2 3 300"], XYZ + "property uchar a\n"), "300"),
        (text_ply(["1 2 3 4"], XYZ + "property float x\n"), "twice"),
        (text_ply(["1"], "property float x\n"), "no element with x, y and z"),
        (text_ply(["1 2 3"], XYZ + 'comment ease {"version":99}\n'), "newer version"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, content, cause):
    with pytest.raises(EaseError, match=cause):
        read_cloud(saved(tmp_path, content))


def test_class_names_stay_text_and_a_users_field_keeps_its_name(tmp_path):
    source = open_cloud(saved(tmp_path, text_ply(["1 2 3 7"], XYZ + "property int class\n")))
    names = ("a\nend_header\n", "é, ü", "long " * 300)
    out = tmp_path / "out.ply"
    with copy_writer(source, out, {"class": np.int32}, stamp=Stamp(1, classes=names)) as writer:
        writer.write(next(source.chunks()), {"class": np.array([2])})
    assert PlyData.read(out)["vertex"].data[["class", "scalar_class"]].tolist() == [(7, 2)]
    assert max(map(len, out.read_bytes().splitlines())) < 256
    assert out.read_bytes().count(b"end_header") == 1
    copy = open_cloud(out)
    assert copy.class_names == names
    assert copy.read_fields("class", "class_original") == {"class": 2, "class_original": 7}
    with pytest.raises(EaseError, match="it has class_original, class"):
        copy.read_fields("label")


def test_public_files_keep_their_values(tmp_path, test_data):
    refused_by_plyfile = {"Wuson", "cube_binary_header_with_RN_newline", "diamond_with_bool"}
    for path in (test_data / "formats").glob("*/*.ply"):
        source, out = open_cloud(path), tmp_path / path.name
        write_copy(source, out, {"edge": np.zeros(source.count, "f4")})
        after = PlyData.read(out)
        assert after[source.points.name].count == source.count
        for element in () if path.stem in refused_by_plyfile else PlyData.read(path).elements:
            for name in element.data.dtype.names:
                values = after[element.name][name], element[name]
                assert (
                    all(map(np.array_equal, *values))
                    if values[1].dtype == object
                    else np.array_equal(*values, equal_nan=True)
                )


def test_big_endian_rows_with_long_lists(tmp_path):
    head = "ply\nformat binary_big_endian 1.0\nelement vertex 3\nproperty list ushort short views\n"
    rows = [
        np.array([length, *range(length)], ">u2").tobytes() + np.full(3, length, ">f4").tobytes()
        for length in (300, 0, 2)
    ]
    content = f"{head}{XYZ}end_header\n".encode() + b"".join(rows)
    source = open_cloud(saved(tmp_path, content))
    assert next(source.chunks()).xyz[:, 1].tolist() == [300, 0, 2]
    write_copy(source, tmp_path / "out.ply", {"instance": np.full(3, 7)})
    assert (tmp_path / "out.ply").read_bytes().endswith(b"".join(r + b"\0\0\0\7" for r in rows))
    with pytest.raises(EaseError, match="cut off"):
        open_cloud(saved(tmp_path, content[:-1]))
