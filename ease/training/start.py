"""The model that a new run starts from: its settings, text vectors and first weights."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import torch
from torch import Tensor

from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.datasets.info import UNNAMED
from ease.model.decoders.seeded import SemanticOutput
from ease.model.file import Model, read_model
from ease.model.layers import ClassOutput
from ease.model.network import input_channels
from ease.recipes import Values, assignment_values, change_settings, recipe_values
from ease.settings import SeededDecoder, Settings
from ease.text.vectors import DATASET_FILE, class_vectors
from ease.training.mixture import Mixture
from ease.training.naming import class_of_objects

_STEMS = ("backbone.stem.weight", "backbone.stem.conv.weight")


def starting_model(
    mixture: Mixture,
    fold: int | None,
    recipe: str | None,
    assignments: Sequence[str],
    init: str | None,
    progress: Progress,
    backbone_only: bool = False,
) -> Model:
    source = None if init is None else read_model(init)
    if source is not None and backbone_only:
        source = replace(source, backbone_only=True)
    whole = None if source is None or source.backbone_only else source
    settings = _settings(mixture, fold, recipe, assignments, source, progress)

    object_class = _object_class(mixture, whole, progress)
    mixture = mixture.named(object_class)
    classes, surfaces = mixture.class_names, mixture.surface_names
    if whole and object_class:
        classes = tuple(dict.fromkeys(whole.class_names + classes))
        surfaces = tuple(
            n for n in dict.fromkeys(whole.surface_names + surfaces) if n not in classes
        )
    if not isinstance(settings.network.decoder, SeededDecoder):
        surfaces = ()  # only the seeded decoder gives each voxel a class

    text = _text_vectors(classes, mixture.first.folder, settings, whole, progress)
    torch.manual_seed(settings.train.seed)
    model = Model.create(settings, classes, text, surfaces)
    trained_on = mixture.training_sets(fold, settings.train)
    if source is not None:
        _copy_weights(source, model)
        trained_on = tuple(dict.fromkeys(source.trained_on + trained_on))
    if whole is not None:
        _tell_class_changes(whole, model, progress)
    return replace(model, trained_on=trained_on, object_class=object_class)


def _settings(
    mixture: Mixture,
    fold: int | None,
    recipe: str | None,
    assignments: Sequence[str],
    source: Model | None,
    progress: Progress,
) -> Settings:
    """They come from the dataset, the recipe, the initial model and `--set`, in that order."""
    info = mixture.first.info
    from_data: Values = {"voxel_size": info.voxel_size, "upright": info.upright}
    has_colour = any(dataset.info.has_colour for dataset in mixture.datasets)
    if info.has_colour:
        mean, deviation = info.colour_statistics(mixture.fold_of(mixture.first, fold))
        from_data |= {"colour_mean": mean, "colour_deviation": deviation}
    settings = change_settings(Settings(), {"input": from_data, "edges": mixture.edges})
    if source is not None and recipe is None and info.recipe == "fast":
        settings = change_settings(_fine_tuning(source.settings), {"edges": mixture.edges})
    else:
        settings = change_settings(settings, recipe_values(recipe or info.recipe))
        settings = settings if source is None else _with_network_of(source, settings)
    settings = change_settings(settings, {"input": {"colour": has_colour}})
    if source is not None and not info.upright:
        settings = change_settings(settings, {"input": {"upright": False}})
    if source is not None and settings.network.prior == "released":
        progress.note("The released text lookup cannot learn, so network.prior is now linear.")
        settings = change_settings(settings, {"network": {"prior": "linear"}})
    settings = change_settings(settings, assignment_values(assignments))

    if source is not None and not 0.5 < settings.input.voxel_size / info.voxel_size < 2:
        progress.note(
            f"Keeping the model's voxels of {settings.input.voxel_size:g} m; to suit your objects "
            f"instead, add --set input.voxel_size={info.voxel_size:g}."
        )
    return settings


def _object_class(mixture: Mixture, source: Model | None, progress: Progress) -> str | None:
    """As a new class, unnamed objects would replace all that the starting model knows."""
    unnamed = next((each for each in mixture.datasets if each.info.is_unnamed), None)
    if source is None or unnamed is None or source.class_names == (UNNAMED,):
        return None
    name = None
    # Only this decoder can leave alone the classes that a dataset does not label.
    if isinstance(source.settings.network.decoder, SeededDecoder):
        source.network.eval()
        name = class_of_objects(source, unnamed)
    outcome = f"takes most of its objects for `{name}`, so they train that class"
    progress.note(
        f"{unnamed.info.name} names no class, and the --init model "
        f"{outcome if name else 'has no one class for its objects'}. To name them, put a "
        "classes.txt of one line beside the scans and prepare them again."
    )
    return name


def _fine_tuning(source: Settings) -> Settings:
    """The source's own recipe, with the default length: its epochs were meant for other data."""
    default = Settings().train
    length = {"steps": default.steps, "epochs": 0, "validations": default.validations}
    return change_settings(source, {"train": length | {"with_val": False}})


def _with_network_of(model: Model, recipe: Settings) -> Settings:
    source, changed = model.settings, msgspec.structs.replace
    network = source.network
    if model.backbone_only:
        network = changed(recipe.network, backbone=network.backbone)
    kept = recipe if type(network.decoder) is type(recipe.network.decoder) else source
    return changed(
        recipe, input=source.input, network=network, loss=kept.loss, inference=kept.inference
    )


def _text_vectors(
    classes: Sequence[str],
    folder: Path,
    settings: Settings,
    source: Model | None,
    progress: Progress,
) -> Tensor:
    if settings.network.prior == "off":
        return torch.zeros(len(classes) + 1, 0)
    if source is None or not source.text.shape[1]:
        return torch.from_numpy(class_vectors(classes, folder, progress)).float()
    if set(classes) <= set(source.class_names) and not (folder / DATASET_FILE).exists():
        return source.text[[*map(source.class_names.index, classes), -1]]
    text = _text_vectors(classes, folder, settings, None, progress)
    if text.shape[1] != source.text.shape[1]:
        raise EaseError(
            f"The --init model needs vectors {source.text.shape[1]} wide, not {text.shape[1]}; "
            "run `ease embed-texts --dataset` with the CLIP model that it was trained with."
        )
    return text


def _tell_class_changes(source: Model, model: Model, progress: Progress) -> None:
    if new := [name for name in model.all_names if name not in source.all_names]:
        progress.note(f"New to the --init model, and so starting afresh: {', '.join(new)}.")
    if lost := [name for name in source.all_names if name not in model.all_names]:
        progress.note(f"Dropped, unless you add a --dataset that has them: {', '.join(lost)}.")


def _shared_rows(new: Sequence[str], old: Sequence[str]) -> tuple[list[int], list[int]]:
    """Where each list has the names that both have."""
    shared = [name for name in new if name in old]
    return [*map(new.index, shared)], [*map(old.index, shared)]


def _copy_weights(source: Model, model: Model) -> None:
    """Copy all that both networks have. Classes and input channels are matched by name."""
    modules = dict(model.network.named_modules())
    old_state = source.weights()
    for name, new in replace(model, backbone_only=source.backbone_only).weights().items():
        old, module = old_state.get(name), modules[name.rpartition(".")[0]]
        if old is None and not name.startswith(("edge_head.", "decoder.prior.")):
            raise EaseError(f"The --init model has no {name}; leave its network settings alone.")
        if old is None:
            continue
        if isinstance(module, ClassOutput) and old.shape[1:] == new.shape[1:]:
            names = [each.class_names for each in (model, source)]
            if isinstance(module, SemanticOutput):
                names = [model.all_names, source.all_names]
                new[len(model.class_names) :] = old[-1]  # new surfaces start as background
            new_rows, old_rows = _shared_rows(*names)
            new[[*new_rows, -1]] = old[[*old_rows, -1]]
        elif name in _STEMS and old.shape[1:] == new.shape[1:]:
            channels = [input_channels(each.settings.input) for each in (model, source)]
            new, old = (
                w.unflatten(0, (-1, len(c))) for w, c in zip((new, old), channels, strict=True)
            )
            if len(new) != len(old):
                raise EaseError("The --init model has another stem kernel; leave that alone.")
            new_rows, old_rows = _shared_rows(*channels)
            new.zero_()[:, new_rows] = old[:, old_rows]  # [offsets, channels, width]
        elif old.shape == new.shape:
            new.copy_(old)
        else:
            raise EaseError(
                f"The --init model's {name} has another shape; leave its settings alone."
            )
