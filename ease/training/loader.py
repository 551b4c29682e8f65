"""Training batches. Each is a pure function of its number, so a resumed run sees the same ones."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numba
import numpy as np
import torch
from torch.utils import data

from ease.core.cores import core_count
from ease.core.types import Scene
from ease.datasets.info import SceneInfo
from ease.datasets.label_sets import LabelSets, label_sets
from ease.datasets.store import Dataset
from ease.geometry.density import point_spacing
from ease.geometry.edges import EdgeRule, edge_labels
from ease.geometry.voxels import voxelise
from ease.model.file import ModelHeader
from ease.model.sample import Sample, gravity_aligned, scene_sample, zoom_for
from ease.settings import Settings
from ease.training.augment import augment, crop
from ease.training.mixture import Mixture
from ease.training.paste import paste, random_instance

MOST_WORKERS = 12  # for each GPU

_CROP_TRIES = 100
_LEAST_CROP_POINTS = 20_000
_THIN_BELOW = 0.6  # thinning that keeps a larger share of the points changes little
_SPARSE_SHARES, _LEAST_SPARSE_POINTS = (0.02, 0.25), 2000
_DENSITY_POINTS = 4000
_SPACING_ERROR = 0.8, 1.6  # a crop's density differs from its survey's, and is thinned later


class Batches(data.Dataset[list[Sample]]):
    def __init__(self, mixture: Mixture, fold: int | None, model: ModelHeader) -> None:
        self.shares, self.settings = mixture.shares, model.settings
        self.sources = [
            _Samples(
                dataset,
                dataset.scenes("train", fold if dataset.info.folds else None),
                label_sets(dataset.info, model.class_names, model.surface_names),
                model.settings,
            )
            for dataset in mixture.datasets
        ]

    def __getitem__(self, number: int) -> list[Sample]:
        size, seed = self.settings.train.batch, self.settings.train.seed
        chosen = np.random.default_rng([seed, 2, number]).choice(
            len(self.shares), size, p=self.shares
        )
        return [self.sources[each].draw(number * size + place) for place, each in enumerate(chosen)]

    def stream(self, start: int, stride: int, device: torch.device) -> Iterator[list[Sample]]:
        """Batches start, start + stride, ... Workers prepare them while an accelerator computes."""
        cores = core_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = 0 if device.type == "cpu" else min(MOST_WORKERS, cores - 1)
        loader = data.DataLoader(
            self,
            batch_size=None,
            sampler=count(start, stride),
            num_workers=max(workers, 0),
            multiprocessing_context="spawn" if workers > 0 else None,
            worker_init_fn=use_one_thread,
            pin_memory=device.type == "cuda",
        )
        return ([sample.to(device) for sample in batch] for batch in loader)


@dataclass(frozen=True)
class _Samples:
    """The training samples of one dataset."""

    dataset: Dataset
    scenes: Sequence[SceneInfo]
    labels: LabelSets
    settings: Settings

    def draw(self, draw: int) -> Sample:
        seed = self.settings.train.seed
        epoch, place = divmod(draw, len(self.scenes))
        order = np.random.default_rng([seed, 0, epoch]).permutation(len(self.scenes))
        rng = np.random.default_rng([seed, 1, draw])
        scene = self._thinned(self._load(self.scenes[order[place]], rng))
        if (chance := self.settings.augment.sparse_chance) and rng.random() < chance:
            scene = _made_sparse(scene, rng)
        if pasted := rng.integers(self.settings.augment.paste + 1):
            scene = self._paste(scene, int(pasted), rng)
        stored, edges = self.dataset.info.edges, self.settings.edges
        rule = EdgeRule(edges.k, edges.tau) if edges else stored
        if scene.edge is None or rule != stored:
            scene = replace(
                scene, edge=edge_labels(scene.cloud.xyz, scene.instance, scene.label, rule)
            )
        zoom = self._zoom(scene, rng)
        scene, grid_xyz = augment(
            replace(scene, cloud=scene.cloud.shrunk(zoom)), self.settings, rng
        )
        return scene_sample(scene, self.settings, rng, grid_xyz, self.labels, zoom)

    def _zoom(self, scene: Scene, rng: np.random.Generator) -> float:
        if self.settings.input.most_zoom == 1:
            return 1
        xyz = scene.cloud.xyz
        drawn = xyz[rng.permutation(len(xyz))[:_DENSITY_POINTS]]
        spacing = point_spacing(drawn, len(xyz)) * rng.uniform(*_SPACING_ERROR)
        return zoom_for(spacing, self.settings.input)

    def _load(self, info: SceneInfo, rng: np.random.Generator) -> Scene:
        scene = self._read(info, rng)
        return replace(scene, cloud=gravity_aligned(scene.cloud, self.settings.input))

    def _thinned(self, scene: Scene) -> Scene:
        """No denser than the recipe allows. Thinning drops the edge labels."""
        if spacing := self.settings.augment.finest_spacing * self.settings.input.voxel_size:
            kept = voxelise(scene.cloud.xyz, spacing).first_point
            if len(kept) < _THIN_BELOW * len(scene.cloud):
                return replace(scene.take(kept), edge=None)
        return scene

    def _read(self, info: SceneInfo, rng: np.random.Generator) -> Scene:
        """The scene, or a square of it if the recipe crops or the scene is far over the budget."""
        rules = self.settings.augment
        low, high = np.array(info.low[:2]), np.array(info.high[:2])
        side = rules.crop_side
        if not side and info.points > 2 * rules.max_points:
            side = float(np.sqrt(np.prod(high - low) * rules.max_points / info.points))
        if 0 < side < (high - low).max():
            for _ in range(_CROP_TRIES):
                margin = np.minimum(side, high - low) / 4
                corner = rng.uniform(low + margin, high - margin) - side / 2
                square = self.dataset.load_square(info, corner, side)
                if len(square.cloud) >= min(_LEAST_CROP_POINTS, rules.max_points / 4):
                    return square
        return self.dataset.load(info)

    def _paste(self, scene: Scene, instances: int, rng: np.random.Generator) -> Scene:
        scene = crop(scene, self.settings, rng)
        chosen = rng.integers(len(self.scenes), size=min(instances, 2))
        donors = [self._load(self.scenes[index], rng) for index in chosen]
        for number in range(instances):
            donor = donors[number % len(donors)]
            if donor.instance.max() >= 0:  # only the guest is thinned: its whole scene costs more
                guest = self._thinned(donor.take(random_instance(donor, rng)))
                scene = paste(scene, guest, self.settings.input.voxel_size, rng)
        return scene


def use_one_thread(worker: int) -> None:
    """Otherwise every worker would start a thread for each core to label edges."""
    os.environ["NUMBA_NUM_THREADS"] = "1"
    numba.core.config.reload_config()


def _made_sparse(scene: Scene, rng: np.random.Generator) -> Scene:
    """A random few of the points, without edge labels."""
    points = len(scene.cloud)
    count = max(int(points * np.exp(rng.uniform(*np.log(_SPARSE_SHARES)))), _LEAST_SPARSE_POINTS)
    return replace(scene.take(np.sort(rng.permutation(points)[:count])), edge=None)
