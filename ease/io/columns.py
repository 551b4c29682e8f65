"""The columns of tables and map layers, and their units."""

import math

import numpy as np

from ease.geometry.frame import UNITS, Frame

IDENTITY_COLUMNS = ("instance", "class", "score", "points")
BOX_COLUMNS = (
    *("centroid_x", "centroid_y", "centroid_z", "box_x", "box_y", "box_z"),
    *("box_length", "box_width", "box_height", "box_yaw"),
)
INVENTORY_COLUMNS = ("top_x", "top_y", "top_z", "ground_z", "height_m", "area_m2", "cut")
COLUMNS = (*IDENTITY_COLUMNS, *BOX_COLUMNS, *INVENTORY_COLUMNS)

# Only in map layers.
ROOF_PERCENTILES = (10, 50, 70, 90)
ROOF_COLUMNS = tuple(f"roof_p{percentile}_m" for percentile in ROOF_PERCENTILES)
CROWN_COLUMN = "crown_diameter_m"

BUILDING_CLASSES = frozenset({"building", "house", "roof"})
TREE_CLASSES = frozenset({"tree"})

_LONGEST_UNIT = 1000  # metres; anything longer is a degree


def vertical_axis(frame: Frame) -> int:
    """The file's axis that is nearest to up or down."""
    return int(np.abs(frame.matrix[2] / np.linalg.norm(frame.matrix, axis=0)).argmax())


def column_units(frame: Frame) -> dict[str, str]:
    """The unit of every column that has one."""
    axes = [_unit_name(metres) for metres in np.linalg.norm(frame.matrix, axis=0)]
    sizes = map(_unit_name, frame.length_units)
    return {
        **{
            f"{place}_{axis}": unit
            for place in ("centroid", "box", "top")
            for axis, unit in zip("xyz", axes, strict=True)
        },
        **dict(zip(("box_length", "box_width", "box_height"), sizes, strict=True)),
        "box_yaw": "degree",
        "ground_z": axes[vertical_axis(frame)],
        "area_m2": "m2",
        **dict.fromkeys(("height_m", *ROOF_COLUMNS, CROWN_COLUMN), "m"),
    }


def _unit_name(metres: float) -> str:
    known = (name for name, size in UNITS.items() if math.isclose(size, metres, rel_tol=1e-7))
    return next(known, "degree" if metres > _LONGEST_UNIT else f"{metres:.3g} m")
