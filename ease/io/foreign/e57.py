"""Reading every scan of an E57 file into the frame that they share."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from pye57 import ScanHeader, libe57
from pye57.utils import convert_spherical_to_cartesian, get_node
from pyproj import CRS
from pyproj.exceptions import CRSError
from scipy.spatial.transform import Rotation

from ease.core.errors import EaseError
from ease.io.crs import parse_wkt
from ease.io.foreign.file import AXES, Block, ForeignFile, parsing
from ease.io.source import NORMAL_NAMES, RGB, TRUNCATED

BLOCK_POINTS = 250_000
_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_GEOMETRY = (*_CARTESIAN, *_SPHERICAL, "cartesianInvalidState", "sphericalInvalidState")
_COLOURS = ("colorRed", "colorGreen", "colorBlue")
_NORMALS = ("nor:normalX", "nor:normalY", "nor:normalZ")
_NAMES = dict(zip((*_COLOURS, *_NORMALS), (*RGB, *NORMAL_NAMES[0]), strict=True))
_NUMBERS = (libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode)


def read(path: Path) -> ForeignFile:
    with parsing("E57"), closing(libe57.ImageFile(str(path), "r")) as image:
        root = image.root()
        scans = [ScanHeader(node) for node in root["data3D"]]
        fields = dict.fromkeys(field for scan in scans for field in scan.point_fields)
        numeric = {field for scan in scans for field in _numeric_fields(scan)}
        left_out = [field for field in fields if field not in numeric]
        left_out += ["images"] if root.isDefined("images2D") and len(root["images2D"]) else []
        kept = [field for field in fields if field in numeric and field not in _GEOMETRY]
        blocks = _blocks(image, scans, kept)
        return ForeignFile(path, blocks, crs=_crs(root), left_out=left_out, usual_up="z")


def _crs(root: libe57.StructureNode) -> CRS | None:
    text = root["coordinateMetadata"].value() if root.isDefined("coordinateMetadata") else ""
    try:
        return CRS.from_epsg(text[5:]) if text.upper().startswith("EPSG:") else parse_wkt(text)
    except CRSError:
        return None


def _numeric_fields(scan: ScanHeader) -> list[str]:
    prototype = libe57.StructureNode(scan.points.prototype())
    return [name for name in scan.point_fields if isinstance(get_node(prototype, name), _NUMBERS)]


def _number(node: libe57.StructureNode, name: str, default: float) -> float:
    if not node.isDefined(name):
        return default
    found = get_node(node, name)
    return found.scaledValue() if isinstance(found, libe57.ScaledIntegerNode) else found.value()


def _pose(scan: ScanHeader) -> tuple[np.ndarray, np.ndarray]:
    """By name, since writers store the parts in any order."""
    quaternion = [_number(scan.node, f"pose/rotation/{part}", 0) for part in "xyzw"]
    rotation = Rotation.from_quat(quaternion).as_matrix() if any(quaternion) else np.eye(3)
    return rotation, np.array([_number(scan.node, f"pose/translation/{a}", 0) for a in AXES])


def _blocks(image: libe57.ImageFile, scans: list[ScanHeader], kept: list[str]) -> Iterator[Block]:
    """A field that only other scans have is zero."""
    peaks = [_number(scan.node, "colorLimits/colorRedMaximum", 255) or 255 for scan in scans]
    common_peak = 255 if set(peaks) == {255} else 65535
    for index, (scan, peak) in enumerate(zip(scans, peaks, strict=True)):
        rotation, translation = _pose(scan)
        for stored in _stored_blocks(image, scan):
            xyz, valid = _positions(stored)
            zeros = np.zeros(len(valid))
            fields = {name: stored.get(name, zeros)[valid] for name in kept}
            if fields.keys() >= set(_NORMALS):
                turned = rotation @ np.stack([fields[name] for name in _NORMALS])
                fields.update(zip(_NORMALS, turned.astype(np.float32), strict=True))
            for name in fields.keys() & _COLOURS if peak != common_peak else ():
                fields[name] = np.round(fields[name] * (common_peak / peak))
            block = dict(zip(AXES, rotation @ xyz[:, valid] + translation[:, None], strict=True))
            block |= {_NAMES.get(name, name): values for name, values in fields.items()}
            yield block | ({"scan": np.full(valid.sum(), index)} if len(scans) > 1 else {})


def _positions(stored: Block) -> tuple[np.ndarray, np.ndarray]:
    """float64 [3, n] in the scanner's frame, and which beams returned at all."""
    if stored.keys() >= set(_CARTESIAN):
        xyz, state = np.stack([stored[name] for name in _CARTESIAN]), "cartesianInvalidState"
    elif stored.keys() >= set(_SPHERICAL):
        spherical = np.column_stack([stored[name] for name in _SPHERICAL])
        xyz, state = convert_spherical_to_cartesian(spherical).T, "sphericalInvalidState"
    else:
        raise EaseError("has a scan without coordinates; export it again.")
    return xyz, (stored.get(state, 0) == 0) & np.isfinite(xyz).all(axis=0)


def _stored_blocks(image: libe57.ImageFile, scan: ScanHeader) -> Iterator[Block]:
    """pye57's own readers load a whole scan, and cut colours to 8 bits."""
    if not (remaining := scan.point_count):
        return
    arrays = {name: np.empty(min(remaining, BLOCK_POINTS)) for name in _numeric_fields(scan)}
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(image, name, array, len(array), True, True))
    with closing(scan.points.reader(buffers)) as reader:
        while count := reader.read():
            remaining -= count
            yield {name: array[:count] for name, array in arrays.items()}
    if remaining > 0:
        raise EaseError(TRUNCATED)
