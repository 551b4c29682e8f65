"""From exact surface points to a reconstruction: soft, holed, warped and unevenly lit."""

import numpy as np

from ease.core.types import BACKGROUND, UNSCORED, PointCloud, Scene
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.kernels import blur, noise, texture
from ease.simulate.indoor.labels import CLASSES
from ease.simulate.indoor.scanner import Hits, Sensor
from ease.simulate.indoor.shapes import Mesh

MOST_POINTS = 120_000
SMALLEST_OBJECT = 60  # points


def _field(d: Dice, hits: Hits, frequency: float) -> np.ndarray:
    return noise(hits.xyz, float(frequency), d(0, 500))


def _mean(values: np.ndarray, hits: Hits) -> np.ndarray:
    columns = np.ascontiguousarray(values, np.float32).reshape(len(values), -1)
    return blur(columns, hits.neighbours).reshape(values.shape)


def _surface(
    d: Dice, hits: Hits, sensor: Sensor, mean_normals: np.ndarray, bend: np.ndarray
) -> np.ndarray:
    pull = _mean(hits.xyz, hits) - hits.xyz
    # Pulling mostly along the normal rounds edges without shrinking thin parts.
    inwards = mean_normals * np.einsum("ij,ij->i", pull, mean_normals)[:, None]
    xyz = hits.xyz + sensor.smoothing * (1.4 * inwards + 0.2 * pull)
    xyz += sensor.swelling * (mean_normals + hits.normals) / 2
    rough = (0.5 + 5 * _mean(bend, hits) + 5 * _field(d, hits, 1.2).clip(0)).clip(0, 2.2)
    ripple = _field(d, hits, d(3, 6)) + _field(d, hits, d(9, 18)) * rough
    xyz += hits.normals * (sensor.ripple * ripple)[:, None]
    for axis, share in enumerate((1.5, 1.5, 0.7)):
        xyz[:, axis] += sensor.drift * share * _field(d, hits, 0.55)
    return xyz + d.arrays.standard_normal(xyz.shape, np.float32) * np.float32(d(0.0003, 0.002))


def _colours(
    d: Dice, hits: Hits, sensor: Sensor, paint: np.ndarray, bend: np.ndarray
) -> np.ndarray:
    rgb = texture(hits.xyz, paint)
    if sensor.smoothing:
        # Colour frames are never quite aligned with depth, so colour slides across borders.
        slide = np.array([d.around(0.012) for _ in "xyz"], np.float32)
        rgb = _mean(0.5 * rgb + 0.5 * texture(hits.xyz + slide, paint), hits) * 0.8 + 0.2 * rgb
    shadow = d(0.35, 0.8)
    light = 1 - shadow + shadow * _mean(_mean(hits.open_sky, hits), hits)
    light *= 1 + hits.normals @ np.array(
        [d.around(0.08), d.around(0.08), d(-0.05, 0.15)], np.float32
    )
    light *= np.exp(
        d(0.4, 1.3) * _field(d, hits, d(0.4, 0.9)) + d(0.1, 0.55) * _field(d, hits, d(2, 5))
    )
    light *= 1 + _field(d, hits, d(8, 20)) * (d(0.03, 0.2) + d(0.5, 2.5) * bend)
    warmth = d(-0.04, 0.13) + d(0, 0.15) * _field(d, hits, 0.5)
    rgb *= light[:, None] * (1 + warmth[:, None] * np.array([0.7, 0, -1.2], np.float32))
    glare = (_field(d, hits, d(1.5, 4)) - d(0.1, 0.35)).clip(0) * (hits.normals[:, 2].clip(0) + 0.3)
    rgb += (glare * d(0, 1.3) + bend * _field(d, hits, 6).clip(0) * d(0, 1.5))[:, None]
    rgb *= (d(0.38, 0.62) / rgb.mean()) ** d(0.3, 0.9)  # automatic exposure
    rgb += d.arrays.standard_normal((len(rgb), 1), np.float32) * d(0.002, 0.014)
    return (rgb.clip(0, 1) ** d(0.95, 1.4) * 255).astype(np.uint8)


def _survivors(
    d: Dice, hits: Hits, sensor: Sensor, paint: np.ndarray, bend: np.ndarray
) -> np.ndarray:
    """The rows left after holes, the removal of stray points, and decimation."""
    patches = 0.5 + 1.2 * _field(d, hits, d(2, 5)) + 0.5 * _field(d, hits, 12)
    seen = patches.clip(0.01, 0.99) > paint[:, -1] * sensor.loss
    if not sensor.panoramic:
        seen &= _field(d, hits, d(1, 2.5)) + 0.15 * patches < d(0.42, 0.65)
        seen &= _mean(hits.neighbours[:, 0], hits) > d(3.5, 5)
    if d.chance(0.3):  # the scan stops short of one side, as in a part of a larger space
        inwards = hits.xyz[:, d.count(0, 1)] * d.pick(-1, 1)
        edge = np.quantile(inwards[::20], d(0.1, 0.3))
        seen &= inwards + _field(d, hits, 1) + 0.1 * patches > edge
    flat_share = 1 if sensor.panoramic else d(0.35, 0.9)
    keep = np.minimum(1, flat_share + 8 * bend) * seen
    keep *= min(1, 0.98 * MOST_POINTS / keep.sum())
    return np.flatnonzero(d.arrays.random(len(keep), np.float32) < keep)


def _sloppy(d: Dice, hits: Hits, owner: np.ndarray) -> np.ndarray:
    """In patches, give points a neighbour's owner, as labels drawn on mesh segments do."""
    rows = np.flatnonzero(_field(d, hits, 5) > d(0, 0.2))
    sloppy = owner.copy()
    sloppy[rows] = owner[hits.neighbours[rows, d.pick(1, hits.neighbours[rows, 0])]]
    return sloppy


def fuse(d: Dice, hits: Hits, sensor: Sensor, mesh: Mesh, labels: np.ndarray) -> Scene:
    """`labels` holds the label of each owner in the mesh."""
    paint, mean_normals = mesh.paint[hits.triangle], _mean(hits.normals, hits)
    bend = 1 - np.sqrt(np.einsum("ij,ij->i", mean_normals, mean_normals))
    rows = _survivors(d, hits, sensor, paint, bend)
    xyz = _surface(d, hits, sensor, mean_normals, bend)[rows]
    cloud = PointCloud(xyz.astype(np.float32), _colours(d, hits, sensor, paint, bend)[rows])
    owner = _sloppy(d, hits, mesh.owner[hits.triangle])[rows]

    is_object = labels < len(CLASSES)
    scored = is_object & (np.bincount(owner, minlength=len(labels)) >= SMALLEST_OBJECT)
    instance = np.where(scored, np.cumsum(scored) - 1, np.where(is_object, UNSCORED, BACKGROUND))
    label = np.where(instance == UNSCORED, UNSCORED, labels)
    return Scene(cloud, instance[owner].astype(np.int32), label[owner].astype(np.int32))
