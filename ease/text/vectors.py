"""Text vectors for class names: shipped, cached, or fresh from CLIP."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from platformdirs import user_cache_path
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ease.core.errors import EaseError
from ease.core.files import atomic_path, fingerprint, write_bytes
from ease.core.progress import SILENT, Progress
from ease.text import clip
from ease.text.clip import TextEncoder

FORMAT_VERSION = "1"
NO_INSTANCE = "no instance"
DATASET_FILE = "texts.safetensors"
SHIPPED = Path(__file__).with_name("shipped.safetensors")
PAPER_ENCODER = TextEncoder()


def class_vectors(
    class_names: Sequence[str], folder: Path | None = None, progress: Progress = SILENT
) -> np.ndarray:
    """Float32 vectors of the classes and, last, of "no instance".

    If `ease embed-texts` was run for the dataset in `folder`, its vectors and encoder are used.
    """
    texts = [*class_names, NO_INSTANCE]
    if folder is None or not (folder / DATASET_FILE).is_file():
        return embed(texts, PAPER_ENCODER, progress)
    known, encoder = read_vectors(folder / DATASET_FILE)
    if known.keys() >= set(texts):
        return np.stack([known[text] for text in texts])
    return embed(texts, encoder, progress)


def embed(texts: Sequence[str], encoder: TextEncoder, progress: Progress = SILENT) -> np.ndarray:
    """One vector per text. CLIP is loaded only for texts that it has not seen before."""
    cache, cached = _cache_file(encoder), {}
    with suppress(EaseError):
        cached = read_vectors(cache)[0]
    known = cached | (read_vectors(SHIPPED)[0] if encoder == PAPER_ENCODER else {})
    if missing := [text for text in dict.fromkeys(texts) if text not in known]:
        with progress.task("Running CLIP, which is downloaded on first use"):
            fresh = dict(zip(missing, clip.encode(missing, encoder), strict=True))
        known |= fresh
        with suppress(OSError):  # a home folder may be read-only
            write_vectors(cache, cached | fresh, encoder)
    return np.stack([known[text] for text in texts])


def embed_to_file(
    texts: Sequence[str], path: Path, encoder: TextEncoder, progress: Progress = SILENT
) -> np.ndarray:
    if path.suffix not in (".safetensors", ".npy", ".npz"):
        raise EaseError(f"{path} must end in .safetensors, .npy or .npz.")
    vectors = embed(texts, encoder, progress)
    if path.suffix == ".safetensors":
        write_vectors(path, dict(zip(texts, vectors, strict=True)), encoder)
        return vectors
    with atomic_path(path) as temporary:
        if path.suffix == ".npy":
            np.save(temporary, vectors)
        else:
            np.savez(temporary, vectors=vectors, texts=texts)
    return vectors


def write_vectors(path: Path, vectors: Mapping[str, np.ndarray], encoder: TextEncoder) -> None:
    header = {
        "version": FORMAT_VERSION,
        "texts": msgspec.json.encode(list(vectors)).decode(),
        "encoder": msgspec.json.encode(encoder).decode(),
    }
    write_bytes(path, save({"vectors": np.stack(list(vectors.values()))}, header))


def read_vectors(path: Path) -> tuple[dict[str, np.ndarray], TextEncoder]:
    with suppress(SafetensorError, OSError, KeyError, ValueError), safe_open(path, "numpy") as file:
        header = file.metadata() or {}
        if header["version"] == FORMAT_VERSION:
            texts = msgspec.json.decode(header["texts"], type=list[str])
            vectors = dict(zip(texts, file.get_tensor("vectors"), strict=True))
            return vectors, msgspec.json.decode(header["encoder"], type=TextEncoder)
    raise EaseError(f"{path} is damaged or of another version; run `ease embed-texts` again.")


def _cache_file(encoder: TextEncoder) -> Path:
    weights = encoder.weights_file()
    key = fingerprint(int(FORMAT_VERSION), [weights] if weights else [], encoder)
    return user_cache_path("ease") / "texts" / f"{key[:16]}.safetensors"
