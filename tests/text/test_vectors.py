import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ease.datasets.benchmarks.catalogue import BENCHMARKS
from ease.text import clip, vectors
from ease.text.ship import texts_to_ship
from standins.raw_downloads import write_s3dis

TINY_CLIP = {
    "embed_dim": 8,
    "vision_cfg": {"image_size": 16, "layers": 1, "width": 64, "patch_size": 16},
    "text_cfg": {"context_length": 16, "vocab_size": 49408, "width": 8, "heads": 1, "layers": 1},
}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "user_cache_path", lambda name: tmp_path / "cache")


@pytest.fixture
def local_clip(ease):
    """A folder of weights, and the vectors that open_clip itself gives with them."""
    import open_clip
    from safetensors.torch import save_file

    model = open_clip.CLIP(**TINY_CLIP).eval()
    Path("clip").mkdir()
    Path("clip/open_clip_config.json").write_text(json.dumps({"model_cfg": TINY_CLIP}))
    save_file(model.state_dict(), "clip/open_clip_model.safetensors")
    return lambda *texts: model.encode_text(open_clip.tokenize(list(texts), 16)).detach().numpy()


def test_every_built_in_class_list_is_shipped():
    assert list(vectors.read_vectors(vectors.SHIPPED)[0]) == texts_to_ship()


def test_shipped_vectors_equal_the_paper_s(test_data):
    expected = np.load(test_data / "oracles/ease_release.npz")["text"]
    found = vectors.class_vectors(BENCHMARKS["scannet"].info.classes)
    assert np.allclose(found, expected, atol=1e-3)


@pytest.mark.skipif("EASE_TEST_CLIP" not in os.environ, reason="downloads 600 MB of weights")
def test_real_clip_gives_the_shipped_vectors():
    found = clip.encode(["chair", "no instance"], clip.TextEncoder("ViT-B-32"))
    assert np.allclose(found, vectors.class_vectors(["chair"]), atol=1e-3)


def test_local_weights_templates_and_the_cache(ease, local_clip, monkeypatch):
    options = "--weights", "clip", "--template", "a {}", "--template", "{} scan"
    ease("embed-texts", "oak", "pine", "-o", "first.npy", *options)
    expected = (local_clip("a oak", "a pine") + local_clip("oak scan", "pine scan")) / 2
    assert np.allclose(np.load("first.npy"), expected, atol=1e-5)
    monkeypatch.delattr(clip, "encode")
    ease("embed-texts", "pine", "-o", "second.npz", *options)
    assert np.allclose(np.load("second.npz")["vectors"], expected[1:], atol=1e-5)


def test_training_gets_the_vectors_made_for_its_dataset(ease, local_clip):
    write_s3dis(Path("data/raw/s3dis"), areas=[1])
    ease("prepare", "s3dis")
    ease("embed-texts", "--dataset", "s3dis", "--weights", "clip")
    for name in ("wall", "a class added later"):
        found = vectors.class_vectors([name], Path("data/s3dis"))
        assert np.allclose(found, local_clip(name, "no instance"), atol=1e-5)


def test_a_failed_download_names_the_way_out(ease, monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("open_clip.factory.download_pretrained", offline)
    assert "--weights" in ease("embed-texts", "oak", "-o", "out.npy", ok=False).stderr
    assert not Path("out.npy").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--weights", "."], "no CLIP weights"),
        (["--weights", "absent"], "openai"),
        (["--clip-model", "absent"], "no model"),
        (["--template", "a thing"], "{}"),
        (["--dataset", "both"], "either"),
    ],
)
def test_mistakes_get_one_line(ease, options, cause):
    assert cause in ease("embed-texts", "oak", "-o", "out.npy", *options, ok=False).stderr


def test_a_failed_download_names_the_way_without_clip(ease, monkeypatch):
    def offline(*_, **__):
        raise OSError

    fake = SimpleNamespace(create_model=offline)
    monkeypatch.setitem(sys.modules, "open_clip", fake)
    monkeypatch.setattr(clip, "_source", lambda encoder: (encoder.model, encoder.weights))
    refusal = ease("embed-texts", "an unheard-of thing", "-o", "a.npy", ok=False).stderr
    assert "--set network.prior=off" in refusal
