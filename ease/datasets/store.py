"""A prepared dataset on disk: `dataset.json`, and a file per scene in `scenes/`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from ease.core.errors import EaseError
from ease.core.files import write_bytes
from ease.core.types import Scene
from ease.datasets.info import FORMAT_VERSION, DatasetInfo, SceneInfo, Split
from ease.datasets.scene_file import read_scene, stored_edge_rule

INFO_FILE = "dataset.json"
SCENES_FOLDER = "scenes"


class _Versioned(msgspec.Struct):
    version: int


def dataset_folder(data: Path, name: str) -> Path:
    if name in ("", "..", "raw") or Path(name).name != name:
        raise EaseError(f"{name!r} cannot name a dataset; use a plain word, and --data for where.")
    return data / name


@dataclass(frozen=True)
class Dataset:
    folder: Path
    info: DatasetInfo

    @classmethod
    def open(cls, data: Path, name: str) -> Self:
        path = dataset_folder(data, name) / INFO_FILE
        again = f"run `ease prepare {name}`"
        if not path.is_file():
            raise EaseError(f"There is no prepared dataset in {path.parent}; {again} first.")
        content = path.read_bytes()
        try:
            version = msgspec.json.decode(content, type=_Versioned).version
            if version > FORMAT_VERSION:
                raise EaseError(f"{path} has format {version}; upgrade ease, or {again} again.")
            return cls(path.parent, msgspec.json.decode(content, type=DatasetInfo))
        except msgspec.DecodeError as error:
            raise EaseError(f"{path} is damaged ({error}); {again} again.") from None

    def save_info(self) -> None:
        write_bytes(self.folder / INFO_FILE, msgspec.json.encode(self.info))

    def scenes(self, split: Split, fold: int | None = None) -> list[SceneInfo]:
        return self.info.split(split, fold)

    def scene_path(self, name: str) -> Path:
        return self.folder / SCENES_FOLDER / f"{name}.safetensors"

    def load(self, scene: SceneInfo) -> Scene:
        return self._read(scene, None)

    def load_square(self, scene: SceneInfo, corner: Sequence[float], side: float) -> Scene:
        """The points of a full-height square. Of a large scene, only that strip is read."""
        x, y = corner
        strip = self._read(scene, (x, x + side) if scene.sorted_by_x else None)
        xs, ys = strip.cloud.xyz[:, 0], strip.cloud.xyz[:, 1]
        return strip.take(np.flatnonzero((xs >= x) & (xs < x + side) & (ys >= y) & (ys < y + side)))

    def _read(self, scene: SceneInfo, x_range: tuple[float, float] | None) -> Scene:
        path = self.scene_path(scene.name)
        if stored_edge_rule(path) != self.info.edges:
            raise EaseError(
                f"The edge labels in {self.folder} were being changed; "
                f"run `ease edges --dataset {self.info.name}` to finish."
            )
        return read_scene(path, x_range)
