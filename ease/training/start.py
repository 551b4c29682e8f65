"""The model that a new run starts from: its settings, text vectors and first weights."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.datasets.store import Dataset
from ease.model.file import Model, load_model
from ease.model.layers import ClassOutput
from ease.recipes import Values, assignment_values, change_settings, recipe_values
from ease.settings import Settings
from ease.text.vectors import DATASET_FILE, class_vectors


def starting_model(
    dataset: Dataset,
    fold: int | None,
    recipe: str | None,
    assignments: Sequence[str],
    init: str | None,
    progress: Progress,
) -> Model:
    """Settings come from the dataset, the recipe, the initial model and `--set`, in that order."""
    info = dataset.info
    source = None if init is None else load_model(init, "cpu")
    from_data: Values = {"voxel_size": info.voxel_size, "upright": info.upright}
    if info.has_colour:
        mean, deviation = info.colour_statistics(fold)
        from_data |= {"colour_mean": mean, "colour_deviation": deviation}
    settings = change_settings(Settings(), {"input": from_data})
    if source is not None and recipe is None and info.recipe == "fast":
        settings = _fine_tuning(source.settings)
    else:
        settings = change_settings(settings, recipe_values(recipe or info.recipe))
        settings = settings if source is None else _with_network_of(source.settings, settings)
    settings = change_settings(settings, {"input": {"colour": info.has_colour}})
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
    text = _text_vectors(dataset, settings, source, progress)
    torch.manual_seed(settings.train.seed)
    model = Model.create(settings, info.classes, text)
    if source is not None:
        _copy_weights(source, model)
    return model


def _fine_tuning(source: Settings) -> Settings:
    """The source's own recipe, with the default length: its epochs were meant for other data."""
    default = Settings().train
    length = {"steps": default.steps, "epochs": 0, "validations": default.validations}
    return change_settings(source, {"train": length})


def _with_network_of(source: Settings, recipe: Settings) -> Settings:
    same_decoder = type(source.network.decoder) is type(recipe.network.decoder)
    loss, inference = (
        (recipe.loss, recipe.inference) if same_decoder else (source.loss, source.inference)
    )
    return Settings(source.input, source.network, loss, recipe.augment, recipe.train, inference)


def _text_vectors(
    dataset: Dataset, settings: Settings, source: Model | None, progress: Progress
) -> Tensor:
    classes = dataset.info.classes
    if settings.network.prior == "off":
        return torch.zeros(len(classes) + 1, 0)
    if source is None or not source.text.shape[1]:
        return torch.from_numpy(class_vectors(classes, dataset.folder, progress)).float()
    if set(classes) <= set(source.class_names) and not (dataset.folder / DATASET_FILE).exists():
        return source.text[[*map(source.class_names.index, classes), -1]]
    text = _text_vectors(dataset, settings, None, progress)
    if text.shape[1] != source.text.shape[1]:
        raise EaseError(
            f"The --init model needs vectors {source.text.shape[1]} wide, not {text.shape[1]}; "
            "run `ease embed-texts --dataset` with the CLIP model that it was trained with."
        )
    return text


def _copy_weights(source: Model, model: Model) -> None:
    """Copy all that both networks have. Class outputs match by name; new classes start anew."""
    names = {name: row for row, name in enumerate(source.class_names)}
    shared = [(row, names[name]) for row, name in enumerate(model.class_names) if name in names]
    new_rows, old_rows = map(list, zip(*shared, (-1, -1), strict=True))
    modules = dict(model.network.named_modules())
    old_state = source.network.state_dict()
    for name, new in model.network.state_dict().items():
        old = old_state.get(name)
        if old is None and not name.startswith(("edge_head.", "decoder.prior.")):
            raise EaseError(f"The --init model has no {name}; leave its network settings alone.")
        if old is None:
            continue
        if (
            isinstance(modules[name.rpartition(".")[0]], ClassOutput)
            and old.shape[1:] == new.shape[1:]
        ):
            new[new_rows] = old[old_rows]
        elif old.shape == new.shape:
            new.copy_(old)
        else:
            raise EaseError(
                f"The --init model's {name} has another shape; leave its settings alone."
            )
