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
from ease.evaluation.report.study import Study
from ease.evaluation.report.views import NOT_SCORED, OTHER_CLASS
from ease.export.figure import png_bytes
from ease.export.palette import NOTHING, class_colours


def write_page(
    out: Path, studies: Sequence[Study], scenes: Sequence[SceneInfo], progress: Progress
) -> None:
    info = studies[0].dataset.info
    ranking = gallery.ranked(scenes, studies[0])
    best, worst = gallery.best_and_worst(ranking)
    with progress.task("Drawing the report", len(best + worst) + len(studies) + 1) as task:
        exhibits, scatters = [], []
        for entry in best + worst:
            exhibits.append(gallery.exhibit(entry, studies))
            task.advance()
        for study in studies:
            scatters.append(charts.scatter_chart(study.evidence.queries))
            task.advance()
        sought = [
            o.truth_classes[o.truth_sizes >= info.scoring.min_points] for o in studies[0].overlaps
        ]
        page = _template().render(
            info=info,
            folds=[fold for fold in studies[0].paths if fold is not None],
            scenes=scenes,
            objects=np.bincount(np.concatenate(sought), minlength=len(info.classes)).tolist(),
            studies=studies,
            confusions=[charts.confusion_chart(study.overlaps, info) for study in studies],
            scatters=scatters,
            close_up=gallery.close_up(scenes, studies),
            ranking=ranking,
            best=exhibits[: len(best)],
            worst=exhibits[len(best) :],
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
