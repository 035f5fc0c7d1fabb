"""Scoring all of a large model's states in 16-bit integers, which is what a beam search spends most time on.

A diagonal Gaussian's log density is a constant plus a weighted sum of each feature and its square. With the
features and the weights rounded to 16 bits, one instruction does both products, for twice as many frames as
it would in float32. A mixture's sum is taken a component at a time, by a polynomial for log(1 + exp(-d)).
A state's score for a frame is then typically off by a few hundredths, where beams are in the hundreds.

Statistics, alignment and the search within lattices need only a few states, which `scores.py` gives exactly.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.scores import LOG_ZERO, Mixtures, Scores, load_run, project
from wfst_asr.base.kernels import simd
from wfst_asr.base.kernels.jit import hot, inline, single
from wfst_asr.base.kernels.simd import WIDTH

FEWEST_GAUSSIANS = 4000
"""A smaller model is scored exactly, since rounding would save little."""

_STATES_TOGETHER = 64
_LEVELS = 1 << 14
"""The integer that stands for the end of a feature's range, and for its square."""
_DEVIATIONS = 6
"""The range reaches so far beyond every Gaussian's mean. Features outside it are clipped."""
_COARSEST = 1.0
"""No level of a Gaussian's weights may be worth more nats. Only variances far below the others make it so.

The narrowest Gaussians' scores are off by up to about this much.
"""


class RoundedMixtures(NamedTuple):
    """A component's weighted log density is its constant, plus its step times its weights' products."""

    centres: np.ndarray
    radii: np.ndarray
    """(D,) the middle of each feature's range, and half its width."""
    weights: np.ndarray
    """(G, D) each int32 holds the int16 weights of a feature and of its square."""
    steps: np.ndarray
    constants: np.ndarray

    @classmethod
    def of(cls, mixtures: Mixtures) -> "RoundedMixtures | None":
        """None if the model is too small to gain, or not of a kind that can be rounded."""
        terms, plain = mixtures.terms, len(mixtures.offsets) == 1 and not mixtures.shared
        if not (plain and len(terms) >= FEWEST_GAUSSIANS):
            return None
        size = terms.shape[1]
        ranges = np.array([np.full(size, np.inf), np.full(size, -np.inf)], np.float32)
        _find_ranges(terms, ranges)
        steps, constants = np.empty((2, len(terms)), np.float32)
        weights = np.empty((len(terms), size), np.int32)
        rounded = cls(ranges.mean(axis=0), (ranges[1] - ranges[0]) / 2, weights, steps, constants)
        _round_weights(terms, rounded, weights.view(np.int16))
        return rounded if steps.max() * _LEVELS <= _COARSEST else None

    def matrix(self, scores: Scores, first: int, last: int) -> np.ndarray:
        """Like `scores.matrix(first, last)`. The scores must have the terms that these were made of."""
        count = min(last, scores.frame_count) - first
        by_state = simd.aligned_empty(scores.state_count, -(-count // WIDTH) * WIDTH)
        powers = simd.aligned_empty(by_state.shape[1] // WIDTH, *scores.viewed.shape).view(np.int16)
        _fill_matrix(self, scores, first, powers, by_state)
        return by_state[:, :count].T


class Rounding:
    """Gives the rounded form of some mixtures. Most speakers' models have the same, so it keeps the last."""

    def __init__(self) -> None:
        self._kept: tuple[np.ndarray | None, RoundedMixtures | None] = None, None

    def of(self, mixtures: Mixtures) -> RoundedMixtures | None:
        terms, rounded = self._kept
        if terms is not mixtures.terms:
            rounded = RoundedMixtures.of(mixtures)
            self._kept = mixtures.terms, rounded
        return rounded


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
        level = max(total / (2**31 // _LEVELS - 2 * size), largest / 32767)
        rounded.steps[gaussian], rounded.constants[gaussian] = level / _LEVELS, constant
        for row in range(size):
            _, linear, square = _expanded(terms[gaussian], rounded, row)
            halves[gaussian, 2 * row] = np.int32(np.rint(linear / level))
            halves[gaussian, 2 * row + 1] = np.int32(np.rint(square / level))


@hot
def _fill_matrix(
    rounded: RoundedMixtures, scores: Scores, first: int, powers: np.ndarray, by_state: np.ndarray
) -> None:
    """`powers` is room for each block's features and their squares: (blocks, views, D, WIDTH x 2).

    A few states at a time go through all the blocks, so that their weights come from memory only once.
    """
    mixtures, length = scores.mixtures, by_state.shape[1]
    for block in range(len(powers)):
        load_run(scores, first + block * WIDTH)
        for view in range(powers.shape[1]):
            project(scores, view)
            _round_frames(rounded, scores.viewed[view], powers[block, view])
    for start in range(0, len(by_state), _STATES_TOGETHER):
        for block in range(len(powers)):
            for state in range(start, min(start + _STATES_TOGETHER, len(by_state))):
                total = _mixture(rounded, mixtures, powers[block], state) * mixtures.stream_weights[state, 0]
                simd.store(by_state, state * length + block * WIDTH, total)


@inline
def _mixture(rounded: RoundedMixtures, mixtures: Mixtures, powers: np.ndarray, state: int) -> simd.Lanes:
    """Components go two at a time if they have the same view, since loading it takes longest."""
    total = simd.repeat(LOG_ZERO)
    component, last = mixtures.offsets[0, state], mixtures.offsets[0, state + 1] - 1
    while component <= last:
        one, other = mixtures.gaussians[component], mixtures.gaussians[min(component + 1, last)]
        view = mixtures.view_of[one]
        if component < last and mixtures.view_of[other] == view:
            earlier, products = simd.pair_products(
                powers[view], (rounded.weights[one], rounded.weights[other])
            )
            total = _log_sum(total, _density(rounded, mixtures, component, earlier))
            component += 1
        else:
            (products,) = simd.pair_products(powers[view], (rounded.weights[one],))
        total = _log_sum(total, _density(rounded, mixtures, component, products))
        component += 1
    return total


@inline
def _density(
    rounded: RoundedMixtures, mixtures: Mixtures, component: int, products: simd.Lanes
) -> simd.Lanes:
    gaussian = mixtures.gaussians[component]
    constant = mixtures.constants[gaussian] + rounded.constants[gaussian] + mixtures.log_weights[component]
    return products * rounded.steps[gaussian] + constant


@inline
def _round_frames(rounded: RoundedMixtures, frames: np.ndarray, powers: np.ndarray) -> None:
    for row in range(len(frames)):
        centre, factor = rounded.centres[row], single(_LEVELS) / rounded.radii[row]
        for lane in range(WIDTH):
            whole = np.rint(
                min(max((frames[row, lane] - centre) * factor, single(-_LEVELS)), single(_LEVELS))
            )
            powers[row, 2 * lane] = np.int32(whole)
            powers[row, 2 * lane + 1] = np.int32(np.rint(whole * whole * single(1 / _LEVELS)))


@inline
def _log_sum(a: simd.Lanes, b: simd.Lanes) -> simd.Lanes:
    """log(exp(a) + exp(b)), to within 0.02."""
    near = simd.maximum(1.0 - simd.maximum(a - b, b - a) * (1 / 5.6), 0.0)
    square = near * near
    return simd.maximum(a, b) + square * square * 0.6931471806
