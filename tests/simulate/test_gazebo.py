from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("embreex")

import trimesh

from ease.datasets.store import Dataset
from ease.simulate import indoor
from ease.simulate.indoor import gazebo

CHAIR = Path("worlds/models/chair/meshes/aws_ChairA_01_visual.DAE")


@pytest.fixture
def chair(tmp_path, monkeypatch):
    """In centimetres, off the origin and facing -x, as the real file does."""
    seat = trimesh.creation.box(bounds=[[100, 0, 10], [150, 40, 55]])
    back = trimesh.creation.box(bounds=[[144, 0, 55], [150, 40, 100]])
    text = (seat + back).export(file_type="dae").decode()
    path = tmp_path / CHAIR
    path.parent.mkdir(parents=True)
    path.write_text(text.replace("<asset>", '<asset><unit meter="0.01" name="centimeter"/>'))
    monkeypatch.setattr(gazebo, "load_catalogue", dict)
    monkeypatch.setattr(indoor, "load_catalogue", dict)
    return path


def test_a_model_stands_on_the_origin_in_metres_and_faces_the_room(chair):
    (model,) = gazebo.catalogue_with(gazebo.model_files(chair.parents[3]))["chair"]
    points = model.corners.reshape(-1, 3)
    assert np.allclose([points.min(0), points.max(0)], [[-0.2, -0.25, 0], [0.2, 0.25, 0.9]])
    assert (points[points[:, 2] > 0.5, 1] < -0.18).all()


def test_prepare_furnishes_rooms_with_it(ease, chair):
    ease("prepare", "sim-indoor", "--source", "worlds", "--scenes", 1, "--workers", 1)
    dataset = Dataset.open(Path("data"), "sim-indoor")
    xyz = dataset.load(dataset.scenes("train")[0]).cloud.xyz
    assert np.array_equal(xyz, indoor.simulate(0, gazebo.catalogue_with((chair,))).cloud.xyz)
    assert not np.array_equal(xyz, indoor.simulate(0, {}).cloud.xyz)


def test_a_cut_off_file_and_a_wrong_folder_are_named(ease, chair):
    words = "prepare", "sim-indoor", "--scenes", 1, "--workers", 1, "--source"
    chair.write_bytes(chair.read_bytes()[:300])
    assert "not a whole COLLADA file" in ease(*words, "worlds", ok=False).stderr
    assert "holds no furniture" in ease(*words, "missing", ok=False).stderr
