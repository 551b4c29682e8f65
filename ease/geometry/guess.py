"""What a cloud's shape says about things its file does not state: up axis, units and setting."""

from ease.geometry.sample import Sample


def guess_up(sample: Sample) -> str:
    return "z"


def looks_like_degrees(sample: Sample) -> bool:
    across = sample.size[:2].max()
    in_range = abs(sample.low[0]) <= 180 and abs(sample.low[1]) < 90
    return bool(in_range and 0 < across < 0.2 and sample.size[2] > max(1, 200 * across))


def suspected_unit(sample: Sample) -> str | None:
    return None
