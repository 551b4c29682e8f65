"""Published checkpoints, converted into our model file."""

from pathlib import Path

from ease.core.errors import EaseError
from ease.core.files import is_same_file
from ease.core.progress import SILENT, Progress
from ease.importers import authors, mask3d
from ease.importers.mask3d import Preprocessing
from ease.importers.torch_file import TorchFile
from ease.model.file import Model, save_model


def import_checkpoint(
    checkpoint: Path, out: Path, given: Preprocessing, progress: Progress = SILENT
) -> Model:
    if out.is_dir() or is_same_file(out, checkpoint):
        raise EaseError(f"{out} cannot be replaced; name a new file, such as model.safetensors.")
    file = TorchFile(checkpoint)
    content = file.content if isinstance(file.content, dict) else {}
    entries = content.get("model", content.get("state_dict", content))
    if isinstance(entries, dict) and authors.STEM in entries:
        if given != Preprocessing(given.data):
            raise EaseError("This checkpoint fixes its own preprocessing; give only -o.")
        model = authors.convert(file, entries)
        licence = authors.BACKBONE_LICENCE if model.backbone_only else authors.LICENCE
    elif isinstance(entries, dict) and mask3d.STEM in entries:
        model, licence = mask3d.convert(file, entries, given, progress), mask3d.LICENCE
    else:
        raise EaseError(
            f"{checkpoint} is neither an EASE, an SSTNet nor a Mask3D checkpoint; "
            "docs/importing.md lists those that can be imported."
        )
    save_model(model, out)
    progress.note(f"{licence} The terms of the training data apply too.")
    return model
