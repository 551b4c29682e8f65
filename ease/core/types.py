"""The values that flow between the layers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ease.core.errors import EaseError

BACKGROUND = -1
UNSCORED = -2
UNSEEN = -3  # by the network; never in a finished result

# What a Segmentation may hold for each point besides its object, and the value for "not seen".
POINT_VALUES = {"semantic": UNSEEN, "terrain": np.nan, "edge": 0.0}


def _take(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else values.take(rows, axis=0)


def _as_rgb(colours: np.ndarray) -> np.ndarray:
    """uint8 [points, 3], from floats up to 1 or from 8-bit or 16-bit numbers."""
    rgb = colours if colours.shape[1] == 3 else np.ascontiguousarray(colours[:, :3])
    if rgb.dtype == np.uint8:
        return rgb
    rgb = np.nan_to_num(rgb)
    peak = rgb.max(initial=0)
    if rgb.min(initial=0) <= -0.5 or peak >= 1 << 16:
        raise EaseError("rgb must lie between 0 and 1, 255 or 65535; scale it to one of these.")
    if rgb.dtype.kind == "f":
        return (
            (rgb * (255 if peak < 2 else 1 if peak < 256 else 1 / 257))
            .round()
            .clip(0, 255)
            .astype(np.uint8)
        )
    return (rgb >> 8 if peak > 255 else rgb).astype(np.uint8)


def _rows(name: str, values: Any, count: int | None, widths: tuple[int, ...] = (3,)) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise EaseError(f"{name} has rows of different lengths; give it one shape.") from None
    fits = array.ndim == 2 and array.shape[1] in widths and count in (None, len(array))
    if not fits or array.dtype.kind not in "fiu":
        wanted = f"[{'n' if count is None else count}, {' or '.join(map(str, widths))}]"
        raise EaseError(
            f"{name} is {array.dtype} {list(array.shape)}; it must be numbers {wanted}."
        )
    return array


@dataclass(frozen=True)
class PointCloud:
    """Points in the order of their file. Inside the library they are in metres with Z up."""

    xyz: np.ndarray  # float32 [points, 3], measured from `origin`
    rgb: np.ndarray | None = None  # uint8 [points, 3]
    normals: np.ndarray | None = None  # float32 [points, 3], unit length
    faces: np.ndarray | None = None  # int32 [triangles, 3]
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))  # float64 [3]
    early_echo: np.ndarray | None = None  # bool [points]: a lidar return that is not its last
    ground: np.ndarray | None = None  # bool [points]: where the file says that the ground is
    depth: np.ndarray | None = None  # [points]: if each is a mean, how far down its points reach
    grid_origin: np.ndarray | None = None  # [3]: where voxels start, if not at the lowest corner

    # Whether units and up axis are settled. `replace` resets it, since it may change them.
    is_upright: bool = field(default=False, init=False, repr=False, compare=False)
    # [3, 3]: the rotation that made it so, if the up axis was only guessed
    guessed_turn: np.ndarray | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        """Takes arrays as other libraries give them."""
        store = partial(object.__setattr__, self)
        xyz = _rows("xyz", self.xyz, None)
        store("xyz", xyz if xyz.dtype in (np.float32, np.float64) else xyz.astype(np.float64))
        if self.rgb is not None:
            store("rgb", _as_rgb(_rows("rgb", self.rgb, len(self), (3, 4))))
        if self.normals is not None:
            store("normals", _rows("normals", self.normals, len(self)).astype("f4", copy=False))
        if self.faces is not None:
            faces = _rows("faces", self.faces, None)
            if len(faces) and not 0 <= faces.min() <= faces.max() < len(self):
                raise EaseError(f"faces must hold row numbers of xyz, from 0 to {len(self) - 1}.")
            store("faces", faces.astype(np.int32, copy=False))

    def marked_upright(self, guessed_turn: np.ndarray | None = None) -> Self:
        """The same points, known to be in metres with Z up."""
        marked = replace(self)
        object.__setattr__(marked, "is_upright", True)
        object.__setattr__(marked, "guessed_turn", guessed_turn)
        return marked

    def __len__(self) -> int:
        return len(self.xyz)

    def take(self, rows: np.ndarray) -> Self:
        """The points with these row numbers, without faces."""
        taken = replace(
            self,
            xyz=self.xyz.take(rows, axis=0),
            rgb=_take(self.rgb, rows),
            normals=_take(self.normals, rows),
            faces=None,
            early_echo=_take(self.early_echo, rows),
            ground=_take(self.ground, rows),
            depth=_take(self.depth, rows),
        )
        return taken.marked_upright(self.guessed_turn) if self.is_upright else taken

    def transformed(self, matrix: np.ndarray) -> Self:
        """Points and normals, as row vectors, times `matrix`."""
        matrix = matrix.astype(np.float32)
        normals = None if self.normals is None else self.normals @ matrix
        return replace(self, xyz=self.xyz @ matrix, normals=normals, grid_origin=None)

    def shrunk(self, factor: float) -> Self:
        if factor == 1:
            return self
        grid_origin = None if self.grid_origin is None else self.grid_origin / factor
        return replace(self, xyz=self.xyz / np.float32(factor), grid_origin=grid_origin)


@dataclass(frozen=True)
class Scene:
    """A cloud with its ground truth.

    `label` indexes the dataset's object classes, then its named kinds of background (wall, floor,
    ground), then its vague labels. It is BACKGROUND for unnamed background and UNSCORED if unknown.
    Every point of an instance has the same label, which is an object class. A point whose instance
    is UNSCORED may still have a label: its class is known, and it is in none of the instances.
    """

    cloud: PointCloud
    instance: np.ndarray  # int32 [points]: from 0, BACKGROUND or UNSCORED
    label: np.ndarray  # int32 [points]
    edge: np.ndarray | None = None  # bool [points]: pseudo edge labels
    superpoint: np.ndarray | None = None  # int32 [points], where the dataset has its own

    def take(self, rows: np.ndarray) -> Self:
        """The points with these row numbers. Instance and superpoint ids keep their values."""
        return replace(
            self,
            cloud=self.cloud.take(rows),
            instance=self.instance[rows],
            label=self.label[rows],
            edge=_take(self.edge, rows),
            superpoint=_take(self.superpoint, rows),
        )


@dataclass(frozen=True)
class Instances:
    """Predicted objects as point lists, which may overlap."""

    points: np.ndarray  # int32: the row numbers of every instance, one instance after another
    offsets: np.ndarray  # int64 [instances + 1]: where each one starts in `points`
    classes: np.ndarray  # int32 [instances]
    scores: np.ndarray  # float32 [instances]
    point_classes: np.ndarray | None = None  # [points], from a model that knows surfaces

    @classmethod
    def from_lists(
        cls,
        members: Sequence[np.ndarray],
        classes: Sequence[int] | np.ndarray,
        scores: Sequence[float] | np.ndarray,
    ) -> Self:
        return cls(
            np.concatenate([np.empty(0, np.int32), *members], dtype=np.int32),
            np.cumsum([0, *map(len, members)], dtype=np.int64),
            np.asarray(classes, np.int32),
            np.asarray(scores, np.float32),
        )

    @classmethod
    def best_first(cls, objects: Iterable[tuple[np.ndarray, Any, Any]]) -> Self:
        """From each one's row numbers, class and score. Those with no points are left out."""
        best = sorted((each for each in objects if len(each[0])), key=lambda each: -each[2])
        return cls.from_lists([b[0] for b in best], [b[1] for b in best], [b[2] for b in best])

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Each instance's row numbers."""
        return (self.points[start:end] for start, end in pairwise(self.offsets))

    def partition(self, point_count: int) -> np.ndarray:
        """Per point, the best-scored instance that holds it, or BACKGROUND."""
        owner = np.full(point_count, BACKGROUND, np.int32)
        for index in np.argsort(-self.scores, kind="stable")[::-1]:
            owner[self.points[self.offsets[index] : self.offsets[index + 1]]] = index
        return owner


@dataclass(frozen=True)
class Segmentation:
    """At most one object for each point of a cloud."""

    instance: np.ndarray  # int32 [points]: from 0, or -1 for none
    classes: np.ndarray  # int32 [instances]: indices into `class_names`
    scores: np.ndarray  # float32 [instances], 0 to 1
    class_names: tuple[str, ...]
    semantic: np.ndarray | None = None  # int16 [points]: the class of those in no object, or -1
    terrain: np.ndarray | None = None  # float32 [points, 4]: see ease.predict.window.ground
    edge: np.ndarray | None = None  # float32 [points]: the edge probability, if it was asked for

    @classmethod
    def empty(cls, points: int, class_names: tuple[str, ...]) -> Self:
        instance = np.full(points, BACKGROUND, np.int32)
        return cls(instance, np.empty(0, np.int32), np.empty(0, np.float32), class_names)

    @property
    def point_values(self) -> dict[str, np.ndarray]:
        """The fields of POINT_VALUES that it has."""
        present = {name: getattr(self, name) for name in POINT_VALUES}
        return {name: values for name, values in present.items() if values is not None}

    def with_values(self, values: Mapping[str, Any]) -> Self:
        return replace(self, **values)

    def take(self, rows: np.ndarray | slice) -> Self:
        """For some of the points. Objects keep their numbers."""
        taken = {name: values[rows] for name, values in self.point_values.items()}
        return self.with_values(taken | {"instance": self.instance[rows]})

    @property
    def point_classes(self) -> np.ndarray:
        """Each point's object's class or, from a model that knows surfaces, its own."""
        classes = np.append(self.classes, np.int32(BACKGROUND)).take(self.instance)
        return classes if self.semantic is None else np.where(classes < 0, self.semantic, classes)

    @property
    def heights(self) -> np.ndarray | None:
        """Each point's metres over the terrain, from a model that knows the ground."""
        return None if self.terrain is None else self.terrain[:, 0]

    @property
    def point_scores(self) -> np.ndarray:
        return np.append(self.scores, np.float32(0)).take(self.instance)

    def as_instances(self) -> Instances:
        ends = np.bincount(self.instance + 1, minlength=len(self.scores) + 1).cumsum()
        points = np.argsort(self.instance, kind="stable")[ends[0] :].astype(np.int32)
        point_classes = None if self.semantic is None else self.point_classes
        return Instances(points, ends - ends[0], self.classes, self.scores, point_classes)
