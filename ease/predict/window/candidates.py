"""Objects as lists of units (voxels, groups or superpoints), before they are copied to points."""

from dataclasses import dataclass

import numpy as np

from ease.core.types import Instances
from ease.geometry.runs import run_rows
from ease.geometry.sorting import stable_order
from ease.model.outputs import NetworkOutput
from ease.model.sample import Sample


@dataclass(frozen=True)
class Candidates:
    on_units: Instances  # best first
    unit_of_point: np.ndarray

    def on_points(self, min_points: int) -> Instances:
        by_unit = stable_order(self.unit_of_point)
        sizes = np.bincount(self.unit_of_point)
        starts = sizes.cumsum() - sizes
        members, kept = [], []
        for index, units in enumerate(self.on_units):
            counts = sizes[units]
            if counts.sum() >= max(min_points, 1):
                members.append(np.sort(by_unit[run_rows(starts[units], counts)]))
                kept.append(index)
        found = self.on_units
        return Instances.from_lists(members, found.classes[kept], found.scores[kept])


def point_units(sample: Sample, output: NetworkOutput) -> np.ndarray:
    """Each point's column in the mask logits."""
    units = sample.voxel_of_point if sample.superpoints is None else sample.superpoints.of_point
    return (units if output.groups is None else output.groups.of_voxel[units]).cpu().numpy()
