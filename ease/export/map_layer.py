"""Footprints or treetops as a GeoPackage in the cloud's CRS, or as GeoJSON in WGS 84."""

import warnings
from io import BytesIO
from pathlib import Path

import numpy as np
import pyogrio
import pyogrio.raw
import pyproj
import shapely

from ease.core.errors import EaseError
from ease.export.segmented import Segmented
from ease.io.columns import (
    CROWN_COLUMN,
    IDENTITY_COLUMNS,
    INVENTORY_COLUMNS,
    ROOF_COLUMNS,
    column_units,
    vertical_axis,
)
from ease.io.seal import write_sealed
from ease.io.table import InstanceTable

MAP_LAYERS = FOOTPRINT_LAYER, TREETOP_LAYER = "objects", "treetops"

_FIELD_TYPES = {"instance": np.int32, "class": object, "points": np.int64, "cut": np.int32}
_FORMATS: dict[str, dict] = {
    # Version 1.2 opens without a warning in older GDAL and QGIS.
    ".gpkg": {"driver": "GPKG", "dataset_options": {"VERSION": "1.2"}},
    # For RFC 7946, GDAL reprojects, orders the rings and cuts at the antimeridian.
    ".geojson": {"driver": "GeoJSON", "RFC7946": "YES", "COORDINATE_PRECISION": "8"},
}


def write_map_layer(segmented: Segmented, out: Path, crs_name: str | None, treetops: bool) -> None:
    suffix, path, table = out.suffix.lower(), segmented.sources.name, segmented.table
    crs = _named_crs(crs_name, segmented) if crs_name else segmented.sources.crs
    if suffix == ".geojson":
        _check_on_the_globe(segmented, crs)
    else:
        _check_no_other_layers(out)
        if crs is None:
            segmented.progress.note(f"{path} has no CRS; add --crs to place the layer on a map.")
    shapes, fields = _features(table, treetops)
    units = column_units(table.frame)
    description = "Units: " + ", ".join(f"{name} {units[name]}" for name in fields if name in units)
    encoded = BytesIO()  # GDAL does not report every failed write to a file
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.raw.write(
            encoded,
            shapely.to_wkb(shapes),
            list(fields.values()),
            list(fields),
            layer=TREETOP_LAYER if treetops else FOOTPRINT_LAYER,
            geometry_type="Point" if treetops else "MultiPolygon",
            promote_to_multi=not treetops,
            DESCRIPTION=description,
            crs=crs and crs.to_2d().to_wkt(),
            **_FORMATS[suffix],
        )
    write_sealed(out, encoded.getvalue())


def _features(table: InstanceTable, treetops: bool) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    inventory, columns = table.inventory, table.columns()
    assert inventory is not None
    fields = {
        name: np.array(columns[name], _FIELD_TYPES.get(name, float))
        for name in (*IDENTITY_COLUMNS, *INVENTORY_COLUMNS)
    }
    if treetops:
        fields[CROWN_COLUMN] = (2 * np.sqrt(inventory["area"] / np.pi)).round(4)
        places = np.delete(inventory["top"], vertical_axis(table.frame), axis=1)
        return shapely.points(places), fields
    fields.update(zip(ROOF_COLUMNS, inventory["roof"].round(4).T.copy(), strict=True))
    return shapely.orient_polygons(inventory["footprint"].copy()), fields


def _named_crs(name: str, segmented: Segmented) -> pyproj.CRS:
    try:
        crs = pyproj.CRS.from_user_input(name)
    except pyproj.exceptions.CRSError:
        raise EaseError(f"--crs {name} is not a known CRS; give a code like EPSG:2154.") from None
    if not crs.is_projected:
        raise EaseError(f"--crs {name} is not projected; name the CRS that the points are in.")
    ends = segmented.table.frame.to_file(np.array([[0.0, 0, 0], [1, 0, 0]]))
    unit = crs.axis_info[0]
    if abs(np.linalg.norm(ends[1] - ends[0]) * unit.unit_conversion_factor - 1) > 0.01:
        raise EaseError(
            f"The unit of {name} is the {unit.unit_name}, but {segmented.sources.name} was "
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
        f"GeoJSON needs longitude and latitude, but {segmented.sources.name} {problem}; "
        "name its CRS with --crs, or write a .gpkg."
    )


def _check_no_other_layers(out: Path) -> None:
    if not out.exists():
        return
    try:
        layers = {name for name, _ in pyogrio.list_layers(out)}
    except pyogrio.errors.DataSourceError:
        return
    if others := sorted(layers - {next((name for name in MAP_LAYERS if name in layers), "")}):
        raise EaseError(f"{out} holds other layers ({', '.join(others)}); choose another name.")
