import pytest
import torch

from ease.core.errors import EaseError
from ease.model.file import EMBEDDED, load_model, save_model
from ease.recipes import load_recipe
from ease.weights.ship import averaged


def test_several_models_give_their_mean(tmp_path):
    model, tripled = load_model("aerial", "cpu"), load_model("aerial", "cpu")
    for weights in tripled.weights().values():
        weights *= 3
    save_model(tripled, tmp_path / "tripled.safetensors")
    mean = averaged([str(tmp_path / "tripled.safetensors"), "aerial"]).weights()
    for name, weights in model.weights().items():
        assert torch.allclose(mean[name], weights * (2 if weights.is_floating_point() else 1))


@pytest.mark.parametrize("name", EMBEDDED)
def test_an_embedded_model_predicts_as_its_recipe_says(name):
    assert load_model(name, "cpu").settings.inference == load_recipe(name).inference


def test_unlike_models_are_not_averaged():
    with pytest.raises(EaseError, match="same classes"):
        averaged(["indoor", "aerial"])
