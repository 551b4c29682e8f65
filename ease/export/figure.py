"""Titled panels and a legend, composed into one picture."""

import io
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from ease.export.render import PAPER

_INK = (32, 36, 44)
_FAINT_INK = (104, 110, 122)
_GAP = 24
_LINE = 30
_LONGEST_LABEL = 380

Colour = Sequence[int] | np.ndarray


def compose(
    panels: Sequence[tuple[str, Image.Image]],
    columns: int = 2,
    legend: Sequence[tuple[str, Colour]] = (),
    title: str = "",
    note: str = "",
) -> Image.Image:
    """Rows of (caption, picture) pairs, under a title and above a (label, colour) legend."""
    cell_width = max(picture.width for _, picture in panels)
    cell_height = max(picture.height for _, picture in panels) + _LINE
    width = columns * (cell_width + _GAP) + _GAP
    panels_top = _GAP + (44 if title else 0) + (_LINE + 6 if note else 0)
    legend_top = panels_top + -(-len(panels) // columns) * (cell_height + _GAP)
    labels = [_shortened(label, 17, _LONGEST_LABEL) for label, _ in legend]
    entry_width = int(max(map(_font(17).getlength, labels), default=0)) + 26 + _GAP
    per_row = max(1, (width - _GAP) // entry_width)
    height = legend_top + (-(-len(legend) // per_row) * _LINE + _GAP // 2 if legend else 0)

    figure = Image.new("RGB", (width, height), PAPER)
    draw = ImageDraw.Draw(figure)

    def write(x: int, y: int, text: str, size: int, room: int, ink: tuple = _INK) -> None:
        draw.text((x, y), _shortened(text, size, room), ink, _font(size))

    write(_GAP, _GAP, title, 28, width - 2 * _GAP)
    write(_GAP, panels_top - _LINE - 8, note, 16, width - 2 * _GAP, _FAINT_INK)
    for index, (caption, picture) in enumerate(panels):
        x = _GAP + index % columns * (cell_width + _GAP)
        y = panels_top + index // columns * (cell_height + _GAP)
        write(x, y, caption, 18, cell_width)
        figure.paste(picture, (x, y + _LINE))
    for index, (label, (_, colour)) in enumerate(zip(labels, legend, strict=True)):
        x = _GAP + index % per_row * entry_width
        y = legend_top + index // per_row * _LINE
        draw.rounded_rectangle((x, y + 1, x + 17, y + 18), 4, tuple(map(int, colour)))
        write(x + 26, y, label, 17, _LONGEST_LABEL)
    return figure


def png_bytes(picture: Image.Image) -> bytes:
    stream = io.BytesIO()
    marks = PngImagePlugin.PngInfo()
    marks.add_text("Software", "ease")  # how a later run knows that it may replace the file
    picture.save(stream, "PNG", compress_level=3, pnginfo=marks)
    return stream.getvalue()


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font has no accented letters. Importing matplotlib for its font would be slow.
    file = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(file), size)


def _shortened(text: str, size: int, room: int) -> str:
    """The text on one line of at most `room` pixels, cut in the middle so that counts survive."""
    shown = text = " ".join(text.split())
    keep = min(len(text) // 2, room // 4)
    while keep and _font(size).getlength(shown) > room:
        keep -= 1
        shown = f"{text[:keep]}…{text[len(text) - keep :]}"
    return shown
