"""The instance table as CSV or JSON."""

import json
from pathlib import Path

from ease.export.segmented import Segmented
from ease.io.columns import COLUMNS, column_units
from ease.io.seal import write_sealed

TABLE_VERSION = 2


def write_csv(segmented: Segmented, out: Path) -> None:
    segmented.table.write_csv(out)
    units = column_units(segmented.table.frame)
    x, y, z = (units[f"top_{axis}"] for axis in "xyz")
    if {x, y, z} != {"m"}:  # a CSV has no place for this
        segmented.progress.note(
            f"In {out.name}, x, y and z are in {x}, {y} and {z}, and box_length is in "
            f"{units['box_length']}; height_m and area_m2 are metric."
        )


def write_json(segmented: Segmented, out: Path) -> None:
    sources, units = segmented.sources, column_units(segmented.table.frame)
    document = {
        "version": TABLE_VERSION,
        "source": sources.name,
        "files": [
            {"name": path.name, "id_offset": survey.id_offset}
            for survey in sources.surveys
            for path in survey.paths
        ],
        "crs": sources.crs and sources.crs.to_string(),
        "units": {name: units[name] for name in COLUMNS if name in units},
        "classes": segmented.table.class_names,
        "objects": segmented.table.rows(),
    }
    text = json.dumps(document, indent=2, ensure_ascii=False)
    write_sealed(out, f"{text}\n".encode(errors="replace"))
