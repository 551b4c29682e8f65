"""Turn any dataset's sources into stored scenes, and keep those up to date."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from ease.core.errors import EaseError
from ease.core.files import fingerprint, remove_partial_files
from ease.core.locks import sole_writer
from ease.core.types import Scene
from ease.datasets.info import FORMAT_VERSION, DatasetInfo, SceneInfo, Split
from ease.datasets.jobs import Job, Workers
from ease.datasets.labels import renumbered
from ease.datasets.scene_file import read_scene, stored_edge_rule, write_scene
from ease.datasets.store import INFO_FILE, SCENES_FOLDER, Dataset
from ease.geometry.edges import EdgeRule
from ease.geometry.voxels import bounds

_SORTED_FROM_POINTS = 2_000_000  # larger training scenes are read a strip at a time
_RECEIPTS = "receipts"

Note = Callable[[str], None]


@dataclass(frozen=True)
class Source:
    """One piece of work, such as a raw file, that gives one scene or a named series of them."""

    name: str
    split: Split
    read: Callable[[Note], Scene | Iterable[tuple[str, Scene]]]  # picklable
    files: Sequence[Path] = ()
    options: object = None  # whatever else changes the result, compared by its repr
    fold: int | None = None


class _Stored(msgspec.Struct):
    scenes: list[SceneInfo]
    notes: list[str]


def build_dataset(
    folder: Path, info: DatasetInfo, sources: Sequence[Source], workers: Workers
) -> Dataset:
    """Store what is new or changed, and drop the scenes whose source is gone."""
    folder.mkdir(parents=True, exist_ok=True)
    with _claimed(folder):
        return _build(folder, info, sources, workers)


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    with sole_writer(folder):
        for part in (SCENES_FOLDER, _RECEIPTS):
            remove_partial_files(folder / part)
        yield


def _build(folder: Path, info: DatasetInfo, sources: Sequence[Source], workers: Workers) -> Dataset:
    earlier: tuple[SceneInfo, ...] = ()
    with suppress(EaseError):
        existing = Dataset.open(folder.parent, folder.name).info
        earlier, info = existing.scenes, msgspec.structs.replace(info, edges=existing.edges)
    if not earlier and (folder / INFO_FILE).exists() and not (folder / _RECEIPTS).exists():
        raise EaseError(f"{folder / INFO_FILE} is not ours to replace; use another name or --data.")
    dataset = Dataset(folder, info)
    jobs = [
        Job(
            partial(_store, dataset, source),
            folder / _RECEIPTS / f"{source.name}.json",
            fingerprint(
                FORMAT_VERSION,
                source.files,
                source.options,
                source.split,
                source.fold,
                info.classes,
            ),
        )
        for source in sources
    ]
    known = [_if_intact(dataset, job.earlier_result(_Stored)) for job in jobs]
    if any(
        result is None and job.receipt.exists() for job, result in zip(jobs, known, strict=True)
    ):
        (folder / INFO_FILE).unlink(missing_ok=True)  # it is about to describe the wrong scenes
    if done := sum(result is not None for result in known):
        workers.progress.note(f"{done} of {len(jobs)} sources are already prepared.")
    results = workers.finish("Preparing", jobs, known)
    for note in dict.fromkeys(note for result in results for note in result.notes):
        workers.progress.note(note)
    scenes = tuple(scene for result in results for scene in result.scenes)
    dataset = Dataset(folder, msgspec.structs.replace(info, scenes=scenes))
    dataset = _label_edges(dataset, info.edges, workers)
    for name in {scene.name for scene in earlier} - {scene.name for scene in scenes}:
        dataset.scene_path(name).unlink(missing_ok=True)
    return dataset


def set_edge_rule(dataset: Dataset, rule: EdgeRule, workers: Workers) -> Dataset:
    """Recompute the edge labels of every scene that has them by another rule."""
    folder = dataset.folder
    with _claimed(folder):  # opened again, since it may have been prepared in between
        return _label_edges(Dataset.open(folder.parent, folder.name), rule, workers)


def _label_edges(dataset: Dataset, rule: EdgeRule, workers: Workers) -> Dataset:
    paths = [dataset.scene_path(scene.name) for scene in dataset.info.scenes]
    jobs = [partial(_relabel, path, rule) for path in paths if stored_edge_rule(path) != rule]
    workers.finish("Labelling edges", jobs, [])
    dataset = Dataset(dataset.folder, msgspec.structs.replace(dataset.info, edges=rule))
    dataset.save_info()
    return dataset


def _relabel(path: Path, rule: EdgeRule) -> None:
    write_scene(path, read_scene(path), rule)


def _if_intact(dataset: Dataset, stored: _Stored | None) -> _Stored | None:
    try:
        for scene in stored.scenes if stored else ():
            stored_edge_rule(dataset.scene_path(scene.name))
    except EaseError:
        return None
    return stored


def _store(dataset: Dataset, source: Source) -> _Stored:
    stored = _Stored([], [])
    content = source.read(stored.notes.append)
    for name, scene in [(source.name, content)] if isinstance(content, Scene) else content:
        if not len(scene.cloud):
            stored.notes.append(f"Left out {name}, which has no points.")
            continue
        scene = replace(scene, instance=renumbered(scene.instance))
        sort = source.split == "train" and len(scene.cloud) >= _SORTED_FROM_POINTS
        if sort:
            scene = scene.take(np.argsort(scene.cloud.xyz[:, 0]))
        write_scene(dataset.scene_path(name), scene, dataset.info.edges)
        stored.scenes.append(_describe(name, scene, source, len(dataset.info.classes), sort))
    return stored


def _describe(name: str, scene: Scene, source: Source, class_count: int, sort: bool) -> SceneInfo:
    xyz, rgb = scene.cloud.xyz, scene.cloud.rgb
    classes = np.zeros(
        max(scene.instance.max(), -1) + 3, int
    )  # the last two take what is no object
    classes[scene.instance] = scene.label
    moments = None
    if rgb is not None:
        shares = np.array([np.bincount(channel, minlength=256) for channel in rgb.T]) / len(rgb)
        levels = np.linspace(0, 1, 256)
        moments = tuple((shares @ levels).tolist()), tuple((shares @ levels**2).tolist())
    low, high = bounds(xyz)
    return SceneInfo(
        name=name,
        split=source.split,
        fold=source.fold,
        points=len(xyz),
        class_instances=tuple(np.bincount(classes[:-2], minlength=class_count).tolist()),
        low=tuple(low.tolist()),
        high=tuple(high.tolist()),
        colour_moments=moments,
        sorted_by_x=sort,
    )
