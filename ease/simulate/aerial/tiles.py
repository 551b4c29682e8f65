"""One tile from start to finish: a survey, a landscape, its scan and the file that is delivered."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ease.core.types import PointCloud, Scene
from ease.simulate.aerial import delivery, sensors, stations
from ease.simulate.aerial.layouts import FROM_THE_AIR, ON_FOOT, ON_THE_ROAD, Shares, landscape
from ease.simulate.aerial.site import Site
from ease.simulate.aerial.truth import label_points

MAX_POINTS = 150_000
_FEWEST_PULSES, _MOST_PULSES = 11_000, 45_000  # a tile grows or shrinks to hold about this many
_USUAL_HALF_SIDE, _SMALLEST_HALF_SIDE, _LARGEST_HALF_SIDE = 24.0, 9.0, 90.0


class Campaign(NamedTuple):
    share: float
    sensor: Callable[[Site, float], sensors.Scan]
    densities: tuple[float, float]  # pulses per m², drawn evenly on a log scale
    layouts: Shares


CAMPAIGNS = (
    Campaign(0.15, sensors.lidar, (0.2, 2.2), FROM_THE_AIR),
    Campaign(0.10, sensors.thinned_lidar, (0.2, 2.2), FROM_THE_AIR),
    Campaign(0.36, sensors.lidar, (2.5, 12), FROM_THE_AIR),
    Campaign(0.16, sensors.lidar, (10, 35), FROM_THE_AIR),
    Campaign(0.05, sensors.drone_lidar, (40, 400), FROM_THE_AIR),
    Campaign(0.08, sensors.photogrammetry, (8, 22), FROM_THE_AIR),
    Campaign(0.05, stations.mobile, (30, 60), ON_THE_ROAD),
    Campaign(0.05, stations.terrestrial, (30, 100), ON_FOOT),
)


def _half_side(density: float) -> float:
    fewest, most = (math.sqrt(pulses / density) / 2 for pulses in (_FEWEST_PULSES, _MOST_PULSES))
    return min(max(min(_USUAL_HALF_SIDE, most), fewest, _SMALLEST_HALF_SIDE), _LARGEST_HALF_SIDE)


def simulate(seed: int, trees: Sequence[np.ndarray] = ()) -> Scene:
    """One coloured tile, 18 to 180 m square. The same arguments give the same tile.

    `trees` are scans of single trees to plant in some tiles: [points, 3] metres from the foot.
    """
    rng = np.random.default_rng(seed)
    campaign = CAMPAIGNS[rng.choice(len(CAMPAIGNS), p=[each.share for each in CAMPAIGNS])]
    density = math.exp(rng.uniform(*np.log(campaign.densities)))
    site = landscape(rng, _half_side(density), campaign.layouts, trees)
    scan = campaign.sensor(site, density)
    rows = delivery.within_data_edge(site, scan.xyz)
    if campaign.layouts is FROM_THE_AIR:
        rows = rows[delivery.without_walls(site, scan.xyz[rows], scan.owner[rows])]
    if len(rows) > MAX_POINTS:
        rows = np.sort(rng.choice(rows, MAX_POINTS, replace=False))
    cloud = PointCloud(scan.xyz.astype(np.float32), scan.rgb, early_echo=scan.early_echo).take(rows)
    truth = label_points(site, cloud.xyz, scan.owner[rows], scan.growth[rows])
    return delivery.deliver(site, Scene(cloud, *truth))
