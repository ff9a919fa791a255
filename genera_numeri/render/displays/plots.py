"""What a figure shows, and the layout that SVG and pgfplots share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from genera_numeri.render.rounding import fixed

_TICKS = 5
_MARGIN = 0.06


@dataclass(frozen=True, kw_only=True)
class Plot:
    title: str | None = None
    x_label: str
    y_label: str = ""
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Point:
    label: str
    x: float
    y: float
    interval: tuple[float, float] | None
    text: str


@dataclass(frozen=True, kw_only=True)
class Scatter(Plot):
    points: Sequence[Point]

    @property
    def axes(self) -> tuple[Axis, Axis]:
        heights = (y for point in self.points for y in (point.y, *(point.interval or ())))
        return Axis.around(point.x for point in self.points), Axis.around(heights)


@dataclass(frozen=True)
class Effect:
    """A row of a forest plot. One with no text is a heading, and one with no value is pending."""

    label: str
    text: str = ""
    value: float | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True, kw_only=True)
class Forest(Plot):
    rows: Sequence[Effect]

    @property
    def axis(self) -> Axis:
        ends = (end for row in self.rows for end in (row.value or 0, *(row.interval or ())))
        return Axis.around([0, *ends])


@dataclass(frozen=True, kw_only=True)
class Heatmap(Plot):
    rows: Sequence[str]
    columns: Sequence[str]
    shares: Sequence[Sequence[float | None]]
    """In %, by row and column. None where there is no number."""

    @property
    def top(self) -> float:
        """The share that gets the full colour. The scale starts at zero."""
        return max(share or 0 for row in self.shares for share in row) or 1

    def named_columns(self, most: int) -> list[tuple[int, str]]:
        return list(enumerate(self.columns))[:: math.ceil(len(self.columns) / max(most, 1))]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def around(cls, values: Iterable[float]) -> Axis:
        every = list(values) or [0]
        low, high = min(every), max(every)
        alike = math.isclose(low, high, rel_tol=1e-9, abs_tol=1e-12)
        margin = max(abs(high) / 10, 1e-3 if high else 1) if alike else _MARGIN * (high - low)
        low, high = low - margin, high + margin
        rough = (high - low) / _TICKS
        power = math.floor(math.log10(rough))
        step = next(m * 10.0**power for m in (1, 2, 5, 10) if 1.25 * m * 10.0**power >= rough)
        digits = max(-math.floor(math.log10(step) + 1e-9), 0)
        marks = range(math.ceil(low / step), math.floor(high / step) + 1)
        return cls(low, high, [(mark * step, fixed(mark * step, digits)) for mark in marks])

    def share(self, value: float) -> float:
        """From 0 at the low end to 1 at the high one."""
        return (value - self.low) / (self.high - self.low)


def label_places(plot: Scatter, columns: float, lines: float) -> list[tuple[int, int]]:
    """For each label its side (1 is right) and its lift in lines: the place that covers least.

    The frame is `columns` characters wide and `lines` lines high.
    """
    across, up = plot.axes
    spots = [(across.share(p.x) * columns, up.share(p.y) * lines) for p in plot.points]
    taken = [(x - 0.7, x + 0.7, y) for x, y in spots]
    places = []
    for point, (x, y) in zip(plot.points, spots, strict=True):
        options = []
        for lift in (0, 1, -1, 2, -2):
            for side in (1, -1):
                left, right = sorted((x + side, x + side * (1 + len(point.label))))
                hits = sum(left < b and a < right and abs(y + lift - c) < 0.95 for a, b, c in taken)
                outside = max(-left, 0) + max(right - columns, 0) + (not 0 < y + lift < lines)
                options.append((hits + outside, (side, lift), (left, right, y + lift)))
        _, place, box = min(options, key=lambda option: option[0])
        places.append(place)
        taken.append(box)
    return places
