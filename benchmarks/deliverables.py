"""Tree heights, footprints and the speed of map layers.

python benchmarks/deliverables.py simulated [--tiles N]
python benchmarks/deliverables.py outlines SEGMENTED REFERENCE [--survey-class]
python benchmarks/deliverables.py speed SEGMENTED
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyogrio.raw
import shapely
from scipy.interpolate import RegularGridInterpolator

from ease.core import asprs
from ease.core.types import Scene
from ease.export.formats import export
from ease.geometry.components import connected_parts
from ease.geometry.frame import Frame
from ease.io import open_cloud, write_copy
from ease.io.stamp import FORMAT_VERSION, Stamp
from ease.io.table import InstanceTable, TableBuilder
from ease.simulate.aerial import BACKGROUND_KINDS, CLASSES, layouts, sensors, towns, truth
from ease.simulate.aerial.site import BLOCK, BUILDING, GROUND, NOISE, TREE, Plot, Site

NAMES = CLASSES + BACKGROUND_KINDS
DENSITIES = (2, 6, 15)  # pulses per m²
DETACHED = {towns.suburb: 1, towns.village: 1}
HALF_SIDE = 32.0
STEEP = 0.15  # rise over run
NEAR_OUTLINES = 3.0  # metres


def scanned_sites(
    tiles: int, density: float, shares: layouts.Shares
) -> Iterator[tuple[Site, Scene]]:
    """Airborne lidar in which one point in 200 is noise, 1 to 30 m under where it belongs."""
    for seed in range(tiles):
        random = np.random.default_rng([seed, density])
        site = layouts.landscape(random, HALF_SIDE, shares)
        scan = sensors.lidar(site, density)
        instance, label = truth.label_points(site, scan.xyz, scan.owner, scan.growth)
        noise = random.random(len(label)) < 0.005
        scan.xyz[noise, 2] -= random.uniform(1, 30, noise.sum())
        instance[noise], label[noise] = -1, NOISE
        yield site, Scene(scan, instance, label)


def measure(scene: Scene, with_ground: bool) -> InstanceTable:
    """Without ground, no point outside an object has a class."""
    classes = np.where(with_ground | (scene.instance >= 0), np.maximum(scene.label, -1), -1)
    builder = TableBuilder(Frame(np.eye(3), np.zeros(3), "z"))
    builder.add(scene.cloud.xyz, scene.instance, classes, np.ones(len(classes)))
    return builder.finish(NAMES)


def height_errors(site: Site, table: InstanceTable) -> np.ndarray:
    """[trees, 2]: the error against the true terrain under the top, and its slope."""
    axis, height = site.grid.axis, site.terrain.height
    slope = np.hypot(*np.gradient(height, axis, axis))
    terrain = RegularGridInterpolator((axis, axis), np.dstack([height, slope]), bounds_error=False)
    trees = table.inventory[table.classes == TREE]
    ground, slope = terrain(trees["top"][:, :2]).T
    return np.column_stack([np.abs(trees["top"][:, 2] - ground - trees["height"]), slope])


def rectangular_houses(site: Site, table: InstanceTable) -> Iterator[tuple[int, float]]:
    """Corners and IoU for each house of 30 m² or more that fills a rectangle inside the tile."""
    blocks = np.array(site.blocks, float).reshape(-1, len(BLOCK))
    blocks = blocks[np.array(site.labels)[site.face_owners[::2]] == BUILDING]
    plans = shapely.union_all([shapely.Polygon(Plot(*block[:5]).corners()) for block in blocks])
    found = table.inventory["footprint"][table.classes == BUILDING]
    for house in shapely.get_parts(shapely.buffer(plans, 0.5, join_style="mitre")):
        house = house.buffer(-0.5, join_style="mitre")
        whole = house.area >= 30 and np.abs(house.bounds).max() < HALF_SIDE - 1
        if whole and len(found) and house.area > 0.99 * house.oriented_envelope.area:
            ours = found[shapely.area(shapely.intersection(found, house)).argmax()]
            yield shapely.count_coordinates(ours) - 1, iou(ours, house)


def iou(first: shapely.Geometry, second: shapely.Geometry) -> float:
    return first.intersection(second).area / first.union(second).area


def simulated(tiles: int) -> None:
    for density in DENSITIES:
        errors: dict[bool, list] = {True: [], False: []}
        for site, scene in scanned_sites(tiles, density, layouts.FROM_THE_AIR):
            for with_ground, found in errors.items():
                found.append(height_errors(site, measure(scene, with_ground)))
        houses = [
            house
            for site, scene in scanned_sites(tiles, density, DETACHED)
            for house in rectangular_houses(site, measure(scene, True))
        ]
        print(f"{density} pulses/m²")
        for with_ground, found in errors.items():
            error, slope = np.vstack(found).T
            median, worse = np.nanpercentile(error[slope > STEEP], [50, 90])
            print(
                f"  {(slope > STEEP).sum()} trees on slopes, {with_ground=}: "
                f"median error {median:.2f} m, 90th percentile {worse:.2f} m"
            )
        corners, overlap = np.reshape(houses, (-1, 2)).T
        print(f"  {(corners == 4).sum()} of {len(corners)} rectangular houses have four corners")
        print(f"  median IoU with their roofs {np.median(overlap):.2f}")


def segment_by_survey_class(path: Path, out: Path) -> Path:
    """Buildings are the parts of the file's own building class that lie over a metre apart."""
    source = open_cloud(path)
    xyz = np.concatenate([chunk.xyz for chunk in source.chunks()])
    codes = source.read_fields("classification")["classification"]
    rows = np.flatnonzero(codes == asprs.BUILDING)
    instance = np.full(len(xyz), -1, np.int32)
    instance[rows] = connected_parts((xyz[rows] - xyz[0]) * [1, 1, 0], 1.0)
    classes = np.select([instance >= 0, codes == asprs.GROUND], [BUILDING, GROUND], -1)
    fields = {"instance": instance, "class": classes, "score": np.float32(instance >= 0)}
    write_copy(source, out, fields, stamp=Stamp(FORMAT_VERSION, classes=NAMES, up="z"))
    return out


def outlines(segmented: Path, reference: Path, scratch: Path) -> None:
    """The reference is in the cloud's own coordinates, and counts only inside its bounds."""
    export(segmented, scratch / "buildings.gpkg", classes=["building"])
    ours, theirs = (
        shapely.from_wkb(pyogrio.raw.read(path)[2])
        for path in (scratch / "buildings.gpkg", reference)
    )
    joined, known = shapely.union_all(ours), shapely.union_all(theirs)
    xy = open_cloud(segmented).statistics.summary.extremes[:, :2]
    known = known.intersection(shapely.box(*xy.min(axis=0), *xy.max(axis=0)))
    corners = np.median(shapely.get_num_coordinates(ours)) - 1
    print(f"{len(ours)} buildings, with a median of {corners:.0f} corners")
    print(f"overlap between them {abs(shapely.area(ours).sum() - joined.area):.2f} m²")
    print(f"area IoU {iou(joined.intersection(known.buffer(NEAR_OUTLINES)), known):.3f}")


def cpu_seconds(*words: object) -> float:
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise RuntimeError(f"Failed: {process.args}")
    return usage.ru_utime + usage.ru_stime


def speed(segmented: Path, scratch: Path) -> None:
    """The best of three runs each, as whole processes."""
    copy = "import laspy, sys; laspy.read(sys.argv[1]).write(sys.argv[2])"
    theirs, ours = (
        min(cpu_seconds(*words) for _ in range(3))
        for words in (
            ("-c", copy, segmented, scratch / segmented.name),
            ("-m", "ease_cli", "export", segmented, "-o", scratch / "layer.gpkg"),
        )
    )
    print(f"export {ours:.2f} s of CPU, laspy's copy {theirs:.2f} s: {ours / theirs:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["simulated", "outlines", "speed"])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--tiles", type=int, default=50, help="at each density")
    parser.add_argument("--survey-class", action="store_true", help=segment_by_survey_class.__doc__)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch, files = Path(folder), options.files
        if options.survey_class:
            files[0] = segment_by_survey_class(files[0], scratch / "classes.laz")
        if options.measure == "simulated":
            simulated(options.tiles)
        else:
            (outlines if options.measure == "outlines" else speed)(*files, scratch)


if __name__ == "__main__":
    main()
