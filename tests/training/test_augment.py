from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ease.core.types import PointCloud, Scene
from ease.geometry.voxels import voxelise
from ease.model.sample import gravity_aligned, scene_sample
from ease.recipes import load_recipe
from ease.settings import Input
from ease.training.augment import augment, elastic, transform
from ease.training.paste import paste
from standins.raw_downloads import layout
from tests.training.boxes import CLASSES

seeds = st.integers(0, 10_000)


def boxes(seed):
    parts = layout(seed, "floor", CLASSES, side=3, step=0.05)
    rows, sizes = np.concatenate([part.rows() for part in parts]), [len(p.xyz) for p in parts]
    instance = np.repeat(np.arange(-1, 4, dtype=np.int32), sizes)
    label = np.repeat(np.int32([-1, *(CLASSES.index(p.name) for p in parts[1:])]), sizes)
    cloud = PointCloud(rows[:, :3].astype(np.float32), rows[:, 3:].astype(np.uint8))
    return Scene(cloud, instance, label, np.zeros(len(rows), bool))


@given(seeds, st.integers(1, 3000))
def test_the_point_budget_holds_and_labels_follow_their_points(seed, budget):
    plain = ["brightness=0", "contrast=0", "colour_shift=0", "colour_drop=0", "drift=1"]
    settings = load_recipe("fast", [f"augment.{s}" for s in [f"max_points={budget}", *plain]])
    source = boxes(seed)
    scene, _ = augment(source, settings, np.random.default_rng(seed))
    assert 0 < len(scene.cloud) <= budget
    colour_of = dict(zip(source.label, source.cloud.rgb.tolist(), strict=True))
    assert scene.cloud.rgb.tolist() == [colour_of[label] for label in scene.label]


@given(seeds)
def test_targets_name_the_instance_and_class_under_each_voxel(seed):
    rng = np.random.default_rng(seed)
    scene = boxes(seed)
    scene = scene.take(np.flatnonzero(scene.instance != seed % 4))
    sample = scene_sample(scene, load_recipe("fast", ["input.voxel_size=0.02"]), rng)
    instance = sample.targets.unit_instance[sample.voxel_of_point].numpy()
    assert set(instance) == {-1, 0, 1, 2}
    assert np.array_equal(np.append(sample.targets.classes, -1)[instance], scene.label)
    centre = scene.cloud.xyz[instance == 1].mean(0) - scene.cloud.xyz.mean(0)
    assert sample.targets.centres[1].numpy() == pytest.approx(centre, abs=1e-4)


def test_pasted_instances_are_new_and_often_touch_another():
    touching = 0
    for seed in range(20):
        scene = boxes(seed)
        pasted = paste(scene, boxes(seed + 1), 0.05, np.random.default_rng(seed))
        guest, xyz = pasted.instance == 4, pasted.cloud.xyz
        assert len(set(pasted.label[guest])) <= 1
        for host in range(4):
            assert (pasted.instance == host).sum() >= 0.4 * (scene.instance == host).sum()
        if guest.any():
            assert xyz[guest, 2].min() > -1e-3
            touching += (
                KDTree(xyz[guest]).query(xyz[~guest & (pasted.instance >= 0)])[0].min() < 0.1
            )
    assert touching >= 8


@given(seeds)
def test_a_turned_scene_is_stood_on_its_floor_again(seed):
    rng = np.random.default_rng(seed)
    scene = boxes(seed)
    turned = transform(scene, Rotation.from_quat(rng.standard_normal(4)).as_matrix())
    height = gravity_aligned(turned.cloud, Input(upright=False, voxel_size=0.02)).xyz[:, 2]
    assert height == pytest.approx(scene.cloud.xyz[:, 2], abs=0.02)


def test_elastic_distortion_is_smooth_and_of_the_expected_size():
    rng = np.random.default_rng(0)
    xyz = rng.uniform(0, 30, (20_000, 3)).astype(np.float32)
    moved = elastic(xyz, 1.0, 2.0, rng) - xyz
    # Two box blurs leave (19/81)^1.5 of unit noise, and interpolation a little less.
    assert 0.8 < moved.std() / (2 * (19 / 81) ** 1.5) < 1
    distance, nearest = KDTree(xyz).query(xyz, k=[2])
    assert (np.abs(moved - moved[nearest[:, 0]]) < distance).all()


@given(seeds, st.floats(0.01, 2))
def test_voxels_equal_plain_rounding(seed, size):
    xyz = np.random.default_rng(seed).normal(size=(300, 3)).astype(np.float32)
    voxels = voxelise(xyz, size)
    scaled = xyz.astype(np.float64) * (1 / size)
    cells = (scaled - scaled.min(0)).astype(int)
    assert np.array_equal(voxels.coords[voxels.of_point], cells)
    assert np.array_equal(voxels.first_point, np.unique(voxels.of_point, return_index=True)[1])
    assert len(voxels) == len(np.unique(cells, axis=0))
    assert voxels.mean(xyz)[0] == pytest.approx(xyz[voxels.of_point == 0].mean(0), abs=1e-6)


def test_a_scene_that_is_all_unscored_still_gives_targets():
    scene = boxes(0)
    scene = replace(scene, instance=np.full_like(scene.instance, -2))
    sample = scene_sample(scene, load_recipe("fast"), np.random.default_rng(0))
    assert not len(sample.judged_units)
    assert not len(sample.targets.classes)
