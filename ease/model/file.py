"""A model as one safetensors file: weights, text vectors, class names and settings."""

from collections.abc import Mapping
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
from ease.settings import Settings

FORMAT_VERSION = 2
_READABLE_VERSIONS = ("1", "2")  # 2 only adds fields, whose defaults describe 1
EMBEDDED = ("indoor", "aerial")

_ADVICE = {
    "model": "use a run's model.safetensors, or convert a published checkpoint with `ease import`",
    "checkpoint": "start a new run with --init from this one's last.safetensors",
}

Header = TypeVar("Header", bound=msgspec.Struct)


class ModelHeader(msgspec.Struct, frozen=True, kw_only=True):
    class_names: tuple[str, ...]
    settings: Settings
    surface_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Model:
    settings: Settings
    class_names: tuple[str, ...]
    text: Tensor  # [classes + 1, width]; the width is 0 without the semantic prior
    network: Network
    surface_names: tuple[str, ...] = ()  # of what is no object, such as ground
    zoom: float = 1  # not stored: how much the cloud at hand is shrunk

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
        return ModelHeader(
            class_names=self.class_names, settings=self.settings, surface_names=self.surface_names
        )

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
        for name, value in model.network.state_dict().items()
    }
    header = model.header
    write_tensors(path, "model", header, tensors | {"text": model.text})


def load_model(name_or_path: str | Path, device: str | torch.device = "auto") -> Model:
    path = embedded_path(str(name_or_path)) if name_or_path in EMBEDDED else Path(name_or_path)
    if not path.is_file():
        raise EaseError(f"No model file at {path}; name a model file, {' or '.join(EMBEDDED)}.")
    header, tensors = read_tensors(path, "model", ModelHeader)
    model = restore_model(path, header, tensors)
    model.network.to(choose_device(device)).eval()
    return model


def restore_model(path: Path, header: ModelHeader, tensors: dict[str, Tensor]) -> Model:
    """The model that a file describes. Nothing is allocated until its weights are known to fit."""
    text = tensors.pop("text", torch.empty(0)).float()
    if not header.class_names or text.dim() != 2 or len(text) != len(header.class_names) + 1:
        raise EaseError(f"{path} is damaged: its text vectors do not fit its classes.")
    with _Unallocated():
        model = Model.create(header.settings, header.class_names, text, header.surface_names)
    wanted = model.network.state_dict()
    if {n: t.shape for n, t in wanted.items()} != {n: t.shape for n, t in tensors.items()}:
        raise EaseError(f"{path} is damaged: its weights do not fit its settings.")
    weights = {name: tensors[name].to(like.dtype) for name, like in wanted.items()}
    if not torch.stack([values.sum() for values in (text, *weights.values())]).isfinite().all():
        raise EaseError(f"{path} is damaged: some of its weights are not finite.")
    model.network.load_state_dict(weights, assign=True)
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
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if (version := metadata[f"ease-{kind}"]) not in _READABLE_VERSIONS:
                raise EaseError(f"{path} has {kind} format {version}; upgrade ease to open it.")
            header = msgspec.json.decode(metadata["header"], type=header_type)
            return header, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, msgspec.DecodeError):
        raise EaseError(
            f"{path} is not an ease {kind} file, or is damaged; {_ADVICE[kind]}."
        ) from None
