from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from ease.core.errors import EaseError
from ease.core.types import PointCloud, Segmentation
from ease.geometry.summary import summarise_cloud
from ease.geometry.voxels import voxelise
from ease.predict.tiling import grid, store
from ease.predict.tiling import in_memory as memory
from ease.predict.tiling.in_memory import check_reach, segment_cloud, uncapped
from ease.predict.tiling.tiles import plan_tiles
from ease.predict.tiling.window_model import WindowModel
from tests.predict.blobs import CLASSES, VOXEL, find_blobs, plate, same_objects, village

TILED = WindowModel(find_blobs, CLASSES, VOXEL, tile_voxels=6000, min_voxels=2)


@pytest.fixture(autouse=True)
def many_pieces(monkeypatch):
    monkeypatch.setattr(memory, "PIECE_POINTS", 7000)
    monkeypatch.setattr(store, "MERGE_VOXELS", 4096)


@pytest.mark.parametrize("seed", range(3))
def test_tiles_give_each_object_one_id_and_its_class(seed):
    cloud, truth = village(seed)
    sizes = []
    model = replace(TILED, segment=lambda window: sizes.append(len(window)) or find_blobs(window))
    found = segment_cloud(cloud, model)
    assert len(sizes) > 4 and max(sizes) <= TILED.tile_voxels
    assert same_objects(found.instance, truth)
    assert np.array_equal(np.unique(found.instance), np.arange(-1, len(found.scores)))
    assert np.array_equal(found.point_classes, np.where(truth < 0, -1, truth % 2))
    assert np.allclose(found.scores, 0.75)


def test_an_object_survives_a_tile_that_misses_its_end():
    def only_whole_huts(window):
        found = find_blobs(window)
        edge = (window.xyz[:, :2] < 0.6) | (window.xyz[:, :2] > window.xyz[:, :2].max(0) - 0.6)
        missed = np.isin(found.instance, found.instance[edge.any(axis=1)])
        return replace(found, instance=np.where(missed, -1, found.instance).astype(np.int32))

    cloud, truth = village()
    found = segment_cloud(cloud, replace(TILED, segment=only_whole_huts))
    assert same_objects(found.instance[truth != 0], truth[truth != 0])


def test_touching_objects_stay_apart_across_a_border():
    def by_shade(window):
        shades, instance = np.unique(window.rgb[:, 0], return_inverse=True)
        traits = np.zeros(len(shades), np.int32), np.ones(len(shades), np.float32)
        return Segmentation(instance.astype(np.int32), *traits, CLASSES)

    xyz = plate(0.05, 0.05, 64, 64, 0)
    truth = (xyz[:, 0] // 4 * 16 + xyz[:, 1] // 20).astype(np.uint8)
    cloud = PointCloud(xyz.astype(np.float32), np.column_stack([truth] * 3))
    assert same_objects(segment_cloud(cloud, replace(TILED, segment=by_shade)).instance, truth)


def test_a_fixed_number_of_queries_does_not_cap_the_objects():
    cloud, truth = village()
    capped = replace(TILED, segment=partial(find_blobs, limit=25), tile_voxels=10**6)
    assert truth.max() > 50 and len(segment_cloud(cloud, capped).scores) == 25
    found = segment_cloud(cloud, uncapped(replace(capped, max_objects=25)))
    assert same_objects(found.instance, truth)


@pytest.mark.parametrize("tile_voxels", [6000, 10**6])
def test_distant_twins_strays_and_missing_points(tile_voxels):
    cloud, truth = village(side=48)
    strays = [[1000, 5, 5], [5, 5, -1000], [3e7, 0, 0], [np.nan] * 3, [0, np.inf, 0], [3e38, 0, 0]]
    xyz = np.concatenate([cloud.xyz, strays, cloud.xyz + np.array([0, 5000, 0])], dtype=np.float32)
    rgb = np.concatenate([cloud.rgb, np.full((6, 3), 255, np.uint8), cloud.rgb])
    expected = np.concatenate([truth, [-1] * 6, np.where(truth < 0, -1, truth + 1000)])
    found = segment_cloud(PointCloud(xyz, rgb), replace(TILED, tile_voxels=tile_voxels))
    assert same_objects(found.instance, expected)


def test_the_store_holds_each_voxels_mean(tmp_path):
    random = np.random.default_rng(0)
    xyz = random.uniform([-9, -9, -1], [9, 9, 1], (40_000, 3)).astype(np.float32)
    cloud = PointCloud(xyz, random.integers(0, 256, xyz.shape, np.uint8))
    pieces = map(cloud.take, np.array_split(np.arange(len(xyz)), 4))
    stored = store.build_store(pieces, VOXEL, tmp_path / "store")
    (tile,) = plan_tiles(stored.cells, 10**6, 1)
    voxels, window = stored.coords(tile).T, stored.window(tile)
    cells, cell, counts = np.unique(xyz // VOXEL, axis=0, return_inverse=True, return_counts=True)
    sums = np.zeros((len(cells), 6))
    np.add.at(sums, cell, np.hstack([xyz, cloud.rgb]))
    order = np.lexsort(voxels.T[::-1])
    assert np.array_equal(voxels[order] - grid.REACH, cells)
    assert np.abs(window.xyz[order] + window.origin - sums[:, :3] / counts[:, None]).max() < 0.003
    assert np.abs(window.rgb[order] - sums[:, 3:] / counts[:, None]).max() <= 1
    assert len(voxelise(window.xyz, VOXEL, window.grid_origin)) == len(cells)


@pytest.mark.parametrize("distance", [900, -20])
def test_faces_follow_their_points_when_a_stray_is_left_out(distance):
    xyz = np.concatenate([[[distance, 0, 0]], plate(0, 0, 2, 2, 0)], dtype=np.float32)
    seen = []
    model = replace(TILED, segment=lambda window: seen.append(window) or find_blobs(window))
    segment_cloud(PointCloud(xyz, faces=np.array([[0, 1, 2], [1, 2, 7]], np.int32)), model)
    assert len(seen[0]) == len(xyz) - 1
    assert np.array_equal(seen[0].xyz[seen[0].faces], xyz[None, [1, 2, 7]])


def test_a_cloud_wider_than_the_grid_is_refused():
    xyz = np.random.default_rng(0).uniform(0, [5e6, 5e6, 10], (20_000, 3))
    with pytest.raises(EaseError, match="reaches 2,097 km"):
        check_reach(summarise_cloud(xyz), TILED, "wide.laz")
