"""ease embed-texts"""

from pathlib import Path
from typing import Annotated

import typer

from ease.core.errors import EaseError
from ease_cli.console import TerminalProgress, results
from ease_cli.options import DEFAULT_DATA, Data, Overwrite

EXAMPLE = 'Example: ease embed-texts --dataset plots --template "an aerial scan of a {}"'


def embed_texts(
    texts: Annotated[list[str] | None, typer.Argument(help="Texts to embed, with -o.")] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A .safetensors, .npy or .npz file.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="Embed this dataset's classes, for `ease train` to use.")
    ] = None,
    clip_model: Annotated[str, typer.Option(help="An open_clip model.")] = "ViT-B-32-quickgelu",
    weights: Annotated[
        str, typer.Option(help="An open_clip tag, or a local file or folder of weights.")
    ] = "openai",
    template: Annotated[
        list[str] | None, typer.Option(help="A prompt with {} for the text. Several are averaged.")
    ] = None,
    overwrite: Overwrite = False,
    data: Data = DEFAULT_DATA,
) -> None:
    """Turn class names into CLIP vectors for the semantic prior."""
    from ease.datasets.store import Dataset
    from ease.io.claims import claim_output
    from ease.text.clip import TextEncoder
    from ease.text.vectors import DATASET_FILE, NO_INSTANCE, embed_to_file

    if dataset and not texts:
        prepared = Dataset.open(data, dataset)
        texts = [*prepared.info.classes, NO_INSTANCE]
        out = out or prepared.folder / DATASET_FILE
    elif dataset or not texts or not out:
        raise EaseError("Give either --dataset NAME, or some texts and -o OUT.")
    encoder = TextEncoder(clip_model, weights, tuple(template or ["{}"]))
    with claim_output(out, overwrite):
        count, width = embed_to_file(texts, out, encoder, TerminalProgress()).shape
    results.print(f"Wrote {count} vectors of width {width} to {out}")
