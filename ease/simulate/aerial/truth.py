"""From the owner of each point to instances and labels."""

import numpy as np
from scipy import ndimage

from ease.core.types import BACKGROUND, UNSCORED
from ease.simulate.aerial.site import CLASSES, SHRUB, TREE, Site
from ease.simulate.aerial.terrain import AXIS, SIDE, TILE, cell_of

MIN_POINTS = 8
_MIN_OPEN_SKY = 0.35  # the share of a plant's outline that nothing else may cover


def _join_touching(site: Site) -> np.ndarray:
    """For each owner, the one that stands for all those attached to it."""
    leader = np.arange(len(site.labels))
    scanned = np.abs(AXIS) <= TILE  # a link outside the tile cannot be seen, so does not count
    for label in {site.labels[owner] for owner, _ in site.footprints}:
        footprints = [(o, cells) for o, cells in site.footprints if site.labels[o] == label]
        covered = np.zeros((SIDE, SIDE), bool)
        for _, cells in footprints:
            covered[cells] = True
        patches, _ = ndimage.label(covered & np.outer(scanned, scanned), np.ones((3, 3)))
        first_owner: dict[int, int] = {}
        for owner, cells in footprints:
            if patch := patches[cells].max(initial=0):
                leader[owner] = first_owner.setdefault(patch, owner)
    return leader


def _open_sky(xyz: np.ndarray, owner: np.ndarray, owners: int) -> np.ndarray:
    """For each owner, the share of its square metres in which it is about the highest thing."""
    square = cell_of(xyz[:, 0]) // 2 * SIDE + cell_of(xyz[:, 1]) // 2
    canopy = np.full(SIDE * SIDE, -np.inf)
    np.maximum.at(canopy, square, xyz[:, 2])
    pairs = owner * SIDE**2 + square
    outline, exposed = (
        np.bincount(np.unique(chosen) // SIDE**2, minlength=owners)
        for chosen in (pairs, pairs[xyz[:, 2] > canopy[square] - 1])
    )
    return exposed / np.maximum(outline, 1)


def label_points(site: Site, xyz: np.ndarray, owner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's instance and label. Barely hit objects and overtopped plants are unscored."""
    labels = np.array(site.labels, np.int32)
    owner = _join_touching(site)[owner]
    is_object = labels < len(CLASSES)
    is_plant = (labels == TREE) | (labels == SHRUB)
    sky = _open_sky(xyz[is_object[owner]], owner[is_object[owner]], len(labels))
    sizes = np.bincount(owner, minlength=len(labels))
    scored = is_object & (sizes >= MIN_POINTS) & ~(is_plant & (sky < _MIN_OPEN_SKY))
    instances = np.where(scored, scored.cumsum() - 1, BACKGROUND).astype(np.int32)
    instances[is_object & ~scored] = labels[is_object & ~scored] = UNSCORED
    return instances[owner], labels[owner]
