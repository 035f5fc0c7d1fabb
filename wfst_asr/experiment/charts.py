"""The geometry of the report's charts. The template draws them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_LETTER, _LINE = 7.0, 15.0


@dataclass(frozen=True)
class Axis:
    """Maps values to pixels, from `start` at the first tick to `end` at the last."""

    ticks: tuple[float, ...]
    start: float
    end: float
    logarithmic: bool = False

    @classmethod
    def linear(cls, values: Iterable[float], start: float, end: float, *, whole: bool = False) -> "Axis":
        """A few round ticks that span the values."""
        values = list(values)
        low, high = min(values), max(values)
        rough = max((high - low or abs(high) or 1) / 5, 1 if whole else 0, abs(high) * 1e-5)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        first = math.floor(low / step)
        return cls(
            tuple(step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)), start, end
        )

    @classmethod
    def log(cls, values: Iterable[float], start: float, end: float) -> "Axis":
        """Ticks at 1, 2 and 5 times the powers of ten, around positive values."""
        values = list(values)
        low, high = min(values) / 1.05, max(values) * 1.05
        powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 2)
        ticks = [
            factor * 10.0**power for power in powers for factor in ((1, 2, 5) if len(powers) < 6 else (1,))
        ]
        first, last = max(t for t in ticks if t <= low), min(t for t in ticks if t >= high)
        return cls(tuple(tick for tick in ticks if first <= tick <= last), start, end, True)

    def __call__(self, value: float) -> float:
        low, high, at = (
            math.log(v) if self.logarithmic else v for v in (self.ticks[0], self.ticks[-1], value)
        )
        return round(self.start + (self.end - self.start) * (at - low) / (high - low), 1)


class Point(NamedTuple):
    x: float
    y: float
    text: str
    """Shown when a pointer rests on it."""
    label: str = ""
    label_y: float = 0.0


class Chart(NamedTuple):
    width: int
    height: int
    x: Axis
    y: Axis
    points: list[Point]


def curve(values: Sequence[float]) -> Chart | None:
    """Values against their iterations, from 1. None if none is a finite number."""
    shown = [(n, v) for n, v in enumerate(values, 1) if isinstance(v, int | float) and math.isfinite(v)]
    if not shown:
        return None
    x = Axis.linear([1, len(values)], 56, 296, whole=True)
    y = Axis.linear((value for _, value in shown), 136, 10, whole=all(isinstance(v, int) for _, v in shown))
    return Chart(310, 176, x, y, [Point(x(n), y(value), f"{n}: {value:.6g}") for n, value in shown])


def scatter(rows: Sequence[tuple[str, float, float]]) -> Chart | None:
    """Labelled points (label, x, y), with x on a log scale. A label moves down until it covers no other."""
    if not rows:
        return None
    x, y = Axis.log((row[1] for row in rows), 56, 800), Axis.linear((row[2] for row in rows), 290, 14)
    points: list[Point] = []
    for label, across, up in sorted(rows, key=lambda row: -row[2]):
        left, height = x(across), y(up)
        for other in sorted(points, key=lambda point: point.label_y):
            beside = (
                left > other.x + _LETTER * len(other.label) + 12 or other.x > left + _LETTER * len(label) + 12
            )
            if not beside and abs(other.label_y - height) < _LINE:
                height = other.label_y + _LINE
        points.append(Point(left, y(up), f"{label}: {up:.2f}% at {across:.3g}", label, height))
    return Chart(1000, max(334, round(max(point.label_y for point in points)) + 12), x, y, points)
