"""Find objects in point clouds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ease.core.errors import EaseError
from ease.core.kernel_cache import watch_kernel_sources

if TYPE_CHECKING:
    from ease.core.types import Instances, PointCloud, Segmentation
    from ease.io import read_cloud
    from ease.io.result import SegmentedCloud
    from ease.predict.segmenter import Segmenter

__all__ = [
    "EaseError",
    "Instances",
    "PointCloud",
    "Segmentation",
    "SegmentedCloud",
    "Segmenter",
    "read_cloud",
]

_HOMES = {
    "Instances": "ease.core.types",
    "PointCloud": "ease.core.types",
    "Segmentation": "ease.core.types",
    "SegmentedCloud": "ease.io.result",
    "Segmenter": "ease.predict.segmenter",
    "read_cloud": "ease.io",
}

watch_kernel_sources()


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import ease` costs nothing."""
    if name not in _HOMES:
        raise AttributeError(f"module 'ease' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
