"""One self-contained HTML page, with no scripts. Users' names appear only as escaped text."""

import base64
import io
import operator
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from ease.core.files import write_bytes
from ease.core.progress import Progress
from ease.datasets.info import SceneInfo
from ease.evaluation.report import charts, gallery
from ease.evaluation.report.inspection import LEAST_IOU
from ease.evaluation.report.model_results import ModelResults
from ease.evaluation.report.views import NOT_SCORED, OTHER_CLASS, point_names
from ease.export.figure import png_bytes
from ease.export.palette import NOTHING, class_colours, surface_colours


def write_page(
    out: Path, compared: Sequence[ModelResults], scenes: Sequence[SceneInfo], progress: Progress
) -> None:
    info = compared[0].dataset.info
    ranking = gallery.ranked(scenes, compared[0])
    best, worst = gallery.best_and_worst(ranking)
    with progress.task("Drawing the report", len(best + worst) + len(compared) + 1) as task:
        drawn, scatters = [], []
        for entry in best + worst:
            drawn.append(gallery.draw_scene(entry, compared))
            task.advance()
        for results in compared:
            scatters.append(charts.scatter_chart(results.diagnostics.queries))
            task.advance()
        sought = [
            o.truth_classes[o.truth_sizes >= info.scoring.min_points] for o in compared[0].overlaps
        ]
        page = _template().render(
            info=info,
            point_names=point_names(info),
            surface_colours=[_hex(rgb) for rgb in surface_colours(point_names(info))],
            folds=[fold for fold in compared[0].paths if fold is not None],
            scenes=scenes,
            objects=np.bincount(np.concatenate(sought), minlength=len(info.classes)).tolist(),
            compared=compared,
            confusions=[charts.confusion_chart(results.overlaps, info) for results in compared],
            scatters=scatters,
            close_up=gallery.close_up(scenes, compared),
            ranking=ranking,
            best=drawn[: len(best)],
            worst=drawn[len(best) :],
        )
    write_bytes(out, page.encode(errors="replace"))


def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ease.evaluation.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "entry": operator.getitem,
        "entry_or_none": dict.get,
        "polyline": charts.polyline,
        "colour": lambda index: _hex(class_colours(np.array(index))),
        "png": lambda picture: _data_address("png", png_bytes(picture)),
        "webp": _webp,
        "score": lambda value: "\N{EN DASH}" if value is None else f"{value:.1f}",
        "counted": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
    }
    templates.globals |= {
        "LEAST_IOU": LEAST_IOU,
        "BACKGROUND": _hex(NOTHING),
        "NOT_SCORED": _hex(NOT_SCORED),
        "OTHER_CLASS": _hex(OTHER_CLASS),
    }
    return templates.get_template("page.html")


def _hex(rgb: Sequence[int] | np.ndarray) -> str:
    return "#" + bytes(map(int, rgb)).hex()


def _webp(picture: Image.Image) -> str:
    stream = io.BytesIO()
    picture.save(stream, "WEBP", quality=85, method=1)
    return _data_address("webp", stream.getvalue())


def _data_address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
