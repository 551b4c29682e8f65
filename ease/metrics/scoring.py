"""The rules by which a dataset is scored."""

import msgspec


class Scoring(msgspec.Struct, frozen=True):
    min_points: int = 100  # smaller predictions are dropped and smaller objects are not sought
    background_is_void: bool = False  # a prediction mostly on background is then not counted
    coverage: bool = False  # also report S3DIS's precision, recall and coverage
    groups: dict[str, tuple[int, ...]] = {}  # named sets of classes that get their own mean
