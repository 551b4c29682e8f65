"""Accounting for the points of a file that are in no scene."""

from ease.datasets.build import Note
from ease.io import CloudFile


def count_set_aside(source: CloudFile) -> int:
    """Points that the file marks as noise or withheld. In LAS, every point has a position."""
    return source.count - source.statistics.summary.count if source.is_lidar else 0


def note_lost_points(source: CloudFile, kept: int, note: Note) -> None:
    placed = source.statistics.summary.count
    if lost := source.count - count_set_aside(source) - placed:
        note(f"{source.path}: left out {lost} points that have no position.")
    if strays := placed - kept:
        note(
            f"{source.path}: left out {strays} stray point{'s' * (strays > 1)}, far from the rest."
        )
