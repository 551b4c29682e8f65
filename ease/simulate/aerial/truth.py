"""From the owner of each point to instances and labels."""

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ease.core.types import BACKGROUND, UNSCORED
from ease.simulate.aerial.site import CLASSES, SHRUB, TREE, Site

MIN_POINTS = 8
HIGHEST_GROUND, LOWEST_SHRUB = 0.15, 0.3  # metres of grass or crop; between them is not scored
_MIN_OPEN_SKY = 0.35  # the share of a plant's outline that nothing else may cover
_TOUCHING = 0.45  # metres: footprints are grown by this before they are compared


def _join_touching(site: Site, labels: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    """For each owner, the one that stands for all those attached to it.

    A link that lies outside the tile or has no points cannot be seen, so does not count.
    """
    plots = {owner: plot for owner, plot in site.footprints.items() if is_seen[owner]}
    owners, half = np.array(list(plots), int), site.grid.half_side
    corners = np.reshape([plot.grown(_TOUCHING).corners() for plot in plots.values()], (-1, 4, 2))
    outlines = shapely.clip_by_rect(shapely.polygons(corners), -half, -half, half, half)
    first, second = owners[shapely.STRtree(outlines).query(outlines, "intersects")]
    alike = labels[first] == labels[second]
    links = coo_array((np.ones(alike.sum()), (first[alike], second[alike])), (len(labels),) * 2)
    group = connected_components(links, directed=False)[1]
    return np.unique(group, return_index=True)[1][group]


def _open_sky(site: Site, xyz: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """For each owner, the share of its outline in which it is about the highest thing."""
    side, (columns, rows) = len(site.grid.axis), site.grid.cells(xyz)
    square = columns // 2 * side + rows // 2
    canopy = np.full(side**2, -np.inf, xyz.dtype)
    np.maximum.at(canopy, square, xyz[:, 2])
    pairs = owner * side**2 + square
    outline, exposed = (
        np.bincount(np.unique(chosen) // side**2, minlength=len(site.labels))
        for chosen in (pairs, pairs[xyz[:, 2] > canopy[square] - 1])
    )
    return exposed / np.maximum(outline, 1)


def label_points(
    site: Site, xyz: np.ndarray, owner: np.ndarray, growth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's instance and label. `growth` is how far grass or crops lifted it.

    Barely hit objects, overtopped plants and tall growth have a class but no scored instance.
    """
    labels = np.array(site.labels, np.int32)
    owner = _join_touching(site, labels, np.bincount(owner, minlength=len(labels)) > 0)[owner]
    is_object = labels < len(CLASSES)
    is_plant = (labels == TREE) | (labels == SHRUB)
    sky = _open_sky(site, xyz[is_object[owner]], owner[is_object[owner]])
    sizes = np.bincount(owner, minlength=len(labels))
    scored = is_object & (sizes >= MIN_POINTS) & ~(is_plant & (sky < _MIN_OPEN_SKY))
    scored[site.thicket] = False
    instances = np.where(scored, scored.cumsum() - 1, BACKGROUND).astype(np.int32)
    instances[is_object & ~scored] = UNSCORED
    instance, label = instances[owner], labels[owner]
    instance[growth > HIGHEST_GROUND] = label[growth > HIGHEST_GROUND] = UNSCORED
    label[growth > LOWEST_SHRUB] = SHRUB
    return instance, label
