"""Coordinate systems from WKT and GeoTIFF keys, and what they say about units."""

import math
from functools import lru_cache

import numpy as np
from pyproj import CRS, Transformer
from pyproj.crs import CompoundCRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

MODEL_TYPE, GEOGRAPHIC_CRS, PROJECTED_CRS, LINEAR_UNIT = 1024, 2048, 3072, 3076
VERTICAL_CRS, VERTICAL_UNIT = 4096, 4099
PROJECTED_MODEL, GEOGRAPHIC_MODEL = 1, 2
LONGEST_SURVEY_DEGREES = 5
EARTH_RADIUS, OFF_THE_SURFACE = 6_368_000, 30_000  # metres; the poles are 11 km lower


def parse_wkt(text: str) -> CRS | None:
    try:
        return CRS.from_wkt(text)
    except (CRSError, UnicodeError):
        return None


def las_wkt(crs: CRS) -> str:
    """WKT1, which LAS 1.4 requires, unless only WKT2 can describe this system."""
    try:
        return crs.to_wkt("WKT1_GDAL")
    except CRSError:
        return crs.to_wkt()


def _from_code(code: int | None) -> CRS | None:
    try:
        return CRS.from_epsg(code) if code else None
    except CRSError:
        return None


def _unit(code: int | None) -> tuple[str, float] | None:
    """The name of a length unit, and the metres in it."""
    units = get_units_map("EPSG", "linear").values() if code else ()
    return next(((u.name, u.conv_factor) for u in units if u.code == str(code)), None)


@lru_cache(16)  # a survey's files all have the same
def las_crs(wkt_records: tuple[bytes, ...], key_directory: bytes) -> CRS | None:
    """WKT if it can be parsed, with the GeoTIFF keys supplying whatever it lacks."""
    entries = np.frombuffer(key_directory, "<u2", len(key_directory) // 8 * 4).reshape(-1, 4)[1:]
    keys = {key: value for key, place, _, value in entries.tolist() if place == 0}
    texts = (record.split(b"\0")[0].decode(errors="replace") for record in wkt_records)
    crs = next(filter(None, map(parse_wkt, texts)), None) or _horizontal_from_keys(keys)
    if crs is None or len(crs.axis_info) != 2:
        return crs
    unit = _unit(keys.get(VERTICAL_UNIT))
    if unit is None and (stated := _from_code(keys.get(VERTICAL_CRS))) and stated.is_vertical:
        unit = stated.axis_info[0].unit_name, stated.axis_info[0].unit_conversion_factor
    if unit is None or math.isclose(unit[1], _height_unit(crs), rel_tol=1e-5):
        return crs
    height = f'VERT_CS["height",VERT_DATUM["unknown",2005],UNIT["{unit[0]}",{unit[1]}]]'
    try:
        return CompoundCRS(f"{crs.name} + height ({unit[0]})", [crs, CRS.from_wkt(height)])
    except CRSError:
        return crs


def _horizontal_from_keys(keys: dict[int, int]) -> CRS | None:
    crs, unit = _from_code(keys.get(PROJECTED_CRS)), _unit(keys.get(LINEAR_UNIT))
    model = keys.get(MODEL_TYPE)
    if crs is None:
        # A projection without a code still names its datum, but its coordinates are not degrees.
        if model == GEOGRAPHIC_MODEL or (model != PROJECTED_MODEL and PROJECTED_CRS not in keys):
            crs = _from_code(keys.get(GEOGRAPHIC_CRS))
        if crs is None and unit:
            return CRS.from_wkt(f'LOCAL_CS["local",UNIT["{unit[0]}",{unit[1]}]]')
        return crs
    same = unit is None or math.isclose(unit[1], crs.axis_info[0].unit_conversion_factor)
    if unit is None or same or not crs.is_projected or crs.is_compound:
        return crs
    description = crs.to_json_dict()
    description.pop("id", None)
    for axis in description["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit[0], "conversion_factor": unit[1]}
    return CRS.from_json_dict(description)


def _height_unit(crs: CRS) -> float:
    axes = crs.axis_info
    if len(axes) > 2:
        return axes[2].unit_conversion_factor
    return 1.0 if crs.is_geographic else axes[0].unit_conversion_factor


def metres_matrix(crs: CRS, low: np.ndarray, high: np.ndarray) -> np.ndarray | None:
    """Turns steps in coordinates near this box into metres east, north and up.

    None if the system has no horizontal units or the coordinates cannot belong to it.
    """
    if len(crs.axis_info) < 2:
        return None
    centre = (low + high) / 2
    across = crs.axis_info[0].unit_conversion_factor
    if crs.is_geocentric:
        on_earth = abs(np.linalg.norm(centre) * across - EARTH_RADIUS) < OFF_THE_SURFACE
        return _local_horizon(crs, centre) * across if on_earth else None
    if crs.is_geographic:
        longitude, latitude = np.degrees(np.abs(centre[:2]) * across)
        span = np.degrees((high - low)[:2].max() * across)
        if longitude > 360 or latitude >= 90 or span > LONGEST_SURVEY_DEGREES:
            return None
        return np.diag([*metres_per_radian(centre[1] * across) * across, _height_unit(crs)])
    if "Pseudo-Mercator" in crs.name:  # its metres are up to several times too long
        across /= math.cosh(np.clip(centre[1] / 6_378_137, -3, 3))
    return np.diag([across, across, _height_unit(crs)])


def metres_per_radian(latitude: float) -> np.ndarray:
    """Of longitude and of latitude, on the WGS 84 ellipsoid."""
    eccentricity_squared = 0.00669438
    shrink = 1 - eccentricity_squared * math.sin(latitude) ** 2
    east = math.cos(latitude) / math.sqrt(shrink)
    return 6_378_137 * np.array([east, (1 - eccentricity_squared) / shrink**1.5])


def _local_horizon(crs: CRS, centre: np.ndarray) -> np.ndarray:
    place = Transformer.from_crs(crs, "EPSG:4979", always_xy=True).transform(*centre)
    longitude, latitude = np.radians(place[:2])
    east = np.array([-math.sin(longitude), math.cos(longitude), 0])
    up = np.array([east[1] * math.cos(latitude), -east[0] * math.cos(latitude), math.sin(latitude)])
    return np.stack([east, np.cross(up, east), up])
