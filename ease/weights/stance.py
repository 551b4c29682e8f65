"""Train the network of ease.geometry.stance on the two simulators.

ease prepare sim-indoor && ease prepare sim-aerial
python -m ease.weights.stance data
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

from ease.datasets.scene_file import read_scene
from ease.geometry import stance
from ease.geometry.stance import KIND, LANDSCAPE, LOG_RADIUS, NEITHER, ROOM, SCORE, Shape
from ease.geometry.summary import summarise_cloud
from ease.weights import stance_clouds

CLOUDS = {ROOM: 5000, LANDSCAPE: 1600, NEITHER: 600}
CANDIDATES, KEPT_PATCHES, PATCHES_IN_A_STEP = 8, 256, 80
WIDTH, BATCH, EPOCHS, LEARNING_RATE = 64, 24, 40, 8e-3
_WRONG = np.cos(np.radians(9))  # a direction nearer to up is neither right nor wrong


class Examples(NamedTuple):
    features: Tensor  # half [clouds, candidates, patches, features]; the first candidate is up
    kind: Tensor  # [clouds]
    log_radius: Tensor  # [clouds]


class StanceNetwork(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.patch1, self.patch2 = nn.Linear(features, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.cloud1, self.cloud2 = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, LOG_RADIUS + 1)

    def forward(self, features: Tensor) -> Tensor:
        pooled = self.patch2(self.patch1(features).relu_()).relu_().mean(-2)
        return self.cloud2(self.cloud1(pooled).relu())


def _candidates(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Up, down, then the wrong ones among the shape's own and some that are merely tilted."""
    up = np.array([0, 0, 1]) + rng.normal(0, 0.012, 3)
    tilted = up + rng.normal(0, 1, (64, 3)) * rng.uniform(0.1, 1, (64, 1))
    own = rng.permutation(shape.directions())
    own = own[np.abs(own[:, 2]) < _WRONG][: CANDIDATES - 3]
    found = np.vstack([up, -up, own, tilted])
    found /= np.linalg.norm(found, axis=1, keepdims=True)
    return np.vstack([found[0], found[found[:, 2] < _WRONG]])[:CANDIDATES]


def _shapes(
    kind: int, count: int, rooms: Sequence[Path], tiles: Sequence[Path], rng: np.random.Generator
) -> Iterator[Shape]:
    while count:
        paths = rooms if kind == ROOM or (kind == NEITHER and rng.random() < 0.8) else tiles
        scene = read_scene(paths[int(rng.integers(len(paths)))])
        xyz = stance_clouds.VARIATIONS[kind](scene, rng)
        if (shape := Shape.of(summarise_cloud(xyz.astype(np.float64)))) is not None:
            count -= 1
            yield shape


def make_examples(rooms: Sequence[Path], tiles: Sequence[Path], counts: dict[int, int]) -> Examples:
    rng, features, kinds, radii = np.random.default_rng(0), [], [], []
    for kind, count in counts.items():
        for shape in _shapes(kind, count, rooms, tiles, rng):
            rows = np.resize(rng.permutation(len(shape.patches)), KEPT_PATCHES)
            each = [shape.features(up)[rows] for up in _candidates(shape, rng)]
            features.append(torch.from_numpy(np.array(each)).half())
            kinds.append(kind)
            radii.append(shape.radius)
    return Examples(torch.stack(features), torch.tensor(kinds), torch.tensor(radii).log())


def _loss(output: Tensor, kind: Tensor, log_radius: Tensor) -> Tensor:
    """`output` is [clouds, candidates, outputs]."""
    up = -output[..., SCORE].log_softmax(1)[:, 0] * (kind != NEITHER)
    kinds = functional.cross_entropy(
        output[..., KIND].transpose(1, 2), kind[:, None].expand(-1, CANDIDATES), reduction="none"
    )
    size = (output[:, 0, LOG_RADIUS] - log_radius).abs() * (kind == ROOM)
    return (up + 0.5 * kinds[:, 0] + 0.3 * kinds.mean(1) + 0.5 * size).mean()


def fit(examples: Examples) -> StanceNetwork:
    torch.manual_seed(0)
    features, kind, log_radius = examples
    network = StanceNetwork(features.shape[-1])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    steps = EPOCHS * -(-len(kind) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.1)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(kind)).split(BATCH):
            first = int(torch.randint(KEPT_PATCHES - PATCHES_IN_A_STEP + 1, ()))
            batch = features[rows, :, first : first + PATCHES_IN_A_STEP].float()
            optimiser.zero_grad()
            _loss(network(batch), kind[rows], log_radius[rows]).backward()
            optimiser.step()
            schedule.step()
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of prepared datasets")
    data = parser.parse_args().data
    rooms, tiles = (
        sorted((data / name / "scenes").glob("*.safetensors"))
        for name in ("sim-indoor", "sim-aerial")
    )
    save_file(fit(make_examples(rooms, tiles, CLOUDS)).state_dict(), stance.WEIGHTS)


if __name__ == "__main__":
    main()
