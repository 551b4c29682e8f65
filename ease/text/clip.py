"""CLIP's text encoder, through open_clip."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np

from ease.core.errors import EaseError

_BATCH = 64
_WEIGHT_FILES = ("*.safetensors", "*.bin", "*.pt", "*.pth")


class TextEncoder(msgspec.Struct, frozen=True):
    """How names become vectors. The defaults are the paper's."""

    model: str = "ViT-B-32-quickgelu"
    weights: str = "openai"  # an open_clip tag, or a local file or folder
    templates: tuple[str, ...] = ("{}",)  # a name's vector is the mean over these

    def __post_init__(self) -> None:
        for template in self.templates:
            if "{}" not in template:
                raise EaseError(f"The template {template!r} needs a {{}} where the name goes.")

    def weights_file(self) -> Path | None:
        path = Path(self.weights)
        if not path.is_dir():
            return path if path.is_file() else None
        for pattern in _WEIGHT_FILES:
            if found := sorted(path.glob(pattern)):
                return found[0]
        raise EaseError(f"{path} holds no CLIP weights; put open_clip_model.safetensors there.")


def encode(texts: Sequence[str], encoder: TextEncoder) -> np.ndarray:
    """One float32 vector per text, not normalised."""
    import open_clip
    import torch

    name, pretrained = _source(encoder)
    try:
        with _quiet():
            model = open_clip.create_model(name, pretrained, require_pretrained=True).eval()
            tokenizer = open_clip.get_tokenizer(name)
    except Exception as error:  # what comes up from the downloaders and loaders has no common base
        if encoder.weights_file():
            raise EaseError(
                f"{encoder.weights} could not be loaded as {encoder.model}; check --clip-model."
            ) from error
        raise EaseError(
            f"CLIP ({encoder.model}, {encoder.weights}) could not be downloaded; connect to the "
            "network once, or run `ease embed-texts --dataset NAME --weights FOLDER` with a copy "
            "of its weights. To train without CLIP, add `--set network.prior=off`."
        ) from error
    prompts = [template.replace("{}", text) for text in texts for template in encoder.templates]
    with torch.inference_mode():
        vectors = torch.cat([model.encode_text(part) for part in tokenizer(prompts).split(_BATCH)])
    return vectors.reshape(len(texts), len(encoder.templates), -1).mean(dim=1).float().numpy()


def _source(encoder: TextEncoder) -> tuple[str, str | None]:
    """The model name and the weights, as open_clip wants them."""
    import open_clip

    if (Path(encoder.weights) / "open_clip_config.json").is_file():
        return f"local-dir:{encoder.weights}", None
    if encoder.model not in open_clip.list_models():
        raise EaseError(f"open_clip has no model {encoder.model!r}; see open_clip.list_models().")
    if file := encoder.weights_file():
        return encoder.model, str(file)
    tags = open_clip.list_pretrained_tags_by_model(encoder.model)
    if encoder.weights not in tags:
        raise EaseError(
            f"{encoder.weights!r} is neither a file, a folder nor a tag of {encoder.model}; "
            f"give --weights a path or one of: {', '.join(tags)}."
        )
    # Under the plain name, open_clip loads such weights into the wrong activation and only warns.
    quick = open_clip.get_pretrained_cfg(encoder.model, encoder.weights).get("quick_gelu")
    if quick and f"{encoder.model}-quickgelu" in open_clip.list_models():
        return f"{encoder.model}-quickgelu", encoder.weights
    return encoder.model, encoder.weights


@contextmanager
def _quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
