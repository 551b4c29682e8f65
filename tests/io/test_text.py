import numpy as np
import pytest

from ease.core.errors import EaseError
from ease.io import open_cloud
from ease.io.foreign import text
from ease.io.reading import read_cloud, recorded_frame

POINTS = [[1.5, -2.25, 3.0], [4320978.61, 5.0, 0.001]]


def opened(tmp_path, content, name="a.txt"):
    (path := tmp_path / name).write_bytes(content.encode(errors="surrogateescape"))
    return open_cloud(path)


def positions(source):
    return np.concatenate([chunk.xyz for chunk in source.chunks()])


@pytest.mark.parametrize(
    "content",
    [
        "1.5 -2.25 3\n4320978.61 5 1e-3",
        "\ufeff  1.5 \t -2.25   3 \r\n\r\n \r\n 4320978.61  +5 .001\r\n",
        "1.5, -2.25, 3\r4320978.61, 5, 0.001\r",
        "1,5 -2,25 3\n4320978,61 5 0,001\n",
        "Scan 2 of 5;;\n;;\nX;Y;Z\n1,5;-2,25;3\n;;\n4320978,61;5;0,001\n;;\n",
        '"x","y","z"\n"1,5","-2,25","3"\n"4320978,61","5","0,001"\n',
        "My room scan\n1.5 -2.25 3\n# 1 2\n// 1 2 3 4\n4320978.61 5 0.001\n",
        "# Z (m) Y (m) X (m)\n2\n3 -2.25 1.5\n0.001 5 4320978.61\n",
        "Northing\tEasting\tElevation\n-2.25\t1.5\t3\t\n5\t4320978.61\t0.001\t\n",
        "x|y|z|\nm|m|m|\n1.5|-2.25|3|\n4320978.61|5|0.001|\n",
        "1\n1.5 -2.25 3\n1\n4320978.61 5 0.001\n",
        "P1,1.5,-2.25,3\nP2,4320978.61,5,0.001\n",
    ],
)
def test_spellings_give_the_same_points(tmp_path, content):
    source = opened(tmp_path, content)
    assert positions(source).tolist() == POINTS
    assert not source.columns


@pytest.mark.parametrize(
    ("header", "units"),
    [
        ("# size Z (mm) Y (mm) X (mm)", "mm"),
        ('"Easting [ftUS]";"Northing [ftUS]";"Elevation";"size (m)"', "us-ft"),
        ("error x (mm),x (m),y (m),z (m)", None),
        ("lon (deg),lat (deg),height (ft),size", None),
    ],
)
def test_the_header_gives_the_units(tmp_path, header, units):
    assert opened(tmp_path, f"{header}\n1 2 3 4\n").stated_units == units


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("X (m),Y (m),Z (ft)\n1,2,3\n", "both m and ft"),
        ("chair\ntable\n", "no rows of three"),
        ("1 2\n3 4\n", "no rows of three"),
        ("1 2 3\n4 5 6\n7 8\n", "3 values separated by spaces in line 3"),
        ("1 2\n4 5 6\n7 8 9\n", "line 1"),
        ("x,y,z\n1,2,oops\n4,5,6\n", "'oops' in place of a number.* line 2"),
        ("x,y,z\n1,5,2,5,3,5\n", "3 names .* 6 values"),
        ("1,234;5.5;6\n", "'5.5' in place of a number such as 1234,5"),
        ("1,2,3\n#DIV/0!,5,6\n", "'#DIV/0!' in place of a number"),
        ("1'234.5;2;3;4\n", "in place of a number such as 1234.5"),
        ("a,b,c,d\n1,2,3,4\n", "header without x, y and z"),
        ("1 5.5 6 7\n2 5.1 6 7\n3 5.7 6 7\n", "counts the rows"),
        ("3\n1 2 3\n4 5 6\n", "shorter than its header"),
        ("h\udcf6he\n1 2 3\n", "not UTF-8"),
    ],
)
def test_doubtful_text_names_the_cause(tmp_path, content, cause):
    with pytest.raises(EaseError, match=cause):
        opened(tmp_path, content)


@pytest.mark.parametrize(
    ("name", "rest", "columns"),
    [
        ("a.xyz", "200 190 180", "red green blue"),
        ("a.xyz", "0.5 0.4 0.3", "red green blue"),
        ("a.xyz", "0 0.6 0.8", "nx ny nz"),
        ("a.xyz", "0 0.6 0.8 200 190 180", "nx ny nz red green blue"),
        ("a.txt", "200 190 180 3 12", "red green blue column_7 column_8"),
        ("a.txt", "-900 200 190 180", "column_4 red green blue"),
        ("a.txt", "9 200 190 180", "column_4 red green blue"),
        ("a.pts", "200 200 190 0", "intensity red green blue"),
        ("a.txt", "900 1 1", "column_4 column_5 column_6"),
    ],
)
def test_columns_without_a_header(tmp_path, name, rest, columns):
    assert list(opened(tmp_path, f"1 2 3 {rest}\n", name).columns) == columns.split()


def test_values_survive_blocks_that_differ_in_type(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1)
    rows = ["0,0,0,1,1,1,1,a", "1,0,nan,-1,0.1,1,1,b", "2,0,0,70000,,1,0,c"]
    source = opened(tmp_path, "\n".join(["x,y,z,id,time,X,flag,kind", *rows]))
    fields = source.read_fields("id", "time")
    assert fields["id"].tolist() == [1, -1, 70000] and fields["id"].dtype == np.int32
    np.testing.assert_array_equal(fields["time"], [1, 0.1, np.nan])
    assert source.left_out == ("the words in column kind",)
    assert len(list(source.chunks())) == 3 and np.isnan(positions(source)[1, 2])


@pytest.mark.parametrize(("options", "height"), [((), 3.048), (("--units", "m"), 10)])
def test_a_landscape_in_feet_is_measured_in_metres(ease, tmp_path, options, height):
    rows = "".join(f"{x},{y},{10 * (x > 0)},{x > 0:d}\n" for x in (0, 90, 99) for y in (0, 50))
    opened(tmp_path, "X (ft),Y (ft),Z (ft),object\n" + rows)
    ease("edges", "a.txt", "-o", "a.ply", "--instance-field", "object", "--up", "z", *options)
    frame = recorded_frame(open_cloud("a.ply"))
    assert frame.matrix[2, 2] * 10 == pytest.approx(height)
    assert np.ptp(read_cloud("a.txt", "z", *options[1:]).xyz[:, 2]) == pytest.approx(height)
