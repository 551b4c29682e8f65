"""A file, a cloud or an array of positions, as anchored metres with Z up."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from ease.core.types import PointCloud
from ease.geometry.summary import summarise_cloud
from ease.io.placement import Placement, place, up_for_model, with_faces
from ease.io.reading import cloud_in_frame, open_cloud, place_file


@dataclass(frozen=True)
class PlacedCloud:
    source: Path | PointCloud  # as it was given
    placement: Placement
    cloud: PointCloud
    noise: np.ndarray | None = None  # bool [points]: what a file marks as noise


def place_cloud(
    given: PointCloud | np.ndarray | str | PathLike[str], up: str, units: str | None, upright: bool
) -> PlacedCloud:
    """For a model that is not `upright`, the cloud lies as it did in its file."""
    if isinstance(given, PointCloud) and up == "auto" and not upright:
        placed = _placed(given, "z", units)
        return placed if given.guessed_turn is None else _turned_back(placed, given.guessed_turn)
    return _placed(given, up_for_model(up, upright), units)


def _turned_back(placed: PlacedCloud, turn: np.ndarray) -> PlacedCloud:
    """Only for the model. The frame stays, so that results are measured in the given cloud."""
    lying = _placed(placed.cloud.transformed(turn).marked_upright(), "z", None)
    placement = replace(placed.placement, summary=lying.placement.summary)
    return replace(placed, placement=placement, cloud=lying.cloud)


def _placed(
    given: PointCloud | np.ndarray | str | PathLike[str], up: str, units: str | None
) -> PlacedCloud:
    if isinstance(given, str | PathLike):
        source = open_cloud(Path(given))
        placement = place_file(source, up, units)
        marks = [chunk.is_noise for chunk in source.chunks(geometry_only=True)]
        noise = np.concatenate([np.empty(0, bool), *marks])
        cloud = cloud_in_frame(source, placement.frame)
        return PlacedCloud(source.path.absolute(), placement, cloud, noise)
    cloud = given if isinstance(given, PointCloud) else PointCloud(given)
    xyz = cloud.xyz.astype(np.float64)
    if cloud.is_upright:
        up, units = "z" if up == "auto" else up, units or "m"
    placement = place("The cloud", with_faces(summarise_cloud(xyz), xyz, cloud.faces), up, units)
    with np.errstate(over="ignore"):
        metres = placement.frame.to_metres(xyz).astype(np.float32, order="C")
    normals = None if cloud.normals is None else placement.frame.turn(cloud.normals)
    return PlacedCloud(cloud, placement, replace(cloud, xyz=metres, normals=normals))
