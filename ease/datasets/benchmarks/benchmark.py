"""What each benchmark has to provide."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ease.datasets.build import Note, Source
from ease.datasets.info import DatasetInfo


@dataclass(frozen=True)
class Benchmark:
    info: DatasetInfo
    find_sources: Callable[[Path, Note], list[Source]]  # in a download; none if it is not there
    how_to_get: str
    source_count: int  # in a whole download, not counting the test set
    raw_names: tuple[str, ...]  # folders under data/raw that may hold the download
    submission_ids: tuple[int, ...] = ()  # the server's number for each class, if it has a server
    submission_suffix: str = ""  # what follows a scene's name in a submission
    most_workers: int = 64  # by default


def find_below(root: Path, pattern: str) -> list[Path]:
    """The nearest matches, since an archive may be unpacked into a folder or two of its own."""
    for depth in range(3):
        found = [
            path
            for path in sorted(root.glob("*/" * depth + pattern))
            if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts)
        ]
        if found:
            return found
    return []
