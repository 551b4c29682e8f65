"""Footprints as a GeoPackage in the cloud's CRS, or as GeoJSON in WGS 84."""

import warnings
from io import BytesIO
from pathlib import Path

import numpy as np
import pyogrio
import pyogrio.raw
import pyproj
import shapely

from ease.core.errors import EaseError
from ease.core.files import write_bytes
from ease.export.footprints import find_footprints
from ease.export.segmented import Segmented
from ease.io.marks import MAP_LAYER

_FORMATS: dict[str, dict] = {
    # Version 1.2 opens without a warning in older GDAL and QGIS.
    ".gpkg": {"driver": "GPKG", "dataset_options": {"VERSION": "1.2"}},
    # For RFC 7946, GDAL reprojects, orders the rings and cuts at the antimeridian.
    ".geojson": {"driver": "GeoJSON", "RFC7946": "YES", "COORDINATE_PRECISION": "8"},
}


def write_map_layer(segmented: Segmented, out: Path, crs_name: str | None) -> None:
    suffix, path, table = out.suffix.lower(), segmented.source.path, segmented.table
    crs = _named_crs(crs_name, segmented) if crs_name else segmented.source.crs
    if suffix == ".geojson":
        _check_on_the_globe(segmented, crs)
    else:
        _check_no_other_layers(out)
        if crs is None:
            segmented.progress.note(f"{path} has no CRS; add --crs to place the layer on a map.")
    footprints = find_footprints(segmented)
    fields = {
        "instance": table.instance.astype(np.int32),
        "class": np.array([table.class_names[index] for index in table.classes], object),
        "score": table.scores.astype(float).round(4),
        "points": table.points.astype(np.int64),
        "area_m2": shapely.area(footprints).round(4),
        "height_m": (table.top - table.bottom).astype(float).round(4),
    }
    placed = shapely.transform(footprints, lambda xy: _to_file(segmented, xy))
    encoded = BytesIO()  # GDAL does not report every failed write to a file
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.raw.write(
            encoded,
            shapely.to_wkb(shapely.orient_polygons(placed)),
            list(fields.values()),
            list(fields),
            layer=MAP_LAYER,
            geometry_type="MultiPolygon",
            promote_to_multi=True,
            crs=crs and crs.to_2d().to_wkt(),
            **_FORMATS[suffix],
        )
    write_bytes(out, encoded.getvalue())


def _to_file(segmented: Segmented, xy: np.ndarray) -> np.ndarray:
    """Horizontal metres as the file's two horizontal coordinates."""
    xyz = segmented.frame.to_file(np.pad(xy, ((0, 0), (0, 1))))
    return np.delete(xyz, "xyz".index(segmented.frame.up[-1]), axis=1)


def _named_crs(name: str, segmented: Segmented) -> pyproj.CRS:
    try:
        crs = pyproj.CRS.from_user_input(name)
    except pyproj.exceptions.CRSError:
        raise EaseError(f"--crs {name} is not a known CRS; give a code like EPSG:2154.") from None
    if not crs.is_projected:
        raise EaseError(f"--crs {name} is not projected; name the CRS that the points are in.")
    ends = _to_file(segmented, np.array([[0.0, 0], [1, 0]]))
    unit = crs.axis_info[0]
    if abs(np.linalg.norm(ends[1] - ends[0]) * unit.unit_conversion_factor - 1) > 0.01:
        raise EaseError(
            f"The unit of {name} is the {unit.unit_name}, but {segmented.source.path} was "
            "segmented in another; check --crs, or run `ease predict` again with --units."
        )
    return crs


def _check_on_the_globe(segmented: Segmented, crs: pyproj.CRS | None) -> None:
    problem = "has no CRS"
    if crs is not None:
        x, y, _ = segmented.table.centroid.T
        unproject = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
        longitude, latitude = np.abs(unproject.transform(x, y))
        if (longitude <= 360).all() and (latitude <= 90).all():
            return
        problem = f"lies outside {crs.name}"
    raise EaseError(
        f"GeoJSON needs longitude and latitude, but {segmented.source.path} {problem}; "
        "name its CRS with --crs, or write a .gpkg."
    )


def _check_no_other_layers(out: Path) -> None:
    if not out.exists():
        return
    try:
        layers = {name for name, _ in pyogrio.list_layers(out)}
    except pyogrio.errors.DataSourceError:
        return
    if others := sorted(layers - {MAP_LAYER}):
        raise EaseError(f"{out} holds other layers ({', '.join(others)}); choose another name.")
