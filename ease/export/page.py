"""One self-contained HTML page: the points, our viewer and the deck.gl library."""

import base64
import zlib
from importlib.metadata import distribution
from pathlib import Path

import jinja2
import numpy as np

from ease.core.files import read_text, write_bytes
from ease.export.palette import class_colours
from ease.export.render import OBLIQUE, TOP
from ease.export.segmented import Colouring, Segmented
from ease.export.sunlight import point_spacing, sunlight
from ease.export.thinning import Thinned, thin


def write_page(
    segmented: Segmented, out: Path, colouring: Colouring | None, max_points: int
) -> None:
    sample = thin(segmented, max_points)
    library = distribution("pydeck").locate_file("pydeck/nbextension/static/index.js")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ease.export", "viewer"), autoescape=True
    )
    with segmented.progress.task("Building the page"):
        page = templates.get_template("page.html").render(
            title=segmented.sources.name,
            summary=sample.summary,
            colourings=list(sample.colours),
            first_colouring=colouring or next(iter(sample.colours)),
            legend=[
                {"index": index, "name": name, "colour": class_colours(np.array(index))}
                for index, name, _ in segmented.class_counts()
            ],
            surfaces=[
                {"index": index, "name": name, "colour": segmented.surface_colours("class")[index]}
                for index, name in segmented.surface_names(sample.surfaces).items()
            ],
            has_ceiling=sample.ceiling.points.any(),
            ceiling_lifted=sample.ceiling.hides_objects,
            scene=_scene(segmented, sample),
            library=read_text(Path(str(library))),
        )
    write_bytes(out, page.encode(errors="replace"))


def _scene(segmented: Segmented, sample: Thinned) -> dict:
    """What viewer/page.js reads. Lengths are metres from the middle of the cloud."""
    table = segmented.table
    framed = sample.xyz[sample.framed]
    low, high = np.percentile(framed[:50_000], [0.2, 99.8], axis=0)
    middle = (low + high) / 2
    spacing = point_spacing(framed)
    # Multiples of a power of two end in zero bits, which compress away.
    step = 2 ** np.floor(np.log2(spacing / 32))
    xyz = (np.rint((sample.xyz - middle) / step) * step).astype(np.float32)
    light = sunlight(xyz, sample.framed & ~sample.ceiling.lifted, spacing)
    by_label = [name for name in sample.colours if name in ("instance", "class")]
    return {
        "xyz": _pack(xyz, "<f4"),
        "owner": _pack(sample.rows, "<i4"),
        "surface": _pack(sample.surfaces, "<i4"),
        "light": _pack(np.rint(63 * light) * 4, "u1"),
        "inCeiling": _pack(sample.ceiling.points, "u1"),
        "pointColours": {
            name: _pack(rgb, "u1") for name, rgb in sample.colours.items() if name not in by_label
        },
        # Each ends in the background's colour.
        "objectColours": {name: segmented.object_colours(name).tolist() for name in by_label},
        "surfaceColours": {name: segmented.surface_colours(name).tolist() for name in by_label},
        "classNames": table.class_names,
        "spacing": spacing,
        "extent": (high - low).tolist(),
        "views": {
            name: {**view._asdict(), "axes": view.axes().tolist()}
            for name, view in (("top", TOP), ("oblique", OBLIQUE))
        },
        "objects": {
            "instance": table.instance.tolist(),
            "class": table.classes.tolist(),
            "score": table.scores.tolist(),
            "points": table.points.tolist(),
            "centre": (segmented.box_centres() - middle).round(4).tolist(),
            "size": table.box_size.astype(float).round(4).tolist(),
            "yaw": np.radians(table.box_yaw, dtype=float).round(5).tolist(),
        },
    }


def _pack(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(zlib.compress(values.astype(dtype).tobytes(), 1)).decode()
