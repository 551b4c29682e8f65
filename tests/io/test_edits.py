import numpy as np
import pytest
from plyfile import PlyData

from ease.core.types import PointCloud
from ease.io import copy_writer, open_cloud, source, write_cloud, write_copy
from ease.io.edits import edited_fields, is_unedited

COUNT = 90


@pytest.fixture
def labelled(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    write_cloud(tmp_path / "raw.ply", PointCloud(random.random((COUNT, 3), np.float32)))
    fields = {"instance": random.integers(-1, 9, COUNT), "score": random.random(COUNT, np.float32)}
    write_copy(open_cloud(tmp_path / "raw.ply"), tmp_path / "out.ply", fields)
    monkeypatch.setattr("ease.io.ply.CHUNK_POINTS", 7)
    monkeypatch.setattr("ease.io.las.CHUNK_POINTS", 11)
    monkeypatch.setattr(source, "CACHE_BYTES", 0)
    return tmp_path / "out.ply"


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("corrected", [False, True])
def test_only_a_changed_value_is_an_edit_and_copies_remember_it(labelled, text, corrected):
    data = PlyData.read(labelled, mmap=False)
    rows = data["vertex"].data
    rows = rows.astype([(name, "f4") for name in rows.dtype.names])  # as CloudCompare saves them
    rows["scalar_instance"][-1] += corrected
    element = type(data["vertex"]).describe(rows, "vertex")
    PlyData([element], text, comments=data.comments).write(labelled)
    path = labelled
    for name in "a.laz", "b.ply", "c.las", "part.ply":
        cloud, path = open_cloud(path), labelled.with_name(name)
        with copy_writer(cloud, path, {"edge": "f4"}, subset=name == "part.ply") as writer:
            for chunk in cloud.chunks():
                kept = chunk.take(slice(None, None, 2)) if name == "part.ply" else chunk
                writer.write(kept, {"edge": np.ones(len(kept))})
        for each in cloud, open_cloud(path):
            assert edited_fields(each) == ({"instance"} if corrected else set())
            assert is_unedited(each) != corrected and is_unedited(each, "score")
