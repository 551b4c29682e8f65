"""A model as one safetensors file: weights, text vectors, class names and settings."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ease.core.devices import choose_device
from ease.core.errors import EaseError
from ease.core.files import write_bytes
from ease.geometry.density import point_spacing
from ease.geometry.summary import CloudSummary
from ease.model.network import Network
from ease.model.sample import zoom_for
from ease.recipes import assignment_values, change_settings
from ease.settings import Settings, VoxelDecoder

FORMAT_VERSION = 2
_READABLE_VERSIONS = ("1", "2")  # 2 only adds fields, whose defaults describe 1
EMBEDDED = ("indoor", "aerial")

# How the keys start of the settings that act on prediction, and that no weight depends on.
_FREE_SETTINGS: tuple[str, ...] = (
    *("inference.", "input.upright"),
    *(f"network.decoder.{key}" for key in ("attention_threshold", "grouping")),
    *(f"network.decoder.{key}_per_query" for key in ("voxels", "keys")),
)
_ADVICE = {
    "model": "use a run's model.safetensors, or convert a published checkpoint with `ease import`",
    "checkpoint": "start a new run with --init from this one's last.safetensors",
}

Header = TypeVar("Header", bound=msgspec.Struct)


class TrainingSet(msgspec.Struct, frozen=True):
    """Data that a model, or one that it started from, has learned from."""

    dataset: str
    fold: int | None = None  # the one held out
    with_val: bool = False


class ModelHeader(msgspec.Struct, frozen=True, kw_only=True):
    class_names: tuple[str, ...]
    settings: Settings
    surface_names: tuple[str, ...] = ()
    trained_on: tuple[TrainingSet, ...] = ()
    object_class: str | None = None
    backbone_only: bool = False


@dataclass(frozen=True)
class Model:
    settings: Settings
    class_names: tuple[str, ...]
    text: Tensor  # [classes + 1, width]; the width is 0 without the semantic prior
    network: Network
    surface_names: tuple[str, ...] = ()  # of what is no object, such as ground
    zoom: float = 1  # not stored: how much the cloud at hand is shrunk
    trained_on: tuple[TrainingSet, ...] = ()
    object_class: str | None = None  # the class that a dataset's unnamed objects are taken as
    backbone_only: bool = False  # the rest has no weights, so it can only start a run

    @classmethod
    def create(
        cls,
        settings: Settings,
        class_names: tuple[str, ...],
        text: Tensor,
        surface_names: tuple[str, ...] = (),
    ) -> Self:
        """A model with random weights."""
        return cls(
            settings, class_names, text, Network(settings, text, len(surface_names)), surface_names
        )

    @property
    def header(self) -> ModelHeader:
        return ModelHeader(**{name: getattr(self, name) for name in ModelHeader.__struct_fields__})

    def weights(self) -> dict[str, Tensor]:
        """The network's own tensors, by their stored names."""
        wanted = "backbone." if self.backbone_only else ""
        state = self.network.state_dict()
        return {name: value for name, value in state.items() if name.startswith(wanted)}

    @property
    def all_names(self) -> tuple[str, ...]:
        """What the classes of points index."""
        return self.class_names + self.surface_names

    @property
    def voxel_size(self) -> float:
        return self.settings.input.voxel_size * self.zoom

    def fitted_to(self, summary: CloudSummary) -> Self:
        """The same model, with voxels that suit a cloud's density."""
        if self.settings.input.most_zoom == 1:
            return self
        spacing = point_spacing(summary.points, summary.count)
        return replace(self, zoom=zoom_for(spacing, self.settings.input))

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device


def embedded_path(name: str) -> Path:
    return Path(__file__).parents[1] / "weights" / f"{name}.safetensors"


def save_model(model: Model, path: Path, half: bool = False) -> None:
    """`half` stores the matrices as float16, which halves the file."""
    tensors = {
        name: value.half() if half and value.dim() > 1 else value
        for name, value in model.weights().items()
    }
    header = model.header
    write_tensors(path, "model", header, tensors | {"text": model.text})


def load_model(
    name_or_path: str | Path, device: str | torch.device = "auto", assignments: Sequence[str] = ()
) -> Model:
    """Ready to predict. `assignments` such as `inference.min_score=0.5` change its settings."""
    model = read_model(name_or_path, assignments)
    if model.backbone_only:
        raise EaseError(f"{name_or_path} is only a backbone; train from it with --init.")
    model.network.to(choose_device(device)).eval()
    return model


def read_model(name_or_path: str | Path, assignments: Sequence[str] = ()) -> Model:
    """As stored, on the CPU. It may be a backbone alone."""
    path = _model_path(name_or_path)
    header, tensors = read_tensors(path, "model", ModelHeader)
    header = msgspec.structs.replace(header, settings=_tuned(header.settings, assignments))
    return restore_model(path, header, tensors)


def _tuned(settings: Settings, assignments: Sequence[str]) -> Settings:
    free = _FREE_SETTINGS
    if isinstance(settings.network.decoder, VoxelDecoder):  # its queries are not learned
        free += ("network.decoder.queries",)
    values = assignment_values(assignments)
    for key in (assignment.partition("=")[0].strip() for assignment in assignments):
        if not key.startswith(free):
            raise EaseError(
                f"{key} is fixed once a model is trained; "
                "docs/evaluating.md lists the settings that can still change."
            )
    return change_settings(settings, values) if values else settings


def read_header(name_or_path: str | Path) -> ModelHeader:
    with _opened(_model_path(name_or_path), "model", ModelHeader) as (header, _):
        return header


def _model_path(name_or_path: str | Path) -> Path:
    path = embedded_path(str(name_or_path)) if name_or_path in EMBEDDED else Path(name_or_path)
    if not path.is_file():
        raise EaseError(f"No model file at {path}; name a model file, {' or '.join(EMBEDDED)}.")
    return path


def restore_model(path: Path, header: ModelHeader, tensors: dict[str, Tensor]) -> Model:
    """The model that a file describes. Nothing is allocated until its weights are known to fit."""
    text = tensors.pop("text", torch.empty(0)).float()
    if not header.class_names or text.dim() != 2 or len(text) != len(header.class_names) + 1:
        raise EaseError(f"{path} is damaged: its text vectors do not fit its classes.")
    with _Unallocated():
        model = Model.create(header.settings, header.class_names, text, header.surface_names)
    model = replace(model, **{key: getattr(header, key) for key in ModelHeader.__struct_fields__})
    wanted = model.weights()
    if {n: t.shape for n, t in wanted.items()} != {n: t.shape for n, t in tensors.items()}:
        raise EaseError(f"{path} is damaged: its weights do not fit its settings.")
    weights = {name: tensors[name].to(like.dtype) for name, like in wanted.items()}
    if not torch.stack([values.sum() for values in (text, *weights.values())]).isfinite().all():
        raise EaseError(f"{path} is damaged: some of its weights are not finite.")
    model.network.load_state_dict(weights, strict=not model.backbone_only, assign=True)
    return model


class _Unallocated(TorchFunctionMode):
    """Layers are built with shapes only, which also spares drawing random weights."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        return function(
            *args, **(kwargs | {"device": "meta"} if function is torch.empty else kwargs)
        )


def write_tensors(
    path: Path, kind: str, header: msgspec.Struct, tensors: Mapping[str, Tensor]
) -> None:
    metadata = {f"ease-{kind}": str(FORMAT_VERSION), "header": msgspec.json.encode(header).decode()}
    stored = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    write_bytes(path, safetensors.torch.save(stored, metadata))


def read_tensors(
    path: Path, kind: str, header_type: type[Header]
) -> tuple[Header, dict[str, Tensor]]:
    with _opened(path, kind, header_type) as (header, file):
        return header, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


@contextmanager
def _opened(path: Path, kind: str, header_type: type[Header]) -> Iterator[tuple[Header, Any]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if (version := metadata[f"ease-{kind}"]) not in _READABLE_VERSIONS:
                raise EaseError(f"{path} has {kind} format {version}; upgrade ease to open it.")
            yield msgspec.json.decode(metadata["header"], type=header_type), file
    except (SafetensorError, KeyError, msgspec.DecodeError):
        raise EaseError(
            f"{path} is not an ease {kind} file, or is damaged; {_ADVICE[kind]}."
        ) from None
