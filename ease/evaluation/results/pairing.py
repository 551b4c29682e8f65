"""Which result belongs to which labelled file, and which of its points to which."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ease.core.errors import EaseError
from ease.core.progress import Progress
from ease.datasets.own.folder import clouds_in, root_of
from ease.io import CloudFile
from ease.io.folders import output_name

_ROUNDING = 0.011  # in the file's units; LAS often keeps two decimals


def clouds_apart_from(source: Path, others: Sequence[Path], option: str) -> list[Path]:
    """Without those in any of `others` that lies inside `source`."""
    inner = [path.resolve() for path in others if source.resolve() in path.resolve().parents]
    found = clouds_in(source, option)
    return [path for path in found if not any(map(path.absolute().is_relative_to, inner))]


def pair_files(
    truths: Sequence[Path], truth: Path, predictions: Path, progress: Progress
) -> list[Path]:
    """A result for each of `truths`, by name: in the same subfolder or format, if there is one."""
    found = clouds_apart_from(predictions, [truth], "--predictions")
    if len(truths) == 1 and not predictions.is_dir():
        return found

    def keys(path: Path, source: Path) -> list[object]:
        name = path.relative_to(root_of(source)).with_name(output_name(path))
        return [name, name.with_suffix(""), name.name, name.stem]

    namesakes: dict[tuple[int, object], list[Path]] = {}
    for path in found:
        for key in enumerate(keys(path, predictions)):
            namesakes.setdefault(key, []).append(path)
    paired: dict[Path, Path] = {}
    for path in truths:
        matches = next(filter(None, map(namesakes.get, enumerate(keys(path, truth)))), [])
        if not matches:
            raise EaseError(
                f"{predictions} has no result named like {path}; "
                "add it, or give --truth only the files to score."
            )
        if len(matches) > 1 or matches[0] in paired:
            raise EaseError(
                f"It is unclear whether {matches[0]} is the result for {path}; "
                "give the results the same subfolders and names as the truth."
            )
        paired[matches[0]] = path
    if extra := len(found) - len(paired):
        progress.note(f"Left out {extra} of the {len(found)} results, which have no truth.")
    return list(paired)


def coordinates(source: CloudFile) -> np.ndarray:
    return np.concatenate([np.empty((0, 3)), *(c.xyz for c in source.chunks(geometry_only=True))])


def pair_points(truth: CloudFile, result: CloudFile) -> np.ndarray:
    """The result's row for each true point. The result may be shifted, or in another order."""
    from scipy.spatial import KDTree

    wanted, given = coordinates(truth), coordinates(result)
    placed, usable = (np.flatnonzero(np.isfinite(xyz).all(axis=1)) for xyz in (wanted, given))
    if not len(placed):
        return np.arange(0)
    in_float32 = np.abs(wanted[placed]).max() * np.finfo(np.float32).eps
    tolerance = _ROUNDING + in_float32
    if (
        len(given) == len(wanted)
        and np.ptp((given - wanted)[placed], axis=0).max() <= 2 * tolerance
    ):
        return np.arange(len(wanted))
    distances, nearest = KDTree(given[usable]).query(wanted[placed], distance_upper_bound=tolerance)
    if lost := np.count_nonzero(np.isinf(distances)):
        raise EaseError(
            f"{result.path} lacks {lost:,} of the {len(placed):,} points of {truth.path}; "
            "a result needs them all, in the same units."
        )
    rows = np.zeros(len(wanted), int)
    rows[placed] = usable[nearest]
    return rows
