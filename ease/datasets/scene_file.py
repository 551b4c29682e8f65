"""One prepared scene as a safetensors file."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ease.core.errors import EaseError
from ease.core.files import write_bytes
from ease.core.types import PointCloud, Scene
from ease.datasets.info import FORMAT_VERSION
from ease.geometry.edges import EdgeRule, edge_labels

_LOADED_TYPES = {
    "normals": np.float32,
    "instance": np.int32,
    "label": np.int32,
    "superpoint": np.int32,
}


def write_scene(path: Path, scene: Scene, rule: EdgeRule) -> None:
    """Store the scene with edge labels made by `rule`."""
    cloud = scene.cloud
    arrays = {
        "origin": cloud.origin,
        "xyz": cloud.xyz.astype(np.float32, copy=False),
        "rgb": cloud.rgb,
        "normals": None if cloud.normals is None else cloud.normals.astype(np.float16),
        "early_echo": cloud.early_echo,
        "instance": _narrowed(scene.instance),
        "label": _narrowed(scene.label),
        "superpoint": None if scene.superpoint is None else _narrowed(scene.superpoint),
        "edge": edge_labels(cloud.xyz, scene.instance, scene.label, rule),
    }
    stored = {key: np.ascontiguousarray(a) for key, a in arrays.items() if a is not None}
    header = {"version": str(FORMAT_VERSION), "edges": msgspec.json.encode(rule).decode()}
    write_bytes(path, save(stored, header))


def read_scene(path: Path, x_range: tuple[float, float] | None = None) -> Scene:
    """Load a scene, or from one that is sorted by x, only the points in `x_range`."""
    with _opened(path) as file:
        xyz = file.get_slice("xyz")
        every = range(xyz.get_shape()[0])
        start, end = 0, len(every)
        if x_range:
            start, end = (
                bisect_left(every, x, key=lambda i: xyz[i : i + 1][0, 0]) for x in x_range
            )
        arrays = {}
        for key in set(file.keys()) - {"origin"}:
            part = file.get_slice(key)[start:end] if end > start else file.get_slice(key)[:1][:0]
            arrays[key] = part.astype(_LOADED_TYPES.get(key, part.dtype), copy=False)
        origin = file.get_tensor("origin")
    cloud = PointCloud(
        arrays["xyz"],
        arrays.get("rgb"),
        arrays.get("normals"),
        None,
        origin,
        arrays.get("early_echo"),
    )
    return Scene(
        cloud, arrays["instance"], arrays["label"], arrays["edge"], arrays.get("superpoint")
    )


def stored_edge_rule(path: Path) -> EdgeRule:
    with _opened(path) as file:
        return msgspec.json.decode(file.metadata()["edges"], type=EdgeRule)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (SafetensorError, FileNotFoundError):
        raise EaseError(f"{path} is missing or damaged; run `ease prepare` again.") from None


def _narrowed(ids: np.ndarray) -> np.ndarray:
    return ids.astype(np.min_scalar_type(-1 - int(ids.max(initial=0))))
