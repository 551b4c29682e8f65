"""Kitchen and bathroom fittings."""

from ease.simulate.indoor import paints, props
from ease.simulate.indoor.casework import fronts
from ease.simulate.indoor.dice import Dice
from ease.simulate.indoor.openings import curtain
from ease.simulate.indoor.paints import Paint
from ease.simulate.indoor.shapes import Item, Span, span


def _basin(d: Dice, name: str, x: Span, y: Span, z: Span, paint: Paint, roundness: float) -> Item:
    """A bowl whose rim fills `x` and `y`."""
    rim = d(0.8, 0.9)
    profile = [
        (1, z[1] - 0.03),
        (1, z[1]),
        (rim, z[1]),
        (rim * 0.85, z[0] + 0.04),
        (0.5, z[0]),
        (0, z[0]),
    ]
    return Item(name).turned(x, y, profile, paint, roundness)


def _pierced(
    item: Item, x: Span, y: Span, z: Span, hole_x: Span, hole_y: Span, paint: Paint
) -> None:
    item.box((x[0], hole_x[0]), y, z, paint).box((hole_x[1], x[1]), y, z, paint)
    item.box(hole_x, (y[0], hole_y[0]), z, paint).box(hole_x, (hole_y[1], y[1]), z, paint)


def _tap(d: Dice, sink: Item, x: float, y: float, z: float) -> None:
    paint, top = paints.metal(d), z + d(0.08, 0.28)
    sink.rod((x, y, z), (x, y, top), 0.035, paint).rod((x, y, top), (x, y + 0.15, top), 0.03, paint)


class Fitted:
    """One room's matching cupboards and worktops. They stand with their backs at y = 0."""

    def __init__(self, d: Dice, bathroom: bool = False) -> None:
        self.d, self.bathroom = d, bathroom
        self.paint = paints.board(d)
        self.worktop = d.pick(paints.white, paints.beige, paints.grey, paints.dark, paints.wood)(d)
        self.top, self.depth = d(0.86, 0.94) - 0.06 * bathroom, d(0.56, 0.65) - 0.06 * bathroom
        self.edge = d(0.03, 0.07)  # the thickness of the worktop
        self.upper_z = (d(1.35, 1.55), d(2.05, 2.35))

    def _base(self, x: Span, item: Item | None = None) -> Item:
        d, item, under = self.d, item or Item("cabinet"), self.top - 0.04
        front = self.depth - 0.05
        item.box(x, (0, front - 0.06), (0, 0.1), self.paint).box(
            x, (0, front), (0.1, under - 0.2), self.paint
        )
        _pierced(
            item,
            x,
            (0, front),
            (under - 0.2, under),
            (x[0] + 0.02, x[1] - 0.02),
            (0.02, front - 0.02),
            self.paint,
        )
        fronts(d, item, x, front, (0.11, under - 0.16), self.paint, d.pick(1, 1, 1, 3))
        fronts(d, item, x, front, (under - 0.16, under), self.paint)
        return item

    def _counter(self, x: Span, with_sink: bool) -> Item:
        d, item, y, z = self.d, Item("counter"), (0, self.depth), (self.top - self.edge, self.top)
        if d.chance(0.6):
            item.box(x, (0, 0.025), (self.top, self.top + d(0.05, 0.15)), self.worktop)
        width = min(d(0.42, 0.56) if self.bathroom else d(0.5, 0.85), x[1] - x[0] - 0.08)
        if not with_sink or width < 0.35:
            return self._laden(item.box(x, y, z, self.worktop), x)
        centre = d(x[0] + width / 2 + 0.04, x[1] - width / 2 - 0.04)
        hole_x, hole_y = span(width, centre), (0.09, self.depth - 0.08)
        _pierced(item, x, y, z, hole_x, hole_y, self.worktop)
        paint = (
            paints.white(d) if self.bathroom or d.chance(0.2) else paints.grey(d).losing(d(0, 0.3))
        )
        roundness = d(0.4, 1) if self.bathroom else 0.2
        bowl_z = (self.top - d(0.12, 0.19), self.top + 0.01)
        sink = _basin(
            d,
            "sink",
            span(width + 0.03, centre),
            (0.075, self.depth - 0.065),
            bowl_z,
            paint,
            roundness,
        )
        sink.turned(
            hole_x,
            hole_y,
            [(1.3, self.top - 0.004), (0.95, self.top - 0.004)],
            self.worktop,
            roundness,
        )
        if width > 0.7 and d.chance(0.6):
            sink.box(span(0.04, centre), hole_y, (bowl_z[0], self.top - 0.01), paint)
        _tap(d, sink, centre, 0.07, self.top)
        for side in ((x[0], hole_x[0]), (hole_x[1], x[1])):
            if side[1] - side[0] > 0.2:
                self._laden(item, side)
        return item.put(sink)

    def _laden(self, counter: Item, x: Span) -> Item:
        d, (left, right), taken = self.d, x, []
        if not self.bathroom and right - left > 0.6 and d.chance(0.55):
            centre = d(left + 0.28, right - 0.28)
            counter.put(props.small_appliance(d, d(0.25, 0.36)), centre, 0.24, self.top)
            taken = [(side, 0.24) for side in span(0.3, centre)]
        return props.scatter(d, counter, x, (0, 0.48), self.top, 9, taken)

    def bar(self, length: float) -> Item:
        """A worktop that overhangs a low wall or cupboards: a breakfast bar or reception desk."""
        d, x, y = self.d, span(length), (0, self.d(0.4, 0.85))
        top = d.pick(self.top, d(1, 1.12))
        counter = Item("counter").box(span(length + 0.06), y, (top - self.edge, top), self.worktop)
        name = d.pick("wall", "cabinet", "counter")
        base = Item(name).box(x, (0.02, max(y) * d(0.4, 0.9)), (0, top - self.edge), self.paint)
        props.scatter(d, counter, x, y, top)
        return counter.join(base) if name == "counter" else counter.put(base)

    def _stove(self, x: Span) -> Item:
        d = self.d
        paint, glass = d.pick(paints.white, paints.grey, paints.dark)(d), paints.dark(d)
        item, inner = (
            Item("appliance").box(x, (0, self.depth), (0, self.top), paint),
            (x[0] + 0.07, x[1] - 0.07),
        )
        item.box(x, (0, 0.08), (self.top, self.top + d(0.05, 0.25)), paint)
        item.box(inner, (0.1, self.depth - 0.05), (self.top, self.top + 0.02), glass)
        item.box(inner, (0.1, self.depth + 0.02), (0.3, 0.65), glass)
        item.rod(
            (inner[0], self.depth + 0.05, 0.74), (inner[1], self.depth + 0.05, 0.74), 0.03, paint
        )
        z = (d(1.35, 1.55), self.upper_z[0] + 0.25)
        return item.put(Item("appliance").box(x, (0, d(0.38, 0.5)), z, paint))  # its hood

    def _uppers(self, x: Span, low: float) -> Item:
        z = (low, self.upper_z[1])
        item = Item("cabinet").box(x, (0, 0.32), z, self.paint)
        fronts(self.d, item, x, 0.32, z, self.paint)
        return item

    def run(
        self, length: float, sink: bool = False, stove: bool = False, uppers: bool = False
    ) -> Item:
        """Base cupboards under a worktop. A stove splits them into separate objects."""
        d, item, whole = self.d, Item(), span(length)
        pieces, upper = [whole], self._uppers(whole, self.upper_z[0] + 0.25)
        if stove and length > 1.7:
            gap = span(d(0.6, 0.78), d(whole[0] + 0.75, whole[1] - 0.75))
            item.put(self._stove(gap))
            pieces = sorted([(whole[0], gap[0]), (gap[1], whole[1])], key=lambda x: x[0] - x[1])
        for x in pieces:
            item.put(self._counter(x, sink and x is pieces[0]))
            upper.join(self._uppers(x, self.upper_z[0]))
            if sink and not self.bathroom and x[1] - x[0] > 1.4 and d.chance(0.4):
                paint = d.pick(paints.white, paints.grey, paints.dark)(d)
                item.put(
                    Item("appliance").box(
                        (x[0], x[0] + 0.6), (0, self.depth - 0.02), (0.08, self.top - 0.04), paint
                    )
                )
                x = (x[0] + 0.6, x[1])
            if not self.bathroom or d.chance(0.8):
                item.put(self._base(x))
        return item.put(upper) if uppers else item

    def corner(self, length: float, wing: float) -> Item:
        """An L of cupboards, with its wing along the +x end. Each L-shaped part is one object."""
        d, x, wing_x = self.d, span(length), span(wing - self.depth)
        place = (x[1], (wing + self.depth) / 2, 0, 1.5708)
        item = Item().put(self._base(x).join(self._base(wing_x), *place))
        item.put(self._counter(x, True).merge(self._counter(wing_x, False), *place))
        if d.chance(0.8):
            side = self._uppers(span(wing - 0.33), self.upper_z[0])
            item.put(
                self._uppers(x, self.upper_z[0]).join(side, x[1], (wing + 0.33) / 2, 0, 1.5708)
            )
        return item


def refrigerator(d: Dice) -> Item:
    small = d.chance(0.25)
    width, depth, top = (
        (d(0.45, 0.56), d(0.45, 0.56), d(0.55, 0.9))
        if small
        else (d(0.6, 0.92), d(0.62, 0.8), d(1.5, 1.85))
    )
    if item := props.model(d, "refrigerator", "refrigerator", 0.15, (width, depth, top)):
        return props.littered(d, item)
    paint = d.pick(paints.white, paints.white, paints.grey, paints.dark)(d)
    item, x, front = Item("refrigerator"), span(width), depth / 2
    item.box(x, (-front, front - 0.07), (0.02, top), paint)
    split, grip = top * (0.06 if small else d.pick(0.35, 0.68)), d.pick(x[0] + 0.06, x[1] - 0.06, 0)
    for z in ((0.05, split - 0.008), (split + 0.008, top)):
        item.box(x, (front - 0.06, front), z, paint, d(0, 0.2))
    item.rod((grip, front + 0.04, top * 0.45), (grip, front + 0.04, top * 0.88), 0.03, paint)
    for _ in range(d.pick(0, 0, 3, 7)):
        note = span(d(0.06, 0.2), d(*x) * 0.6), span(d(0.08, 0.22), top * d(0.55, 0.85))
        item.box(note[0], (front - 0.01, front + 0.004), note[1], paints.printed(d))
    return props.littered(d, item)


def toilet(d: Dice) -> Item:
    if item := props.model(d, "toilet", "toilet", 0.15):
        return item
    item, paint, seat = Item("toilet"), paints.white(d), d(0.38, 0.45)
    x, y = span(d(0.35, 0.41)), (0.2, d(0.66, 0.76))
    item.turned(
        x, y, [(0.62, 0), (d(0.5, 0.7), seat * 0.45), (1, seat - 0.05), (1, seat)], paint, 0.9
    )
    item.box(span(0.24), (0.03, 0.4), (d.pick(0, 0.15), seat), paint, 0.3)
    tank = d.chance(0.75)
    if tank:
        item.box(
            span(d(0.38, 0.52)), (0, d(0.19, 0.24)), (seat - 0.03, d(0.7, 0.84)), paint, d(0.1, 0.4)
        )
    else:
        item.rod((0, 0.08, seat), (0, 0.08, d(0.6, 0.9)), 0.05, paints.metal(d))
    if d.chance(0.45):
        return item.column(x, y, (seat, seat + 0.03), paint, 0.9)
    if tank:
        item.box(x, (0.24, 0.28), (seat, seat + 0.44), paint, 0.6, 0.1)
    return item.turned(
        x, y, [(1, seat), (0.65, seat), (0.45, seat - 0.18), (0, seat - 0.2)], paint, 0.9
    )


def washbasin(d: Dice) -> Item:
    x, y, top, paint = span(d(0.45, 0.68)), (0, d(0.4, 0.54)), d(0.8, 0.9), paints.white(d)
    roundness = d(0.2, 0.8)
    item = _basin(d, "sink", x, y, (top - 0.13, top), paint, roundness)
    item.turned(
        x, y, [(1, top - 0.03), (0.95, top - d(0.1, 0.16)), (0.3, top - 0.22)], paint, roundness
    )
    item.box(x, (0, 0.1), (top - 0.1, top + d(0, 0.08)), paint)
    _tap(d, item, 0, 0.07, top)
    stem = d.pick(0.05, 0.18)
    return item.column(span(stem), span(stem, 0.17), (0.45 * (stem < 0.1), top - 0.15), paint)


def bathtub(d: Dice, length: float) -> Item:
    """A tub, often behind a shower curtain."""
    x, y, top, paint = span(length), span(d(0.7, 0.84)), d(0.36, 0.58), paints.white(d)
    item = props.model(d, "bathtub", "bathtub", 0.15, (length, 2 * y[1], top))
    if not item:
        item = _basin(d, "bathtub", x, y, (0.08, top + 0.005), paint, d(0.25, 0.5))
        _pierced(item, x, y, (0, top), span(length - 0.16), span(2 * y[1] - 0.13), paint)
    if d.chance(0.8):
        width = length * d(0.25, 0.9)
        sheet = curtain(d, "shower curtain", width, (d(0.1, 0.4), d(1.85, 2.05)))
        item.put(sheet, d.pick(-1, 1) * (length - width) / 2, y[1] + d(-0.06, 0.06))
        item.put(Item().rod((x[0], y[1], 2.02), (x[1], y[1], 2.02), 0.03, paints.metal(d)))
    return item
