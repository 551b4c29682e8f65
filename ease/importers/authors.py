"""The ScanNet checkpoint of EASE's authors, and the SSTNet backbone that it started from."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ease.datasets.benchmarks.scannet import SCANNET
from ease.importers.torch_file import TorchFile
from ease.importers.weights import Renaming, Weights
from ease.model.file import Model
from ease.recipes import change_settings, load_recipe
from ease.text.vectors import class_vectors

LICENCE = "EASE's authors publish under CC BY-NC-SA 4.0, which forbids commercial use."
BACKBONE_LICENCE = "SSTNet is published under the MIT licence."
STEM = "input_conv.0.weight"

_FEATURES = {6: ["colour", "position"], 9: ["colour", "position", "normal"]}
# CLIP, the loss weights, two heads that never run, and a second name for the final norm.
_UNUSED = (
    r"clip_model\.|criterion\.|boundary_loss\.|decoder\.(text|query)_embed_head\."
    r"|decoder\.decoder\.text_norm\."
)
_NOT_BACKBONE = r"(?!input_conv\.|unet\.|output_layer\.)"
_RENAMINGS: list[Renaming] = [
    (r"^input_conv\.0\.", "backbone.stem."),
    (r"^output_layer\.0\.", "backbone.exit."),
    # Their U-Net nests each level inside the finer one.
    (r"^unet((?:\.u)*)\.(\w+)\.", lambda found: f"backbone.{found[2]}.{len(found[1]) // 2}."),
    (r"\.blocks\.(\d)\.block", r".encoder.\1."),
    (r"\.blocks_tail\.(\d)\.block", r".decoder.\1."),
    (r"\.conv\.(\d)\.0\.", r".down.\1.norm."),
    (r"\.conv\.(\d)\.2\.", r".down.\1.conv."),
    (r"\.deconv\.(\d)\.0\.", r".up.\1.norm."),
    (r"\.deconv\.(\d)\.2\.", r".up.\1.conv."),
    (r"^boundary_pred_head\.", "edge_head."),
    (r"^decoder\.decoder\.", "decoder."),
    (r"\.ref_point_head\.layers\.(\d)", lambda found: f".place.{2 * int(found[1])}"),
    (r"\.bbox_embed\.layers\.(\d)", lambda found: f".move.{2 * int(found[1])}"),
    (r"\.relative_pos_", ".cross_attention."),
    (r"\.refpoint_embed\.weight", ".start"),
    *(
        (rf"\.{theirs}\b", f".{ours}")
        for theirs, ours in {
            "conv_branch.0": "entry",
            "conv_branch.2": "first",
            "conv_branch.3": "middle",
            "conv_branch.5": "second",
            "i_branch.0": "shortcut",
            "input_proj": "keys",
            "x_mask": "mask_features",
            "position_embedding": "query_code",
            "key_position_embedding": "key_code",
            "gauss_B": "directions",
            "sa_qcontent_proj": "self_attention.query",
            "sa_qpos_proj": "self_attention.query_place",
            "sa_kcontent_proj": "self_attention.key",
            "sa_kpos_proj": "self_attention.key_place",
            "sa_v_proj": "self_attention.value",
            "self_attn.out_proj": "self_attention.out",
            "norm1": "self_attention.norm",
            "ca_qcontent_proj": "cross_attention.query",
            "ca_qpos_proj": "cross_attention.query_place",
            "ca_qpos_sine_proj": "cross_attention.query_code",
            "ca_kcontent_proj": "cross_attention.key",
            "ca_kpos_proj": "cross_attention.key_code",
            "ca_v_proj": "cross_attention.value",
            "cross_attn.out_proj": "cross_attention.out",
            "norm2": "cross_attention.norm",
            "linear1": "feed_forward.widen",
            "linear2": "feed_forward.narrow",
            "norm3": "feed_forward.norm",
            "tmp_cls": "prior.classifier",
            "text_embed_head": "prior.describe",
            "query_embed_head": "prior.fuse",
            "out_cls": "class_head",
            "out_score": "quality_head",
            "out_bbox": "centre_head",
        }.items()
    ),
]


def convert(file: TorchFile, entries: dict[str, Any]) -> Model:
    """A file with no mask decoder gives a backbone alone."""
    backbone_only = not any(str(name).startswith("decoder.") for name in entries)
    weights = Weights(file, entries, _NOT_BACKBONE if backbone_only else _UNUSED)
    if weights.size(STEM, 0) == 3:  # spconv 1 stored [x, y, z, in, out]
        weights.tensors |= {
            name: _as_spconv_2(kernel)
            for name, kernel in weights.tensors.items()
            if kernel.dim() == 5
        }
    if (channels := weights.size(STEM, -1)) not in _FEATURES:
        raise weights.mismatch(f"it reads {channels} channels, not 6 or 9")
    settings = change_settings(
        load_recipe("scannet"),
        {"input": {"features": _FEATURES[channels]}},
        {} if backbone_only else {"network": {"prior": "released"}},
    )
    classes = SCANNET.info.classes
    model = Model.create(settings, classes, torch.from_numpy(class_vectors(classes)).float())
    model = replace(model, backbone_only=backbone_only)
    weights.copy_to(model, _RENAMINGS, _rearrange)
    return model


def _as_spconv_2(kernel: Tensor) -> Tensor:
    """Both versions read the memory of a 1x1x1 kernel alike."""
    moved = kernel.movedim(-1, 0)
    return kernel.reshape(moved.shape) if kernel.shape[:3] == (1, 1, 1) else moved


def _rearrange(name: str, tensor: Tensor) -> dict[str, Tensor]:
    if tensor.dim() != 5:
        return {name: tensor}
    # spconv stores [out, x, y, z, in], but reads the memory of a 1x1x1 kernel as [in, out].
    single = tensor.shape[1:4] == (1, 1, 1)
    return {name: (tensor if single else tensor.permute(3, 2, 1, 4, 0)).reshape(-1, len(tensor))}
