"""The benchmarks by name."""

from dataclasses import replace
from pathlib import Path

from ease.core.cores import core_count
from ease.core.errors import EaseError
from ease.datasets.benchmarks.benchmark import Benchmark
from ease.datasets.benchmarks.s3dis import S3DIS
from ease.datasets.benchmarks.scannet import SCANNET, SCANNET200
from ease.datasets.benchmarks.stpls3d import STPLS3D
from ease.datasets.build import build_dataset
from ease.datasets.jobs import Workers
from ease.datasets.store import Dataset

BENCHMARKS = {each.info.name: each for each in (SCANNET, SCANNET200, S3DIS, STPLS3D)}


def prepare_benchmark(
    folder: Path, benchmark: Benchmark, source: Path | None, workers: Workers
) -> Dataset:
    name, note = benchmark.info.name, workers.progress.note
    roots = [source] if source else [folder.parent / "raw" / raw for raw in benchmark.raw_names]
    sources = next(filter(None, (benchmark.find_sources(root, note) for root in roots)), None)
    if not sources:
        raise EaseError(
            f"There is no {name} download in {roots[0]}; {benchmark.how_to_get} "
            "and unpack it there, or name its folder with --source."
        )
    found = sum(each.split != "test" for each in sources)
    if found != benchmark.source_count:
        note(
            f"Found {found} of {name}'s {benchmark.source_count} labelled scenes, "
            "so scores will not be comparable with published ones."
        )
    count = workers.count or min(core_count(), benchmark.most_workers)
    return build_dataset(folder, benchmark.info, sources, replace(workers, count=count))
