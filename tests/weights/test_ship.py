import torch

from ease.model.file import load_model, save_model
from ease.weights.ship import averaged


def test_several_models_give_their_mean(tmp_path):
    model, tripled = load_model("aerial", "cpu"), load_model("aerial", "cpu")
    for weights in tripled.weights().values():
        weights *= 3
    save_model(tripled, tmp_path / "tripled.safetensors")
    mean = averaged([str(tmp_path / "tripled.safetensors"), "aerial"]).weights()
    for name, weights in model.weights().items():
        assert torch.allclose(mean[name], weights * (2 if weights.is_floating_point() else 1))
