"""Users' point cloud files: streamed in, and given back whole as PLY, LAS or LAZ."""

from ease.io.folders import INPUT_SUFFIXES, clouds_in, output_name
from ease.io.reading import find_frame, open_cloud, read_cloud, recorded_frame
from ease.io.source import Chunk, CloudFile
from ease.io.writing import SUFFIXES, copy_writer, write_cloud, write_copy

__all__ = [
    "INPUT_SUFFIXES",
    "SUFFIXES",
    "Chunk",
    "CloudFile",
    "clouds_in",
    "copy_writer",
    "find_frame",
    "open_cloud",
    "output_name",
    "read_cloud",
    "recorded_frame",
    "write_cloud",
    "write_copy",
]
