"""A user's labelled scans, small enough to learn from in seconds."""

import numpy as np

from ease.core.types import PointCloud
from ease.io import write_cloud
from standins.raw_downloads import layout

CLASSES = ("chair", "table", "cabinet")
TINY = """
[network.backbone]
stem_width = 16
down = [[32, 1], [32, 1]]
up = [[32, 1], [16, 1]]
[network.decoder]
width = 32
heads = 2
hidden = 32
layers = 1
mask_width = 16
[augment]
paste = 1
[train]
validations = 2
learning_rate = 0.01
"""


def write_scan(
    path, seed, classes=CLASSES, objects=True, origin=(0, 0, 0), colour=True, step=0.045
):
    parts = layout(seed, "floor", CLASSES, side=1.8, step=step)[: None if objects else 1]
    rows = np.concatenate([part.rows() for part in parts])
    sizes = [len(part.xyz) for part in parts]
    labels = [-1, *(CLASSES.index(part.name) for part in parts[1:])]
    fields = {
        "object": np.repeat(np.arange(-1, len(parts) - 1, dtype=np.int32), sizes),
        "label": np.repeat(np.array(labels, np.int32), sizes),
    }
    xyz, rgb = rows[:, :3].astype(np.float32), rows[:, 3:].astype(np.uint8)
    write_cloud(
        path, PointCloud(xyz, rgb if colour else None, origin=np.array(origin, float)), fields
    )
    (path.parent / "classes.txt").write_text("\n".join(classes))


def prepare(ease, folder, name="boxes", suffix=".ply", empty=0, **options):
    """Write six training and two validation scans, and prepare them."""
    for seed in range(8):
        path = folder / name / ("val" if seed >= 6 else "train") / f"scan{seed}{suffix}"
        write_scan(path, seed, objects=seed >= empty, **options)
    (folder / "tiny.toml").write_text(TINY)
    fields = ["--instance-field", "object", "--class-field", "label"]
    ease("prepare", name, "--source", folder / name, *fields, "--workers", 1)


def train_words(name="boxes", steps=6):
    recipe = ["--recipe", "tiny.toml", "--set", "input.voxel_size=0.06"]
    return ["train", "--dataset", name, *recipe, "--max-steps", str(steps)]
