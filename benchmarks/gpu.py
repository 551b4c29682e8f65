"""Check every GPU path against its reference, then time it against its goals.

python benchmarks/gpu.py
python benchmarks/gpu.py --device cpu --voxels 1500 --batch 1 --rounds 1 --backends torch spconv
"""

import argparse
import math
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np
import torch
from rooms import VOXEL_SIZE, dense_room
from timing import best_times
from torch import Tensor, nn
from torch.autograd import DeviceType

from ease.core.devices import ALONE, choose_device
from ease.core.errors import EaseError
from ease.core.progress import SILENT
from ease.core.types import Scene
from ease.datasets.jobs import Workers
from ease.datasets.prepare import prepare_dataset
from ease.geometry.edges import edge_labels
from ease.geometry.superpoints import with_superpoints
from ease.geometry.voxels import voxelise
from ease.model.backbones import build_backbone
from ease.model.device_voxels import voxelise_on
from ease.model.file import Model
from ease.model.precision import mixed_precision
from ease.model.sample import Sample, cloud_sample, scene_sample
from ease.predict.window.run import find_instances
from ease.recipes import load_recipe
from ease.simulate.indoor import CLASSES
from ease.sparse.backend import Epilogue, backend_for, default_backend, load_backend
from ease.sparse.convolution import convolve
from ease.sparse.pyramid import KernelMap, build_pyramid
from ease.training.checkpoint import Checkpoint, RunState
from ease.training.mixture import Mixture
from ease.training.request import Request
from ease.training.run import train
from ease.training.trainer import Trainer

CPU = torch.device("cpu")
# Limits on |found - reference| / |reference|. Plain TF32 would give about 3e-4 in one layer.
LAYER_LIMITS = {torch.float32: 1e-4, torch.bfloat16: 1e-2}
FEATURE_LIMIT, MIXED_LIMIT = 1e-3, 0.1
GRADIENT_LIMIT = 0.05  # rounding flips a few ReLUs, and each flip changes the gradient outright
# The kernel (a size, or the way of a strided one), input channels and output channels.
LAYERS = [
    (5, 3, 32),
    (3, 32, 32),
    (3, 96, 160),
    (3, 33, 7),
    (1, 128, 96),
    ("down", 32, 64),
    ("up", 64, 48),
]
CHECKED_VOXELS = 20_000  # whole networks are checked on a room that a CPU manages quickly
UNETS = {"scannet": "ScanNet U-Net", "s3dis": "Res16UNet34C"}  # by recipe
UNET_INPUTS, UNET_LEVELS = 6, 5
LEAST_BUSY_SHARE, MOST_SCENE_MILLISECONDS = 0.7, 30


class Report:
    def __init__(self) -> None:
        self.failures: list[str] = []
        self.timings: list[str] = []
        self.goals: list[str] = []

    def goal(self, what: str, found: str, goal: str, met: bool) -> str:
        self.goals.append(f"| {what} | {found} | {goal} | {'met' if met else 'MISSED'} |")
        return found

    def attempt(self, name: str, check: Callable[[], str]) -> None:
        """Run a check and carry on, so that one run shows every fault."""
        try:
            print(f"ok      {name}: {check()}", flush=True)
        except Exception as error:
            traceback.print_exc()
            self.failures.append(name)
            print(f"FAILED  {name}: {error}", flush=True)


def compare(found: Iterable[Tensor], expected: Iterable[Tensor], limit: float) -> float:
    errors = [
        ((ours.to(truth) - truth).norm() / truth.norm()).item()
        for ours, truth in zip(found, expected, strict=True)
    ]
    assert all(error < limit for error in errors), f"errors {errors} pass the limit of {limit}"
    return max(errors)


def milliseconds(
    jobs: Sequence[Callable[[], object]], device: torch.device, rounds: int
) -> list[float]:
    def finish(work: Callable[[], object]) -> None:
        work()
        torch.get_device_module(device).synchronize()

    times = best_times({str(n): partial(finish, job) for n, job in enumerate(jobs)}, rounds)
    return [1000 * seconds for seconds in times.values()]


def kernel_milliseconds(work: Callable[[], object], device: torch.device) -> float:
    """For how long a GPU computes or copies. Profiling slows the host, but not the kernels."""
    with torch.profiler.profile() as profile:
        work()
        torch.get_device_module(device).synchronize()
    events = (event for event in profile.events() if event.device_type == DeviceType.CUDA)
    spans = (event.time_range for event in events if not event.is_user_annotation)
    return sum(span.elapsed_us() for span in spans) / 1000


def labelled_room(voxels: int) -> Scene:
    """With superpoints given, as on ScanNet."""
    scene = dense_room(voxels)
    cloud, superpoint = with_superpoints(scene.cloud)
    edge = edge_labels(cloud.xyz, scene.instance, scene.label)
    return replace(scene, cloud=cloud, superpoint=superpoint, edge=edge)


def check_voxels(room: Scene, device: torch.device) -> str:
    found = voxelise_on(device, room.cloud.xyz, VOXEL_SIZE)
    expected = voxelise(room.cloud.xyz, VOXEL_SIZE)
    assert all(map(np.array_equal, astuple(found), astuple(expected))), "the voxels differ"
    return f"{len(found):,} voxels, the same as on the CPU"


def room_kernel_maps(room: Scene, device: torch.device, backend: str) -> dict[int | str, KernelMap]:
    coords = torch.from_numpy(voxelise(room.cloud.xyz, VOXEL_SIZE).coords).to(device)
    level = build_pyramid(coords, coords.new_zeros(len(coords)), 3, load_backend(backend))[0]
    return {"down": level.down, "up": level.up} | {n: level.neighbours(n) for n in (1, 3, 5)}


def by_definition(features: Tensor, weight: Tensor, indices: Tensor) -> Tensor:
    """The convolution with no backend's code; autograd gives its gradients."""
    padded = torch.cat([features, features.new_zeros(1, features.shape[1])])  # -1 reads zeros
    return sum(padded[rows.long()] @ matrix for rows, matrix in zip(indices, weight, strict=True))


def layer_results(
    kernel_map: KernelMap, dtype: torch.dtype, inputs: int, outputs: int
) -> list[Tensor]:
    """A layer's values, both its gradients, and its values with the fused epilogue.

    They come from the map's backend, or in float64 from the definition.
    """
    forward, (offsets, count) = kernel_map.forward, kernel_map.forward.rows.shape
    shapes = (
        (kernel_map.reverse.rows.shape[1], inputs),
        (offsets, inputs, outputs),
        (count, outputs),
    )
    torch.manual_seed(0)
    features, weight, upstream, affine = (
        torch.randn(shape, device=forward.rows.device).bfloat16()  # exact in every type
        for shape in (*shapes, (2, outputs))
    )
    wide = torch.promote_types(dtype, torch.float32)
    features, weight = features.to(dtype).requires_grad_(), weight.to(wide).requires_grad_()
    upstream, (scale, shift) = upstream.to(dtype), affine.to(wide)
    if dtype == torch.float64:
        out = by_definition(features, weight, forward.rows)
        fused = (out.detach() * scale + shift + upstream).relu()
    else:
        out = convolve(features, weight, kernel_map)
        epilogue = Epilogue(scale, shift, upstream, relu=True)
        fused = forward.backend.convolve(features.detach(), weight.detach(), forward.plan, epilogue)
    return [out.detach(), *torch.autograd.grad(out, (features, weight), upstream), fused]


def check_layers(room: Scene, device: torch.device, backend: str) -> str:
    ours = room_kernel_maps(room, device, backend)
    for kernel, kernel_map in room_kernel_maps(room, CPU, "numba").items():
        same = torch.equal(ours[kernel].forward.rows.cpu(), kernel_map.forward.rows)
        assert same, "kernel maps differ"
    worst = dict.fromkeys(LAYER_LIMITS, 0.0)
    for kernel, *widths in LAYERS:
        expected = layer_results(ours[kernel], torch.float64, *widths)
        for dtype, limit in LAYER_LIMITS.items():
            found = layer_results(ours[kernel], dtype, *widths)
            worst[dtype] = max(worst[dtype], compare(found, expected, limit))
            if backend == "triton":
                again = layer_results(ours[kernel], dtype, *widths)
                assert all(map(torch.equal, found, again)), "two runs differ"
    return ", ".join(f"{dtype} within {error:.0e}" for dtype, error in worst.items())


@dataclass
class Trial:
    """One recipe's network, with the same random weights for every backend."""

    model: Model
    device: torch.device

    @classmethod
    def of(cls, recipe: str, device: torch.device) -> "Trial":
        torch.manual_seed(0)
        text = torch.randn(len(CLASSES) + 1, 512)
        return cls(Model.create(load_recipe(recipe), CLASSES, text), device)

    def fresh_model(self, device: torch.device) -> Model:
        return replace(self.model, network=deepcopy(self.model.network).to(device).eval())

    def sample(self, room: Scene, device: torch.device) -> Sample:
        return scene_sample(room, self.model.settings, np.random.default_rng(0)).to(device)

    def stepper(self, room: Scene, batch: int) -> Callable[[], dict[str, float]]:
        start = Checkpoint(self.fresh_model(self.device), {}, RunState(1000, None))
        batches = repeat([self.sample(room, self.device)] * batch)
        return partial(Trainer(start, self.device, ALONE).step, batches)

    def backbone_results(self, room: Scene, device: torch.device) -> list[Tensor]:
        """Features in float32 and in mixed precision, then each parameter's gradient.

        The norms keep their statistics: those of a few coarse voxels magnify rounding without end.
        """
        network, batch = self.fresh_model(device).network, [self.sample(room, device)]
        with torch.no_grad():
            features = [network.encode(batch, mixed)[0].levels[0] for mixed in (False, True)]
        network.encode(batch)[0].levels[0].square().mean().backward()
        return [*features, *(parameter.grad for parameter in network.backbone.parameters())]

    def check(self, room: Scene, expected: Sequence[Tensor]) -> str:
        features, mixed, *gradients = self.backbone_results(room, self.device)
        errors = (
            compare([features], expected[:1], FEATURE_LIMIT),
            compare([mixed], expected[:1], MIXED_LIMIT),
            compare(gradients, expected[2:], GRADIENT_LIMIT),
        )
        loss = self.stepper(room, 2)().get("loss", math.nan)
        assert math.isfinite(loss), "the training step was skipped"
        found = find_instances(self.fresh_model(self.device), room.cloud, room.superpoint)
        assert np.isfinite(found.scores).all(), "a score is not finite"
        return (
            "features within {:.0e}, mixed {:.0e}, gradients {:.0e}; ".format(*errors)
            + f"first loss {loss:.2f}; {len(found.scores)} candidates"
        )

    def times(self, room: Scene, batch: int, rounds: int) -> list[float]:
        """In milliseconds: a training step, its kernels, and a scene in both precisions."""
        model = self.fresh_model(self.device)

        @torch.inference_mode()
        def predict(mixed: bool) -> None:
            sample = cloud_sample(room.cloud, model.settings, room.superpoint, self.device)
            model.network([sample], mixed)

        step = self.stepper(room, batch)
        jobs = step, partial(predict, False), partial(predict, True)
        step_time, *scene_times = milliseconds(jobs, self.device, rounds)
        return [step_time, kernel_milliseconds(step, self.device), *scene_times]


def race_unet(recipe: str, room: Scene, options: argparse.Namespace, report: Report) -> str:
    """Kernel maps, forward, backward and AdamW: the default backend against spconv's own layers."""
    from peer import PeerUNet

    device, settings = options.device, load_recipe(recipe).network.backbone
    own = torch.from_numpy(voxelise(room.cloud.xyz, VOXEL_SIZE).coords).to(device)
    coords = own.repeat(options.batch, 1)
    scene = torch.arange(options.batch, device=device).repeat_interleave(len(own)).int()
    features = torch.randn(len(coords), UNET_INPUTS, device=device)
    ours = build_backbone(UNET_INPUTS, settings).to(device)
    theirs = PeerUNet(UNET_INPUTS, settings).to(device)

    def our_forward() -> Tensor:
        with mixed_precision(device, True):
            return ours(features, build_pyramid(coords, scene, UNET_LEVELS)).levels[0]

    def their_forward() -> Tensor:
        with torch.autocast(device.type, torch.float16):  # spared the cost of loss scaling
            return theirs(features, coords, scene)

    def stepper(network: nn.Module, forward: Callable[[], Tensor]) -> Callable[[], None]:
        optimiser = torch.optim.AdamW(network.parameters(), fused=True)

        def step() -> None:
            optimiser.zero_grad()
            forward().float().square().mean().backward()
            optimiser.step()

        return step

    jobs = stepper(ours, our_forward), stepper(theirs, their_forward)
    our_time, their_time = milliseconds(jobs, device, options.rounds)
    found = f"{our_time:.0f} ms, {their_time / our_time:.2f}x as fast"
    goal = f"spconv in float16: {their_time:.0f} ms"
    return report.goal(f"{UNETS[recipe]}, training step", found, goal, our_time <= their_time)


def judge_times(recipe: str, times: Sequence[float], report: Report) -> None:
    step, kernels, scene, mixed_scene = times
    busy, least = kernels / step, LEAST_BUSY_SHARE
    report.goal(f"{recipe}, GPU busy in a step", f"{busy:.0%}", f"{least:.0%}", busy >= least)
    if recipe == "scannet":
        most = MOST_SCENE_MILLISECONDS
        for name, spent in ("float32", scene), ("mixed", mixed_scene):
            report.goal(f"scannet, scene, {name}", f"{spent:.0f} ms", f"{most} ms", spent <= most)


def check_training_run(device: torch.device, steps: int) -> str:
    """The real loop: loader processes, pinned copies, validation and the saved model."""
    with tempfile.TemporaryDirectory() as folder:
        dataset = prepare_dataset(Path(folder), "sim-aerial", Workers(1, SILENT), scenes=3)
        request = Request(out=Path(folder) / "run", max_steps=steps, device=str(device))
        path, state = train(Mixture.of(dataset), request)
        assert path.exists() and not state.skipped, f"{state.skipped} steps were skipped"
    return f"{state.steps} steps"


def try_recipe(
    recipe: str, rooms: Sequence[Scene], options: argparse.Namespace, report: Report
) -> None:
    trial, (small, large) = Trial.of(recipe, options.device), rooms
    default = default_backend(options.device)
    os.environ["EASE_BACKEND"] = "numba"
    expected = trial.backbone_results(small, CPU)

    def run(backend: str) -> str:
        os.environ["EASE_BACKEND"] = backend
        outcome = trial.check(small, expected)
        times = trial.times(large, options.batch, options.rounds)
        report.timings.append(f"| {recipe} | {backend} |" + "".join(f" {t:.0f} |" for t in times))
        if load_backend(backend) is default:
            judge_times(recipe, times, report)
        return outcome

    for backend in options.backends:
        report.attempt(f"{recipe} network on {backend}", partial(run, backend))
    del os.environ["EASE_BACKEND"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--voxels", type=int, default=150_000, help="of 2 cm, in the room")
    parser.add_argument("--batch", type=int, default=4, help="rooms in a training step")
    parser.add_argument("--rounds", type=int, default=5, help="timed turns; the best counts")
    parser.add_argument("--backends", nargs="+", default=["torch", "spconv", "triton"])
    parser.add_argument("--recipes", nargs="*", default=["fast", "scannet", "s3dis"])
    options, report, started = parser.parse_args(), Report(), time.monotonic()
    device = options.device = choose_device(options.device)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(f"{name}, torch {torch.__version__}")
    if device.type == "cpu":
        torch.set_num_threads(1)  # for spconv

    large = labelled_room(options.voxels)
    small = labelled_room(CHECKED_VOXELS) if options.voxels > CHECKED_VOXELS else large
    report.attempt("voxelising", partial(check_voxels, large, device))
    working = []

    def start(backend: str) -> str:
        backend_for(backend, device)
        working.append(backend)
        return check_layers(large, device, backend)

    for backend in options.backends:
        report.attempt(f"layers on {backend}", partial(start, backend))
    options.backends = working
    for recipe in options.recipes:
        try_recipe(recipe, (small, large), options, report)
        if recipe in UNETS and device.type == "cuda":  # spconv cannot train on a CPU
            race = partial(race_unet, recipe, large, options, report)
            report.attempt(f"{UNETS[recipe]} beside spconv", race)
    report.attempt("training run", partial(check_training_run, device, options.rounds))

    print(f"\nMilliseconds on {name}; rooms of {options.voxels:,} voxels, {options.batch} a step\n")
    print("| Recipe | Backend | Training step | Its kernels | Scene, float32 | Scene, mixed |")
    print("| --- " * 6 + "|", *report.timings, sep="\n")
    print("\n| On the default backend | Found | Goal | |")
    print("| --- " * 4 + "|", *report.goals, sep="\n")
    print(f"\n{len(report.failures)} checks failed; {time.monotonic() - started:.0f} s in all")
    sys.exit(", ".join(report.failures) or None)


if __name__ == "__main__":
    try:
        main()
    except EaseError as error:
        sys.exit(str(error))
