"""A large Gaussian model in the form that a beam search scores it in: 16-bit weights, and outlines.

A diagonal Gaussian's log density is a constant plus a weighted sum of each feature and its square. With the
features and the weights rounded to 16 bits, one instruction does both products, for twice as many frames as
it would in float32.

A state's outline is the one Gaussian that has its mixture's mean and variance. It is a rough guide to the
state's score, at a small part of the cost. Of a mixture in several spaces, it covers only one space's part.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.scores import Mixtures
from wfst_asr.base.kernels.jit import hot, inline, single

FEWEST_GAUSSIANS = 4000
"""A smaller model is scored exactly, since rounding would save little."""

LEVELS = 1 << 14
"""The integer that stands for the end of a feature's range, and for its square."""
_DEVIATIONS = 6
"""The range reaches so far beyond every Gaussian's mean. Features outside it are clipped."""
_COARSEST = 1.0
"""No level of a Gaussian's weights may be worth more nats. Only variances far below the others make it so.

The narrowest Gaussians' scores are off by up to about this much.
"""

_ROW = np.dtype([("step", np.float32), ("constant", np.float32), ("space", np.uint32), ("alike", np.int32)])
"""`space` is the row's view, and `alike` says how many of the next three rows share it."""


class RoundedMixtures(NamedTuple):
    """The rows are the C components, and then the S outlines.

    A row's weighted log density is its constant, plus its step times the sum of its weights' products.
    """

    centres: np.ndarray
    radii: np.ndarray
    """(D,) the middle of each feature's range, and half its width."""
    weights: np.ndarray
    """(rows, D) each int32 holds the int16 weights of a feature and of its square."""
    rows: np.ndarray


class Rounding:
    """Gives the rounded form of some mixtures. Threads can share one.

    Most speakers' models have the same Gaussians in other views, so it keeps the weights that it made last.
    """

    def __init__(self) -> None:
        self._last: tuple[Mixtures, RoundedMixtures | None] | None = None
        self._unviewed: tuple[Mixtures, RoundedMixtures | None] | None = None

    def of(self, mixtures: Mixtures) -> RoundedMixtures | None:
        """None if the model is too small to gain, or not of a kind that can be rounded."""
        plain = len(mixtures.offsets) == 1 and not mixtures.shared and (mixtures.stream_weights == 1).all()
        if not (plain and len(mixtures.terms) >= FEWEST_GAUSSIANS):
            return None
        last, unviewed = self._last, self._unviewed
        if last is None or last[0] is not mixtures:
            if unviewed is None or not _differ_only_in_views(unviewed[0], mixtures):
                unviewed = self._unviewed = mixtures, _rounded(mixtures)
            last = self._last = mixtures, unviewed[1] and _viewed(unviewed[1], mixtures)
        return last[1]


def _differ_only_in_views(one: Mixtures, other: Mixtures) -> bool:
    """Outlines depend on which Gaussians share a view, but not on what the view is."""

    def parts(mixtures: Mixtures) -> list[np.ndarray]:
        _, first, views = np.unique(mixtures.view_of, return_index=True, return_inverse=True)
        return [mixtures.offsets, mixtures.gaussians, mixtures.log_weights, first[views]]

    return one.terms is other.terms and all(map(np.array_equal, parts(one), parts(other), strict=True))


def _row_gaussians(mixtures: Mixtures) -> np.ndarray:
    """The Gaussian whose view and constant each row takes. For an outline it is the state's heaviest."""
    starts, weights = mixtures.offsets[0, :-1], mixtures.log_weights
    most = np.repeat(np.maximum.reduceat(weights, starts), np.diff(mixtures.offsets[0]))
    heaviest = np.maximum.reduceat(np.arange(len(weights)) * (weights == most), starts)
    return np.append(mixtures.gaussians, mixtures.gaussians[heaviest])


def _rounded(mixtures: Mixtures) -> RoundedMixtures | None:
    """The rows lack what `_viewed` adds. None if the rounding would be too coarse."""
    gaussians, size = _row_gaussians(mixtures), mixtures.terms.shape[1]
    terms, rows = mixtures.terms[gaussians], np.zeros(len(gaussians), _ROW)
    rows["constant"] = np.append(mixtures.log_weights, _outline(mixtures, terms, mixtures.view_of[gaussians]))
    ranges = np.array([np.full(size, np.inf), np.full(size, -np.inf)], np.float32)
    _find_ranges(mixtures.terms, ranges)
    weights = np.empty((len(rows), size), np.int32)
    rounded = RoundedMixtures(ranges.mean(axis=0), (ranges[1] - ranges[0]) / 2, weights, rows)
    _round_weights(terms, rounded, weights.view(np.int16))
    return rounded if rows["step"].max() * LEVELS <= _COARSEST else None


def _viewed(rounded: RoundedMixtures, mixtures: Mixtures) -> RoundedMixtures:
    """With the Gaussians' views, and their constants, which hold the views' Jacobians."""
    gaussians, rows = _row_gaussians(mixtures), rounded.rows.copy()
    rows["constant"] += mixtures.constants[gaussians]
    rows["space"] = views = mixtures.view_of[gaussians]
    ends = np.flatnonzero(np.diff(views, append=-1))
    rows["alike"] = np.minimum(np.repeat(ends, np.diff(ends, prepend=-1)) - np.arange(len(rows)), 3)
    return rounded._replace(rows=rows)


def _outline(mixtures: Mixtures, terms: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Make the last rows of `terms` the outlines, and return their constants less the heaviest Gaussians'.

    Gaussians in different spaces can't be merged, so only those in the heaviest one's count.
    """
    starts, count = mixtures.offsets[0, :-1], len(mixtures.gaussians)
    state_of = np.repeat(np.arange(len(starts)), np.diff(mixtures.offsets[0]))
    own, outlines, scales = terms[:count], terms[count:], terms[:count, :, 0].copy()
    counts = views[:count] == views[count + state_of]
    shares = np.exp(np.maximum(mixtures.log_weights, -50)) * counts
    shares = (shares / np.add.reduceat(shares, starts)[state_of])[:, None]
    means = -own[:, :, 1] / scales
    centres = np.add.reduceat(shares * means, starts)
    variances = np.add.reduceat(shares * (0.5 / scales**2 + (means - centres[state_of]) ** 2), starts)
    merged = np.sqrt(0.5 / variances)
    constants = np.log(merged / outlines[:, :, 0]).sum(axis=1)
    outlines[:, :, 0], outlines[:, :, 1] = merged, -merged * centres
    return constants


@hot
def _find_ranges(terms: np.ndarray, ranges: np.ndarray) -> None:
    for gaussian in range(len(terms)):
        for row in range(terms.shape[1]):
            scale, shift = terms[gaussian, row, 0], terms[gaussian, row, 1]
            mean, reach = -shift / scale, single(_DEVIATIONS * 0.5**0.5) / scale
            ranges[0, row], ranges[1, row] = (
                min(ranges[0, row], mean - reach),
                max(ranges[1, row], mean + reach),
            )


@inline
def _expanded(terms: np.ndarray, rounded: RoundedMixtures, row: int) -> tuple[float, float, float]:
    """A feature's part in a log density, as the factors of 1, z and z squared, for z from -1 to 1."""
    slope, middle = terms[row, 0] * rounded.radii[row], terms[row, 0] * rounded.centres[row] + terms[row, 1]
    return -middle * middle, single(-2) * slope * middle, -slope * slope


@hot
def _round_weights(terms: np.ndarray, rounded: RoundedMixtures, halves: np.ndarray) -> None:
    """Each Gaussian gets the finest step at which its weights fit in 16 bits, and any sum in 32."""
    size = terms.shape[1]
    for gaussian in range(len(terms)):
        constant, total, largest = 0.0, 0.0, 0.0
        for row in range(size):
            own, linear, square = _expanded(terms[gaussian], rounded, row)
            constant, total = constant + own, total + abs(linear) - square
            largest = max(largest, abs(linear), -square)
        level = max(total / (2**31 // LEVELS - 2 * size), largest / 32767)
        rounded.rows[gaussian].step = level / LEVELS
        rounded.rows[gaussian].constant += constant
        for row in range(size):
            _, linear, square = _expanded(terms[gaussian], rounded, row)
            halves[gaussian, 2 * row] = np.int32(np.rint(linear / level))
            halves[gaussian, 2 * row + 1] = np.int32(np.rint(square / level))
