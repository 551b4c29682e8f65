"""Comparisons inside one process: the U-Nets, the Python API, training steps and edge labels."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from numba import njit, prange
from scipy.spatial import KDTree

from benchmarks.rooms import VOXEL_SIZE, dense_room
from benchmarks.timing import Row, compare
from ease.core.devices import ALONE
from ease.core.progress import SILENT
from ease.datasets.jobs import Workers
from ease.datasets.prepare import prepare_dataset
from ease.geometry.edges import edge_labels
from ease.geometry.voxels import voxelise
from ease.model.backbones import build_backbone
from ease.model.file import Model
from ease.model.precision import mixed_precision
from ease.predict.segmenter import Segmenter
from ease.recipes import load_recipe
from ease.sparse.convolution import convolve
from ease.sparse.pyramid import Level, build_pyramid
from ease.sparse.register_block import ROWS, WIDEST, multiply_pairs
from ease.training.checkpoint import Checkpoint, RunState
from ease.training.loader import Batches
from ease.training.mixture import Mixture
from ease.training.start import starting_model
from ease.training.trainer import Trainer

CPU = torch.device("cpu")
SMALL, LARGE = 30_000, 150_000  # voxels of 2 cm


def _coords(voxels: int) -> torch.Tensor:
    return torch.from_numpy(voxelise(dense_room(voxels).cloud.xyz, VOXEL_SIZE).coords)


def _pyramid(coords: torch.Tensor) -> list[Level]:
    return build_pyramid(coords, coords.new_zeros(len(coords)), 5)


def _peer(recipe: str, coords: torch.Tensor) -> Callable[[], object]:
    from benchmarks.peer import PeerUNet

    peer = PeerUNet(6, load_recipe(recipe).network.backbone).for_cpu().eval()
    features, scene = torch.randn(len(coords), 6), coords.new_zeros(len(coords))
    return torch.inference_mode()(lambda: peer(features, coords, scene))


def _unet(recipe: str, name: str, voxels: int) -> Iterator[Row]:
    coords = _coords(voxels)
    features = torch.randn(len(coords), 6)
    backbone = build_backbone(6, load_recipe(recipe).network.backbone)

    def forward(mixed: bool = False, train: bool = False) -> torch.Tensor:
        with mixed_precision(CPU, mixed), torch.set_grad_enabled(train):
            return backbone.train(train)(features, _pyramid(coords)).levels[0]

    label = f"{name} forward, {len(coords):,} voxels"
    ours = {label: forward, f"{label}, bfloat16": lambda: forward(mixed=True)}
    yield from compare(ours, "spconv", _peer(recipe, coords))
    if recipe == "scannet":
        optimiser = torch.optim.AdamW(backbone.parameters(), fused=True)

        def step(mixed: bool) -> None:
            optimiser.zero_grad()
            forward(mixed, train=True).mean().backward()
            optimiser.step()

        label = f"{name} training step, {len(coords):,} voxels"
        ours = {label: lambda: step(False), f"{label}, bfloat16": lambda: step(True)}
        yield from compare(ours, "our float32 forward", forward)


def unet() -> Iterator[Row]:
    for voxels in (SMALL, LARGE):
        yield from _unet("scannet", "ScanNet U-Net", voxels)


def res16() -> Iterator[Row]:
    for voxels in (SMALL, LARGE):
        yield from _unet("s3dis", "Res16UNet34C", voxels)


def api() -> Iterator[Row]:
    """The ScanNet network has random weights here, which its running time hardly depends on."""
    model = Model.create(load_recipe("scannet"), tuple("abcdefghijklmnopqr"), torch.randn(19, 512))
    model.network.eval()
    segmenters = {"ScanNet network": Segmenter(model), "indoor": Segmenter.load("indoor", "cpu")}
    for voxels in (SMALL, LARGE):
        cloud = dense_room(voxels).cloud
        ours = {
            f"Segmenter.predict, {name}, {len(cloud):,} points": lambda s=segmenter, c=cloud: (
                s.predict(c)
            )
            for name, segmenter in segmenters.items()
        }
        yield from compare(ours, "spconv's U-Net alone", _peer("scannet", _coords(voxels)))


def training() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as data:
        dataset = prepare_dataset(Path(data), "sim-indoor", Workers(1, SILENT), scenes=8, seed=900)
        for recipe in ("indoor", "scannet"):
            model = starting_model(
                Mixture.of(dataset), None, recipe, ["train.batch=2"], None, SILENT
            )
            batches = Batches(Mixture.of(dataset), None, model.header)
            trainer = Trainer(Checkpoint(model, {}, RunState(1000, None)), CPU, ALONE)
            batch = batches[0]
            stream = batches.stream(0, 0, CPU)  # the same batch, made anew for each step

            def step(trainer: Trainer = trainer, stream: Iterator = stream) -> None:
                trainer.step(stream)

            def forward(model: Model = model, batch: list = batch) -> None:
                with torch.inference_mode():
                    model.network.eval()(batch)

            voxels = sum(len(sample.coords) for sample in batch)
            label = f"Training step with loading, {recipe}, {voxels:,} voxels"
            yield from compare({label: step}, "our float32 forward", forward)


def edges() -> Iterator[Row]:
    for voxels in (70_000, 715_000):
        scene = dense_room(voxels)
        xyz = scene.cloud.xyz
        yield from compare(
            {
                f"Edge labels, {len(xyz):,} points": lambda s=scene: edge_labels(
                    s.cloud.xyz, s.instance, s.label
                )
            },
            "SciPy's kNN",
            lambda xyz=xyz: KDTree(xyz).query(xyz, 21, workers=torch.get_num_threads()),
        )


@njit(parallel=True)
def _multiply_in_cache(
    features: np.ndarray, weight: np.ndarray, sums: np.ndarray, turns: int
) -> None:
    pairs = np.arange(ROWS).astype(np.int32)
    for thread in prange(len(sums)):
        for _ in range(turns):
            multiply_pairs(
                weight,
                np.int64(features.ctypes.data),
                np.int64(pairs.ctypes.data),
                np.int64(weight.ctypes.data),
                np.int64(sums[thread].ctypes.data),
                np.int64(pairs.ctypes.data),
                (len(weight), WIDEST, WIDEST),
            )


def peak() -> Iterator[Row]:
    """Each layer beside the same number of multiply-adds on operands that never leave the cache."""
    threads, depth = torch.get_num_threads(), 128
    shapes = (ROWS, depth), (depth, WIDEST), (threads, 8 * ROWS, WIDEST)
    operands = [torch.zeros(shape).numpy() for shape in shapes]
    for level, width in zip(_pyramid(_coords(LARGE)), (32, 64, 96, 128), strict=False):
        kernel_map = level.neighbours()
        products = int((kernel_map.forward.rows >= 0).sum()) * width * width
        turns = products // (threads * ROWS * depth * WIDEST)
        features, weight = torch.randn(len(level), width), torch.randn(27, width, width)
        label = f"One layer, {len(level):,} voxels, {width} channels, {2e-9 * products:.1f} GFLOP"
        yield from compare(
            {label: lambda r=features, w=weight, k=kernel_map: convolve(r, w, k)},
            "the cores' peak",
            lambda turns=turns: _multiply_in_cache(*operands, turns),
        )
