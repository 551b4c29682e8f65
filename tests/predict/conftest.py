import pytest
import torch

from ease.io import write_cloud
from ease.model.file import Model, save_model
from ease.predict.tiling import workers
from ease.predict.window import run as inference
from ease.settings import Inference, Input, NetworkSettings, PreActivationUNet, Settings
from tests.predict.blobs import CLASSES, VOXEL, find_blobs, village


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Files of small untrained models: `whole` needs one window for a village, `tiled` many."""
    folder = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    kinds = {"whole": (200_000, True), "tiled": (6000, True), "tumbled": (200_000, False)}
    for name, (tile_voxels, upright) in kinds.items():
        settings = Settings(
            input=Input(voxel_size=VOXEL, upright=upright),
            network=NetworkSettings(backbone=PreActivationUNet((16,) * 5, 1)),
            inference=Inference(tile_voxels=tile_voxels, min_voxels=2, min_score=0),
        )
        save_model(Model.create(settings, CLASSES, torch.randn(3, 8)), folder / name)
    return {name: folder / name for name in kinds}


@pytest.fixture
def windows(monkeypatch):
    """Replaces the network by `find_blobs`, and lists the clouds that it is given."""
    seen = []
    monkeypatch.setattr(workers, "VOXELS_AT_ONCE", 0)  # one at a time, in a known order
    monkeypatch.setattr(inference, "segment", lambda _, c: seen.append(c) or find_blobs(c))
    return seen


@pytest.fixture
def truth(tmp_path):
    """Writes village.ply."""
    cloud, truth = village()
    write_cloud(tmp_path / "village.ply", cloud)
    return truth
