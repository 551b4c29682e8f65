"""Mask3D's S3DIS and STPLS3D checkpoints: our voxel network without the prior or the edge head."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.datasets.benchmarks.catalogue import BENCHMARKS
from ease.datasets.info import Triple
from ease.datasets.store import INFO_FILE, Dataset
from ease.importers.torch_file import Placeholder, TorchFile
from ease.importers.weights import Renaming, Weights
from ease.model.file import Model, TrainingSet
from ease.recipes import Values, change_settings, load_recipe

LICENCE = "Mask3D is published under the MIT licence."
STEM = "model.backbone.conv0p1s1.kernel"

_DATASETS = {14: "s3dis", 15: "stpls3d"}  # by class outputs
_TOP = {"s3dis": 300, "stpls3d": 750}
_RES16UNET18B = {"down": [[32, 2], [64, 2], [128, 2], [256, 2]], "up": [[128, 2]] * 4}
_VOXEL_SIZES = {  # by dataset and backbone, from Mask3D's training scripts
    ("s3dis", "34C"): 0.02,
    ("stpls3d", "18B"): 0.333,
    ("stpls3d", "34C"): 0.2,
}
# Settings that change the network's output and leave no trace in its tensors.
_ASSUMED = {
    "model.num_heads": 8,
    "model.num_decoders": 3,
    "model.pre_norm": False,
    "model.normalize_pos_enc": True,
    "general.train_on_segments": False,
    "data.add_colors": True,
}
_UNUSED = r"criterion\.|model\.backbone\.final\."
_RENAMINGS: list[Renaming] = [
    (r"^model\.(?!backbone)", "decoder."),
    (r"^model\.", ""),
    (r"\.kernel$", ".weight"),
    (r"\.bn\.", "."),
    (r"\.conv0p1s1\.", ".stem.conv."),
    (r"\.bn0\.", ".stem.norm."),
    (r"\.conv(\d)p\ds2\.", lambda found: f".down.{int(found[1]) - 1}.conv."),
    (r"\.bn(\d)\.", lambda found: f".down.{int(found[1]) - 1}.norm."),
    (r"\.convtr(\d)p\d+s2\.", lambda found: f".up.{int(found[1]) - 4}.conv."),
    (r"\.bntr(\d)\.", lambda found: f".up.{int(found[1]) - 4}.norm."),
    (r"\.block([1-4])\.", lambda found: f".encoder.{int(found[1]) - 1}."),
    (r"\.block([5-8])\.", lambda found: f".decoder.{int(found[1]) - 5}."),
    (r"\.(conv|norm)1\.", r".first.\1."),
    (r"\.(conv|norm)2\.", r".second.\1."),
    (r"\.downsample\.0\.", ".shortcut.conv."),
    (r"\.downsample\.1\.", ".shortcut.norm."),
    (r"\.mask_features_head\.", ".mask_features."),
    (r"\.query_projection\.layers\.", ".query_code."),
    (r"\.mask_embed_head\.", ".mask_head."),
    (r"\.class_embed_head\.", ".class_head."),
    (r"\.pos_enc\.gauss_B", ".code.directions"),
    (r"\.lin_squeeze\.0\.", ".keys."),
    (r"\.decoder_norm\.", ".norm."),
    (r"\.(\w+_attention)\.0\.(\d)\.(\w+_attn\.)?", r".layers.\2.\1."),
    (r"\.out_proj\.", ".out."),
    (r"\.ffn_attention\.", ".feed_forward."),
    (r"\.linear1\.", ".widen."),
    (r"\.linear2\.", ".narrow."),
]


@dataclass(frozen=True)
class Preprocessing:
    """Where to find what a Mask3D checkpoint does not hold."""

    data: Path = Path("data")
    fold: int | None = None
    colour_mean: Triple | None = None
    colour_deviation: Triple | None = None
    voxel_size: float | None = None


def convert(
    file: TorchFile, entries: dict[str, Any], given: Preprocessing, progress: Progress
) -> Model:
    weights = Weights(file, entries, _UNUSED)
    outputs = weights.size("model.class_embed_head.weight", 0)
    if outputs not in _DATASETS:
        raise weights.mismatch(f"its {outputs - 1} classes are not those of S3DIS or STPLS3D")
    name = _DATASETS[outputs]
    for key, value in (_ASSUMED | {"data.train_dataset.dataset_name": name}).items():
        if (found := _recorded(file, key)) not in (None, value):
            raise weights.mismatch(f"it was trained with {key}={found}")

    backbone = "18B" if weights.size("model.backbone.convtr4p16s2.kernel", -1) == 128 else "34C"
    voxel_size = given.voxel_size
    if voxel_size is None:
        voxel_size = _recorded(file, "data.voxel_size") or _VOXEL_SIZES.get((name, backbone))
    if voxel_size is None:
        raise EaseError(f"{file.path} does not record its voxel size; give --voxel-size.")
    fold = _held_out_area(file, given) if name == "s3dis" else None
    colours = _colour_statistics(name, fold or given.fold, given, progress)
    queries = _recorded(file, "model.num_queries")
    network = {
        "prior": "off",
        "edge_head": False,
        "backbone": _RES16UNET18B if backbone == "18B" else {},
        "decoder": {"queries": queries} if queries else {},
    }
    settings = change_settings(
        load_recipe(name),
        {"input": {"voxel_size": voxel_size} | colours, "network": network},
        {"inference": {"top": _TOP[name]}},
    )
    model = Model.create(settings, BENCHMARKS[name].info.classes, torch.zeros(outputs, 0))
    weights.copy_to(model, _RENAMINGS, _rearrange)
    with_val = _recorded(file, "data.train_mode") == "train_validation"
    if with_val:
        progress.note(
            "These weights were trained on the validation scenes too (data.train_mode), "
            f"so `ease eval` will not score them on {name}."
        )
    return replace(model, trained_on=(TrainingSet(name, fold, with_val),))


def _held_out_area(file: TorchFile, given: Preprocessing) -> int | None:
    if (area := _recorded(file, "general.area")) not in range(1, 7):
        return given.fold
    if given.fold not in (None, area):
        raise EaseError(f"This checkpoint held out area {area}; leave out --fold.")
    return int(area)


def _recorded(file: TorchFile, key: str) -> Any:
    """A plain value from the OmegaConf settings that Lightning stored, or None."""

    def inside(node: Any) -> Any:
        if isinstance(node, Placeholder) and isinstance(node.state, dict):
            return node.state.get("_content", node.state.get("_val", node))
        return node

    node = inside(file.content.get("hyper_parameters"))
    node = inside(node.get("config", node)) if isinstance(node, dict) else None
    for name in key.split("."):
        node = inside(node.get(name)) if isinstance(node, dict) else None
    refers_elsewhere = isinstance(node, str) and node.startswith("${")
    return node if isinstance(node, int | float | str) and not refers_elsewhere else None


def _colour_statistics(
    name: str, fold: int | None, given: Preprocessing, progress: Progress
) -> Values:
    if given.colour_mean and given.colour_deviation:
        if not all(0 < value <= 1 for value in given.colour_mean + given.colour_deviation):
            raise EaseError("Colour statistics must be from 0 to 1; divide them by 255.")
        return {"colour_mean": given.colour_mean, "colour_deviation": given.colour_deviation}
    if given.colour_mean or given.colour_deviation:
        raise EaseError("Give both --colour-mean and --colour-deviation, or neither.")
    if not (given.data / name / INFO_FILE).is_file():
        raise EaseError(
            "A Mask3D checkpoint lacks the colour statistics of its training data; "
            f"run `ease prepare {name}` first, or give --colour-mean and --colour-deviation."
        )
    info = Dataset.open(given.data, name).info
    scenes = sum(scene.has_colour for scene in info.split("train", fold))
    if not scenes:
        raise EaseError(f"{given.data / name} has no coloured training scene; prepare all of it.")
    progress.note(
        f"Colour statistics come from the training scenes in {given.data / name} ({scenes} found)."
    )
    mean, deviation = info.colour_statistics(fold)
    return {"colour_mean": mean, "colour_deviation": deviation}


def _rearrange(name: str, tensor: Tensor) -> dict[str, Tensor]:
    owner, joined, kind = name.partition("in_proj_")
    if joined and tensor.dim():
        parts = zip(("query", "key", "value"), tensor.tensor_split(3), strict=True)
        return {f"{owner}{part}.{kind}": value for part, value in parts}
    if name.startswith("decoder.mask_features."):  # a sparse 1x1x1 convolution there
        return {name: tensor.transpose(0, -1).squeeze()}
    if tensor.dim() == 3:
        return {name: tensor.flatten(0, 1) if name.startswith("backbone.") else tensor.squeeze(2)}
    return {name: tensor}
