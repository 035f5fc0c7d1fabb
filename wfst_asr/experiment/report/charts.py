"""The geometry of the report's charts. The template draws them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_WIDTH, _LETTER, _LINE, _MOST_LETTERS = 1060, 8, 16, 56


@dataclass(frozen=True)
class Axis:
    """Maps values to pixels, from `start` at the first tick to `end` at the last."""

    ticks: tuple[float, ...]
    start: float
    end: float
    logarithmic: bool = False

    @classmethod
    def linear(cls, values: Iterable[float], start: float, end: float, *, whole: bool = False) -> Axis:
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
    def log(cls, values: Iterable[float], start: float, end: float) -> Axis:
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
    """Points (label, x, y), with x on a log scale. Labels stand in a column, near their points' height."""
    if not rows:
        return None
    margin = _LETTER * min(max(len(row[0]) for row in rows), _MOST_LETTERS) + 40
    bottom = max(290, _LINE * len(rows) + 14)
    x = Axis.log((row[1] for row in rows), 56, _WIDTH - margin)
    y = Axis.linear((row[2] for row in rows), bottom, 14)
    points: list[Point] = []
    for place, (label, across, up) in enumerate(sorted(rows, key=lambda row: (-row[2], row[1])), 1):
        below_the_last = points[-1].label_y + _LINE if points else 0
        height = min(max(y(up), below_the_last), bottom - _LINE * (len(rows) - place))
        short = label if len(label) <= _MOST_LETTERS else f"…{label[1 - _MOST_LETTERS :]}"
        points.append(Point(x(across), y(up), f"{label}: {up:.2f}% at {across:.3g}", short, height))
    return Chart(_WIDTH, bottom + 44, x, y, points)
