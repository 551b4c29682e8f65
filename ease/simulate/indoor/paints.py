"""Surface colours and patterns."""

from colorsys import hsv_to_rgb
from typing import NamedTuple

from ease.simulate.indoor.dice import Dice

BLOTCHES, PATCHES, STRIPES, TILES = range(4)
Colour = tuple[float, float, float]


class Paint(NamedTuple):
    """Two colours mixed by a pattern. `loss` is about the share of the surface a scan misses."""

    red: float
    green: float
    blue: float
    other_red: float
    other_green: float
    other_blue: float
    pattern: int = BLOTCHES
    frequency: float = 5.0  # per metre
    loss: float = 0.0

    def losing(self, loss: float) -> "Paint":
        return self._replace(loss=loss)


# The columns of an array with a Paint in each row.
RED, OTHER_RED, PATTERN, FREQUENCY, LOSS = map(
    Paint._fields.index, ("red", "other_red", "pattern", "frequency", "loss")
)


def _shaded(d: Dice, colour: Colour, contrast: float = 0.15) -> Paint:
    shade = 1 - d(0, contrast)
    red, green, blue = colour
    loss = d(0, 0.35) if max(colour) < 0.17 else 0.0  # depth cameras miss black surfaces
    return Paint(*colour, red * shade, green * shade, blue * shade, BLOTCHES, d(2, 14), loss)


def _patterned(d: Dice, first: Paint, second: Paint, pattern: int) -> Paint:
    return first._replace(
        other_red=second.red,
        other_green=second.green,
        other_blue=second.blue,
        pattern=pattern,
        frequency=d(2.5, 11),
    )


def streaked(d: Dice, paint: Paint) -> Paint:
    """With upright bands of shadow."""
    return _shaded(d, paint[:3], 0.4)._replace(pattern=STRIPES, frequency=d(8, 16))


def white(d: Dice) -> Paint:
    return _shaded(d, hsv_to_rgb(d(0.07, 0.16), d(0, 0.16), d(0.75, 0.97)), 0.07)


def dark(d: Dice) -> Paint:
    return _shaded(d, hsv_to_rgb(d(0, 1), d(0, 0.25), d(0.09, 0.27)), 0.3)


def grey(d: Dice) -> Paint:
    return _shaded(d, hsv_to_rgb(d.pick(0.1, 0.12, 0.6), d(0, 0.18), d(0.3, 0.72)))


def beige(d: Dice) -> Paint:
    return _shaded(d, hsv_to_rgb(d(0.07, 0.13), d(0.12, 0.4), d(0.5, 0.9)))


def wood(d: Dice) -> Paint:
    value = d(0.2, 0.85)
    return _shaded(d, hsv_to_rgb(0.03 + 0.07 * value + d(-0.01, 0.015), d(0.3, 0.68), value), 0.3)


def coloured(d: Dice) -> Paint:
    hue = d.pick(d(0, 1), d(0.55, 0.67), d(0.95, 1.08) % 1)
    return _shaded(d, hsv_to_rgb(hue, d(0.2, 0.8), d(0.25, 0.8)), 0.25)


def metal(d: Dice) -> Paint:
    return d.pick(grey, dark)(d).losing(d(0, 0.55))


def board(d: Dice) -> Paint:
    return d.weighted({wood: 5, white: 2.2, dark: 1, grey: 1, beige: 1, coloured: 0.3})(d)


def anything(d: Dice) -> Paint:
    return d.pick(white, white, dark, dark, grey, beige, wood, coloured, coloured)(d)


def fabric(d: Dice) -> Paint:
    paint = d.weighted({dark: 2.5, grey: 2, beige: 2, coloured: 3.5, wood: 1, white: 1})(d)
    if d.chance(0.18):
        return _patterned(d, paint, anything(d), d.pick(BLOTCHES, STRIPES, PATCHES))
    return paint


def printed(d: Dice) -> Paint:
    return _patterned(d, anything(d), anything(d), d.pick(BLOTCHES, PATCHES)).losing(0)


def tiles(d: Dice) -> Paint:
    paint = d.pick(white, beige, grey)(d)
    return _patterned(d, paint, d.pick(beige, grey)(d), TILES)._replace(frequency=d(1.6, 5))


def wall(d: Dice) -> Paint:
    if d.chance(0.12):
        return _shaded(d, hsv_to_rgb(d(0, 1), d(0.08, 0.35), d(0.5, 0.9)), 0.08)
    return d.weighted({white: 7, beige: 2.5, grey: 0.5, wood: 0.5, tiles: 0.5, coloured: 0.4})(d)


def floor(d: Dice) -> Paint:
    return d.weighted({wood: 3, grey: 2.5, beige: 2, tiles: 1.5, fabric: 1.5})(d).losing(0)
