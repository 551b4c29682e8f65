"""Checkpoints in the published layouts, with stand-in weights."""

import json
import runpy
from collections import OrderedDict

import numpy as np
import torch

COLOURS = "--colour-mean", 0.5, 0.4, 0.3, "--colour-deviation", 0.2, 0.25, 0.3


def oracle_checkpoint(test_data, name, path):
    """The weights that the oracle of this name was made with."""
    folder = test_data / "oracles"
    layout = json.loads((folder / f"{name}.layout.json").read_text())
    state = runpy.run_path(str(folder / "fake_weights.py"))["fake_state"](layout)
    torch.save({layout["state_key"]: state, **layout["other_keys"]}, path)
    return state


class Layout(OrderedDict):
    """Every tensor is a view of the same few numbers, so a full-size checkpoint is a small file."""

    def __init__(self, spread=0.02):
        super().__init__()
        self.numbers = torch.tensor(np.random.RandomState(0).normal(0, spread, 2_700_000)).float()
        self.ones = torch.ones(512)

    def tensor(self, name, *shape):
        start = 7 * len(self)
        self[name] = self.numbers[start : start + torch.Size(shape).numel()].view(shape)

    def linear(self, name, inputs, outputs):
        self.tensor(f"{name}.weight", outputs, inputs)
        self.tensor(f"{name}.bias", outputs)

    def mlp(self, name, *widths, step=2):
        for index in range(len(widths) - 1):
            self.linear(f"{name}.{step * index}", *widths[index : index + 2])

    def norm(self, name, width):
        self[f"{name}.weight"] = self.ones[:width]
        self.tensor(f"{name}.bias", width)

    def batch_norm(self, name, width):
        self.norm(name, width)
        self.tensor(f"{name}.running_mean", width)
        self[f"{name}.running_var"] = self.ones[:width]
        self[f"{name}.num_batches_tracked"] = torch.tensor(3)


def ease_state(channels):
    state = Layout()

    def norm_conv(name, first, inputs, outputs, size):
        state.batch_norm(f"{name}.{first}", inputs)
        state.tensor(f"{name}.{first + 2}.weight", outputs, size, size, size, inputs)

    def stage(name, inputs, width):
        if inputs != width:
            state.tensor(f"{name}.block0.i_branch.0.weight", width, 1, 1, 1, inputs)
        for block, entering in enumerate([inputs, width]):
            norm_conv(f"{name}.block{block}.conv_branch", 0, entering, width, 3)
            norm_conv(f"{name}.block{block}.conv_branch", 3, width, width, 3)

    state.tensor("input_conv.0.weight", 32, 3, 3, 3, channels)
    for depth, width in enumerate([32, 64, 96, 128, 160]):
        level = "unet" + ".u" * depth
        stage(f"{level}.blocks", width, width)
        if depth < 4:
            norm_conv(f"{level}.conv", 0, width, width + 32, 2)
            norm_conv(f"{level}.deconv", 0, width + 32, width, 2)
            stage(f"{level}.blocks_tail", 2 * width, width)
    state.batch_norm("output_layer.0", 32)
    state.mlp("boundary_pred_head", 32, 128, 1)
    state.linear("decoder.input_proj.0", 32, 256)
    state.mlp("decoder.x_mask", 32, 256, 256)
    state.tensor("decoder.refpoint_embed.weight", 400, 3)
    for name in ("key_position_embedding", "decoder.position_embedding"):
        state.tensor(f"decoder.{name}.gauss_B", 3, 128)
    for name in ("input_proj.1", "decoder.norm", "decoder.text_norm"):
        state.norm(f"decoder.{name}", 256)
    for name, outputs in {"out_cls": 19, "out_score": 1, "out_bbox": 3}.items():
        state.mlp(f"decoder.{name}", 256, 256, outputs)
    state["decoder.out_score.2.bias"] = torch.ones(1)
    state.mlp("decoder.decoder.tmp_cls", 256, 256, 19)
    state.mlp("decoder.decoder.ref_point_head.layers", 256, 256, 256, step=1)
    state.mlp("decoder.decoder.bbox_embed.layers", 256, 256, 256, 3, step=1)
    for owner in ("decoder", "decoder.decoder"):
        state.mlp(f"{owner}.text_embed_head", 512, 256, 256)
        state.mlp(f"{owner}.query_embed_head", 512, 256, 256)
    for depth in range(6):
        layer = f"decoder.decoder.layers.{depth}"
        for name in ("query", "key", "value"):
            state.tensor(f"{layer}.relative_pos_{name}_table", 8, 32, 144)
        names = ["sa_qpos", "ca_qpos_sine", "self_attn.out", "cross_attn.out"]
        names += [f"{a}_{b}" for a in ("sa", "ca") for b in ("qcontent", "kcontent", "kpos", "v")]
        for name in names + ["ca_qpos"] * (depth == 0):
            state.linear(f"{layer}.{name}_proj", 256, 256)
        state.linear(f"{layer}.linear1", 256, 1024)
        state.linear(f"{layer}.linear2", 1024, 256)
        for number in (1, 2, 3):
            state.norm(f"{layer}.norm{number}", 256)
    state.tensor("criterion.class_weight", 19)
    state.tensor("criterion.loss_weight", 5)
    state.tensor("criterion.matcher.cost_weight", 4)
    state.tensor("boundary_loss.pos_weight", 1)
    state.tensor("clip_model.logit_scale")
    return OrderedDict(state)


def mask3d_state(classes, backbone, spread=0.02):
    state = Layout(spread)
    widths, blocks = {
        "34C": ((32, 64, 128, 256, 256, 128, 96, 96), (2, 3, 4, 6, 2, 2, 2, 2)),
        "18B": ((32, 64, 128, 256, 128, 128, 128, 128), (2,) * 8),
    }[backbone]

    def conv_norm(conv, norm, *shape):
        state.tensor(f"backbone.{conv}.kernel", *shape)
        state.batch_norm(f"backbone.{norm}.bn", shape[-1])

    conv_norm("conv0p1s1", "bn0", 125, 3, 32)
    inputs = 32
    for stage, (width, count) in enumerate(zip(widths, blocks, strict=True)):
        if stage < 4:
            conv_norm(f"conv{stage + 1}p{2**stage}s2", f"bn{stage + 1}", 8, inputs, inputs)
        else:
            conv_norm(f"convtr{stage}p{2 ** (8 - stage)}s2", f"bntr{stage}", 8, inputs, width)
            inputs = width + (128, 64, 32, 32)[stage - 4]
        for number in range(count):
            block = f"block{stage + 1}.{number}"
            conv_norm(f"{block}.conv1", f"{block}.norm1", 27, inputs, width)
            conv_norm(f"{block}.conv2", f"{block}.norm2", 27, width, width)
            if inputs != width:
                conv_norm(f"{block}.downsample.0", f"{block}.downsample.1", inputs, width)
            inputs = width
    for name, outputs in (("backbone.final", classes), ("mask_features_head", 128)):
        state.tensor(f"{name}.kernel", inputs, outputs)
        state.tensor(f"{name}.bias", 1, outputs)
    for number in (0, 2):
        state.tensor(f"query_projection.layers.{number}.weight", 128, 128, 1)
        state.tensor(f"query_projection.layers.{number}.bias", 128)
    state.mlp("mask_embed_head", 128, 128, 128)
    state.linear("class_embed_head", 128, classes + 1)
    state.tensor("pos_enc.gauss_B", 3, 64)
    state.norm("decoder_norm", 128)
    for level in range(4):
        state.linear(f"lin_squeeze.0.{level}", widths[3 + level], 128)
        for kind, inner in (("cross", "multihead"), ("self", "self")):
            attention = f"{kind}_attention.0.{level}.{inner}_attn"
            state.tensor(f"{attention}.in_proj_weight", 384, 128)
            state.tensor(f"{attention}.in_proj_bias", 384)
            state.linear(f"{attention}.out_proj", 128, 128)
        state.linear(f"ffn_attention.0.{level}.linear1", 128, 1024)
        state.linear(f"ffn_attention.0.{level}.linear2", 1024, 128)
        for kind in ("cross", "self", "ffn"):
            state.norm(f"{kind}_attention.0.{level}.norm", 128)
    return OrderedDict((f"model.{name}", tensor) for name, tensor in state.items())


class Node:
    """Pickles as OmegaConf's nodes do: its state holds its parent, and its children or value."""

    def __init__(self, value, parent=None):
        self._parent = parent
        if isinstance(value, dict):
            self._content = {key: Node(child, self) for key, child in value.items()}
        else:
            self._val = value


def save_lightning(path, state, config=None):
    content = {"state_dict": state | {"criterion.empty_weight": torch.ones(14)}, "epoch": 600}
    torch.save(content | ({"hyper_parameters": {"config": Node(config)}} if config else {}), path)
