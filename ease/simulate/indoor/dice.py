"""Random choices for one scene."""

import random
from typing import TypeVar

import numpy as np

from ease.simulate.indoor.catalogue import Catalogue

T = TypeVar("T")


class Dice:
    """Quick single draws, with `arrays` for bulk ones and `catalogue` for models to draw from."""

    def __init__(self, seed: int, catalogue: Catalogue) -> None:
        self._random = random.Random(seed)
        self.arrays = np.random.default_rng(seed)
        self.catalogue = catalogue

    def __call__(self, low: float, high: float) -> float:
        return self._random.uniform(low, high)

    def around(self, spread: float) -> float:
        return self._random.gauss(0, spread)

    def chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def count(self, fewest: int, most: int) -> int:
        return self._random.randint(fewest, most)

    def pick(self, *options: T) -> T:
        return self._random.choice(options)

    def weighted(self, weights: dict[T, float]) -> T:
        return self._random.choices(list(weights), list(weights.values()))[0]
