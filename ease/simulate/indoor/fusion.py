"""From exact surface points to a reconstruction: soft, holed, warped and unevenly lit."""

import numpy as np

from ease.core.types import PointCloud
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.kernels import blur, noise, texture
from ease.simulate.indoor.paints import LOSS
from ease.simulate.indoor.scanner import ScannedSurface, Sensor
from ease.simulate.indoor.shapes import PaintedMesh

MOST_POINTS = 100_000
COARSE_MESH_CHANCE = 0.12


def _field(d: Dice, surface: ScannedSurface, frequency: float) -> np.ndarray:
    return noise(surface.xyz, float(frequency), d(0, 500))


def _mean(values: np.ndarray, surface: ScannedSurface) -> np.ndarray:
    columns = np.ascontiguousarray(values, np.float32).reshape(len(values), -1)
    return blur(columns, surface.around).reshape(values.shape)


def _positions(
    d: Dice, surface: ScannedSurface, sensor: Sensor, mean_normals: np.ndarray, bend: np.ndarray
) -> np.ndarray:
    pull = _mean(surface.xyz, surface) - surface.xyz
    # Pulling mostly along the normal rounds edges without shrinking thin parts.
    inwards = mean_normals * np.einsum("ij,ij->i", pull, mean_normals)[:, None]
    xyz = surface.xyz + sensor.smoothing * (1.4 * inwards + 0.2 * pull)
    xyz += sensor.swelling * (mean_normals + surface.normals) / 2
    rough = (0.5 + 5 * _mean(bend, surface) + 5 * _field(d, surface, 1.2).clip(0)).clip(0, 2.2)
    ripple = _field(d, surface, d(3, 6)) + _field(d, surface, d(9, 18)) * rough
    xyz += surface.normals * (sensor.ripple * ripple)[:, None]
    for axis, share in enumerate((1.5, 1.5, 0.7)):
        xyz[:, axis] += sensor.drift * share * _field(d, surface, 0.55)
    return xyz + d.arrays.standard_normal(xyz.shape, np.float32) * np.float32(d(0.0003, 0.002))


def _colours(
    d: Dice, surface: ScannedSurface, sensor: Sensor, paint: np.ndarray, bend: np.ndarray
) -> np.ndarray:
    rgb = texture(surface.xyz, paint)
    if sensor.smoothing:
        # Colour frames are never quite aligned with depth, so colour slides across borders.
        slide = np.array([d.around(0.012) for _ in "xyz"], np.float32)
        rgb = (
            _mean(0.5 * rgb + 0.5 * texture(surface.xyz + slide, paint), surface) * 0.8 + 0.2 * rgb
        )
    shadow = d(0.35, 0.8)
    light = 1 - shadow + shadow * _mean(_mean(surface.open_sky, surface), surface)
    # Each shot has its own exposure, which leaves seams across plain walls.
    exposure = d.arrays.normal(1, d(0, 0.1), surface.shot[-1] + 1)
    light *= _mean(exposure[surface.shot], surface)
    light *= 1 + surface.normals @ np.array(
        [d.around(0.08), d.around(0.08), d(-0.05, 0.15)], np.float32
    )
    light *= np.exp(
        d(0.4, 1.3) * _field(d, surface, d(0.4, 0.9)) + d(0.1, 0.55) * _field(d, surface, d(2, 5))
    )
    light *= 1 + _field(d, surface, d(8, 20)) * (d(0.03, 0.2) + d(0.5, 2.5) * bend)
    warmth = d(-0.04, 0.13) + d(0, 0.15) * _field(d, surface, 0.5)
    rgb *= light[:, None] * (1 + warmth[:, None] * np.array([0.7, 0, -1.2], np.float32))
    glare = (_field(d, surface, d(1.5, 4)) - d(0.1, 0.35)).clip(0) * (
        surface.normals[:, 2].clip(0) + 0.3
    )
    rgb += (glare * d(0, 1.3) + bend * _field(d, surface, 6).clip(0) * d(0, 1.5))[:, None]
    rgb *= (d(0.38, 0.62) / rgb.mean()) ** d(0.3, 0.9)  # automatic exposure
    rgb += d.arrays.standard_normal((len(rgb), 1), np.float32) * d(0.002, 0.014)
    return rgb.clip(0, 1) ** d(0.95, 1.4)


def _survivors(
    d: Dice,
    surface: ScannedSurface,
    sensor: Sensor,
    paint: np.ndarray,
    bend: np.ndarray,
    coarse: bool,
) -> np.ndarray:
    """The rows left after holes, the removal of stray points, and decimation."""
    patches = 0.5 + 1.2 * _field(d, surface, d(2, 5)) + 0.5 * _field(d, surface, 12)
    seen = patches.clip(0.01, 0.99) > paint[:, LOSS] * sensor.loss
    if sensor.motion == "hand-held":
        seen &= _field(d, surface, d(1, 2.5)) + 0.15 * patches < d(0.38, 0.65)
        seen &= _mean(surface.around.counts, surface) > d(3, 4.5)
    if sensor.motion != "single frame" and d.chance(
        0.3
    ):  # the scan stops short of one side, as in a part of a larger space
        inwards = surface.xyz[:, d.count(0, 1)] * d.pick(-1, 1)
        edge = np.quantile(inwards[::20], d(0.1, 0.3))
        seen &= inwards + _field(d, surface, 1) + 0.1 * patches > edge
    flat_share = min(1, d(0.45, 1.3)) if sensor.motion == "hand-held" and not coarse else 1
    keep = np.minimum(1, flat_share + 8 * bend) * seen
    keep *= min(1, 0.98 * MOST_POINTS / max(1, keep.sum()))
    return np.flatnonzero(d.arrays.random(len(keep), np.float32) < keep)


def _sloppy(d: Dice, surface: ScannedSurface, owner: np.ndarray) -> np.ndarray:
    """In patches, give points a neighbour's owner, as labels drawn on mesh segments do."""
    rows = np.flatnonzero(_field(d, surface, 5) > d(0.05, 0.25))
    sloppy = owner.copy()
    sloppy[rows] = owner[surface.around.rows[rows, d.pick(0, surface.around.counts[rows] - 1)]]
    return sloppy


def _facet_means(
    d: Dice, values: np.ndarray, surface: ScannedSurface, facet_size: float
) -> np.ndarray:
    """The mean of `values` over each point's facet: its neighbourhood that faces the same way."""
    warp = np.column_stack([_field(d, surface, 0.5 / facet_size) for _ in "xyz"])
    place = np.floor(surface.xyz / facet_size + 2 * warp)
    keys = np.column_stack([place, np.round(surface.normals * 0.75)]).astype(int)
    keys -= keys.min(0)
    facet = np.unique(np.ravel_multi_index(keys.T, keys.max(0) + 1), return_inverse=True)[1]
    sums = np.column_stack([np.bincount(facet, column) for column in values.T])
    return (sums / np.bincount(facet)[:, None])[facet]


def _coarsened(
    d: Dice, surface: ScannedSurface, xyz: np.ndarray, rgb: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As a decimated mesh sampled by area: flat facets, with colour smeared between vertices."""
    means = _facet_means(d, np.hstack([xyz, surface.normals]), surface, d(0.1, 0.25))
    centre, normal = np.hsplit(means, 2)
    normal /= np.linalg.norm(normal, axis=1, keepdims=True).clip(1e-6)
    xyz = xyz - normal * np.einsum("ij,ij->i", xyz - centre, normal)[:, None]
    smeared = _facet_means(d, rgb, surface, d(0.15, 0.5))
    return (xyz + _mean(xyz, surface)) / 2, _mean(_mean(smeared, surface), surface)


def fuse(
    d: Dice, surface: ScannedSurface, sensor: Sensor, mesh: PaintedMesh
) -> tuple[PointCloud, np.ndarray]:
    """The reconstructed cloud, and the owner in `mesh` of each of its points."""
    paint, mean_normals = mesh.paint[surface.triangle], _mean(surface.normals, surface)
    bend = 1 - np.sqrt(np.einsum("ij,ij->i", mean_normals, mean_normals))  # 0 where it is flat
    xyz = _positions(d, surface, sensor, mean_normals, bend)
    rgb = _colours(d, surface, sensor, paint, bend)
    if coarse := sensor.motion == "hand-held" and d.chance(COARSE_MESH_CHANCE):
        xyz, rgb = _coarsened(d, surface, xyz, rgb)
    rows = _survivors(d, surface, sensor, paint, bend, coarse)
    cloud = PointCloud(xyz[rows].astype(np.float32), (rgb[rows] * 255).astype(np.uint8))
    return cloud, _sloppy(d, surface, mesh.owner[surface.triangle])[rows]
