"""S3DIS: office rooms in six areas, with a text file for each object."""

import filecmp
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ease.core.types import PointCloud, Scene
from ease.datasets.benchmarks.benchmark import Benchmark, find_below
from ease.datasets.benchmarks.number_table import colours, read_blocks
from ease.datasets.build import Note, Source
from ease.datasets.info import DatasetInfo
from ease.geometry.voxels import bounds
from ease.metrics.scoring import Scoring

# fmt: off
CLASSES = (
    "ceiling", "floor", "wall", "beam", "column", "window", "door",
    "table", "chair", "sofa", "bookcase", "board", "clutter",
)
# fmt: on


def _find_sources(root: Path, note: Note) -> list[Source]:
    rooms = [path.parent for path in find_below(root, "Area_[1-6]/*/Annotations")]
    releases = sorted({room.parent.parent for room in rooms})
    if len(releases) > 1:
        note(f"Using {releases[0]}; to use another release, name it with --source.")
    sources = []
    for room in rooms:
        if room.parent.parent == releases[0]:
            files = sorted((room / "Annotations").glob("[!.]*.txt"))
            area = room.parent.name
            read = partial(_read_room, files)
            sources.append(Source(f"{area}_{room.name}", "train", read, files, fold=int(area[-1])))
    return sources


def _read_room(files: Sequence[Path], note: Note) -> Scene:
    """The room's own file has no labels and more damage, so only the objects are read."""
    blocks, instances, labels = [np.empty((0, 6))], [0], [0]
    for number, path in enumerate(files):
        original = path.with_stem(re.sub(r" ?\(\d+\)$", "", path.stem))
        if original != path and original in files and filecmp.cmp(path, original, shallow=False):
            note(f"{path} is a copy of {original.name}, so it is left out.")
            continue
        name = path.stem.partition("_")[0]
        for block in read_blocks(path, 6, None, note):
            blocks.append(block)
            instances.append(number)
            labels.append(CLASSES.index(name if name in CLASSES else "clutter"))
    rows, sizes = np.concatenate(blocks), [len(block) for block in blocks]
    origin = bounds(rows[:, :3])[0] if len(rows) else np.zeros(3)
    cloud = PointCloud((rows[:, :3] - origin).astype(np.float32), colours(rows), origin=origin)
    return Scene(cloud, *np.array([instances, labels], np.int32).repeat(sizes, axis=1))


S3DIS = Benchmark(
    DatasetInfo(
        name="s3dis",
        classes=CLASSES,
        voxel_size=0.02,
        recipe="s3dis",
        scoring=Scoring(coverage=True),
    ),
    _find_sources,
    how_to_get="get Stanford3dDataset_v1.2.zip from https://cvg-data.inf.ethz.ch/s3dis/",
    source_count=272,
    raw_names=("s3dis",),
)
