"""Edges that follow from a file's own labels."""

from itertools import product
from pathlib import Path

import numpy as np

from ease.core.progress import SILENT, Progress
from ease.datasets.own.fields import LabelFields, finite_rows, read_labels
from ease.export.render import without_ceiling
from ease.geometry.edges import EdgeRule, edge_labels
from ease.io import find_frame, open_cloud
from ease.predict.edge_maps.output import is_picture, write_edge_field, write_picture

_GRID_K, _GRID_TAU = (10, 20, 30), (2, 5, 10)


def write_pseudo_edges(
    path: Path,
    out: Path,
    fields: LabelFields,
    rule: EdgeRule,
    up: str = "auto",
    units: str | None = None,
    progress: Progress = SILENT,
) -> np.ndarray:
    """Write a copy with an edge field, or a picture of several rules. Returns `rule`'s labels."""
    picture, source = is_picture(out), open_cloud(path)
    # Neighbours depend on neither scale nor rotation, so nothing is guessed or refused for them.
    scale = units or (None if source.stated_crs else "m")
    frame = find_frame(source, up if picture or up != "auto" else "z", scale, progress)
    parts = [frame.to_metres(chunk.xyz) for chunk in source.chunks(geometry_only=True)]
    xyz = np.concatenate([np.empty((0, 3)), *parts])
    rows = finite_rows(xyz)
    xyz, labels = xyz.take(rows, axis=0), read_labels(source, fields, rows)
    edge = edge_labels(xyz, labels.instance, labels.label, rule)
    if not picture:
        write_edge_field(source, out, rows, edge, up, units, progress)
        return edge
    shown, panels = without_ceiling(xyz, labels.instance >= 0), {}
    for k, tau in product(_GRID_K, _GRID_TAU):
        marked = np.zeros_like(edge)  # more than k of k neighbours cannot differ
        if tau < k:
            marked = edge_labels(xyz, labels.instance, labels.label, EdgeRule(k, tau))
        share = marked.sum() / max(len(marked), 1)
        panels[f"k = {k}, tau = {tau}: {share:.1%} of points"] = marked[shown]
    write_picture(out, f"Pseudo edge labels of {path.name}", xyz[shown], panels)
    return edge
