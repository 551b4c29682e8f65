"""The zip files that the ScanNet, ScanNet200 and STPLS3D servers take."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from ease.core.errors import EaseError
from ease.core.files import atomic_path
from ease.core.types import Instances
from ease.datasets.benchmarks.catalogue import BENCHMARKS
from ease.io.marks import ZIP_COMMENT

# A server leaves an empty file out of the score, whereas it ignores an empty mask.
_NOTHING_FOUND = Instances.from_lists([np.empty(0, np.int32)], [0], [0])


def write_submission(
    path: Path,
    dataset: str,
    class_names: Sequence[str],
    scenes: Iterable[tuple[str, int, Instances]],
) -> None:
    """Write each scene's (name, point count, predictions), whose classes index `class_names`."""
    with_server = {name: each for name, each in BENCHMARKS.items() if each.submission_ids}
    if dataset not in with_server:
        raise EaseError(f"Only {', '.join(with_server)} take submissions; use `ease eval` instead.")
    benchmark = with_server[dataset]
    id_of = dict(zip(benchmark.info.classes, benchmark.submission_ids, strict=True))
    if unknown := [name for name in class_names if name not in id_of]:
        raise EaseError(f"{unknown[0]!r} is not a class of {dataset}; use a model trained on it.")
    with atomic_path(path) as temporary, ZipFile(temporary, "w", ZIP_DEFLATED) as archive:
        archive.comment = ZIP_COMMENT
        for name, point_count, found in scenes:
            stem, lines = name + benchmark.submission_suffix, []
            instances = found if len(found) else _NOTHING_FOUND
            for index, members in enumerate(instances):
                mask = f"predicted_masks/{stem}_{index:03d}.txt"
                archive.writestr(mask, _mask_text(members, point_count))
                class_id = id_of[class_names[instances.classes[index]]]
                lines.append(f"{mask} {class_id} {instances.scores[index]:.9f}\n")
            archive.writestr(f"{stem}.txt", "".join(lines))


def _mask_text(members: np.ndarray, point_count: int) -> bytes:
    lines = np.full(point_count, b"0\n")
    lines[members] = b"1\n"
    return lines.tobytes()
