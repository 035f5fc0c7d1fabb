"""Scoring a large Gaussian model for a beam search: all the outlines, and only the mixtures that it reaches.

The look-ahead needs every state, but only roughly. It gets the outlines' scores for the mean of every three
frames. The search needs true scores, but for few states. It `want`s those, and `score_wanted` scores them for
the group of 16 frames that it is in, one in each lane of a vector.

A mixture's sum is taken a component at a time, by a polynomial for log(1 + exp(-d)). With the rounding, a
state's score for a frame is typically off by a few hundredths, where beams are in the hundreds. Statistics,
alignment and the search within lattices get exact scores from `scores.py`.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.rounded import LEVELS, RoundedMixtures
from wfst_asr.acoustic.scores import LOG_ZERO, Scores, load_run, project
from wfst_asr.base.kernels import simd
from wfst_asr.base.kernels.jit import Record, hot, inline, single, unsigned
from wfst_asr.base.kernels.simd import GROUP, WIDTH

STRIDE = 3
"""So many frames share their outlines' scores."""
SPAN = STRIDE * WIDTH
"""So many frames are loaded at a time."""


class RoundedScores(NamedTuple):
    """The scores of one utterance, of which a span of frames is loaded. Not for two threads."""

    weights: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray
    powers: np.ndarray
    """(groups, views, D, GROUP x 2) the loaded features and their squares."""
    table: np.ndarray
    """(S, GROUP)"""
    stamps: np.ndarray
    """(S,) the group of frames that each state's scores in the table are for."""
    wanted: np.ndarray
    """The states that wait to be scored."""

    @classmethod
    def of(cls, rounded: RoundedMixtures, scores: Scores) -> RoundedScores:
        """`rounded` is the rounded form of the scores' mixtures."""
        return cls(
            rounded.weights,
            rounded.rows,
            scores.mixtures.offsets[0],
            powers=_powers(scores, SPAN),
            table=simd.aligned_zeros(scores.state_count, GROUP),
            stamps=np.full(scores.state_count, -1, np.int32),
            wanted=np.empty(scores.state_count + 1, np.uint32),
        )

    def load(self, rounded: RoundedMixtures, scores: Scores, first: int, outlines: np.ndarray) -> None:
        """Load the span from frame `first`, and give each stride from there on a column of `outlines`.

        The columns beyond WIDTH are for the look-ahead's horizon. The last frame stands for those after it.
        """
        left = scores.frame_count - first
        # At the end of the speech, whole groups are scored only as far as the last stride looks ahead.
        count = min(outlines.shape[1], (left // STRIDE + outlines.shape[1] - WIDTH) // GROUP * GROUP + GROUP)
        frames = np.arange(first, first + STRIDE * count).reshape(count, STRIDE).T
        means = scores.features.take(frames, axis=0, mode="clip").sum(axis=0) / STRIDE
        powers = _powers(scores, count)
        _round_frames(rounded, scores.over(means), 0, powers)
        _score_outlines(self, powers, outlines)
        _round_frames(rounded, scores, first, self.powers[: -(-left // GROUP)])

    def rule_out(self, frame: int) -> None:
        """Make every state impossible in a frame."""
        self.table[:], self.stamps[:] = -np.inf, frame // GROUP


def _powers(scores: Scores, frames: int) -> np.ndarray:
    return simd.aligned_empty(frames // GROUP, *scores.viewed.shape[:2], GROUP).view(np.int16)


@inline
def want(scores: RoundedScores, frame: int, state: int, count: int) -> int:
    """Queue a state after `count` others, unless it has a score for this frame. Returns the new count."""
    group = unsigned(frame) // unsigned(GROUP)
    scores.wanted[unsigned(count)] = state
    count += scores.stamps[state] != group
    scores.stamps[state] = group
    return count


@inline
def wanted_score(scores: RoundedScores, frame: int, state: int) -> float:
    return scores.table[state, unsigned(frame & GROUP - 1)]


@hot
def score_wanted(scores: RoundedScores, frame: int, count: int) -> None:
    """Each mixture's weights are fetched from memory while the one before it is scored."""
    powers, offsets = scores.powers[unsigned(frame % SPAN // GROUP)], scores.offsets
    for place in range(count):
        state, following = scores.wanted[place], scores.wanted[min(place + 1, count - 1)]
        row, last, total = offsets[state], offsets[state + 1] - 1, simd.repeat_in_group(LOG_ZERO)
        for later in range(offsets[following], offsets[following + 1]):
            simd.prefetch_row(scores.weights, unsigned(later))
        simd.prefetch(scores.rows, offsets[following])
        while row <= last:
            densities, done = _densities(scores, powers, row, last)
            for density in densities:
                total = _log_sum(total, density) if row <= done else total
                row += row <= done
        simd.store(scores.table, state * GROUP, total)


@hot
def _round_frames(rounded: RoundedMixtures, scores: Scores, first: int, powers: np.ndarray) -> None:
    for group in range(len(powers)):
        load_run(scores, first + group * GROUP)
        for view in range(powers.shape[1]):
            if 0 <= scores.mixtures.sole_view != view:
                continue
            project(scores, view)
            for row in range(powers.shape[2]):
                features = simd.load_group(scores.viewed[view], row * GROUP)
                levels = (features - rounded.centres[row]) * (single(LEVELS) / rounded.radii[row])
                levels = 0.0 - simd.maximum(0.0 - simd.maximum(levels, -LEVELS), -LEVELS)
                simd.store_pairs(powers[group, view], row * 2 * GROUP, levels, levels * levels * (1 / LEVELS))


@hot
def _score_outlines(scores: RoundedScores, powers: np.ndarray, outlines: np.ndarray) -> None:
    row = first = scores.offsets[len(outlines)]
    while row < len(scores.rows):
        done = row
        for group in range(len(powers)):
            densities, done = _densities(scores, powers[group], row, len(scores.rows) - 1)
            for place, density in enumerate(densities):
                state = min(row + place, done) - first
                simd.store(outlines, state * outlines.shape[1] + group * GROUP, density)
        row = done + 1


@inline
def _densities(
    scores: RoundedScores, powers: np.ndarray, first: int, last: int
) -> tuple[tuple[simd.Lanes, ...], int]:
    """Four rows' densities for a group, and the last of those rows.

    They stop at `last`, or before another view. The last one is then repeated.
    """
    weights, rows, a = scores.weights, scores.rows, unsigned(first)
    last = min(last, first + rows[a].alike)
    b, c, d = unsigned(min(first + 1, last)), unsigned(min(first + 2, last)), unsigned(last)
    w, x, y, z = simd.pair_products(powers[rows[a].space], (weights[a], weights[b], weights[c], weights[d]))
    return (_scaled(w, rows[a]), _scaled(x, rows[b]), _scaled(y, rows[c]), _scaled(z, rows[d])), last


@inline
def _scaled(products: simd.Lanes, row: Record) -> simd.Lanes:
    return products * row.step + row.constant


@inline
def _log_sum(a: simd.Lanes, b: simd.Lanes) -> simd.Lanes:
    """log(exp(a) + exp(b)), to within 0.02."""
    near = simd.maximum(1.0 - simd.maximum(a - b, b - a) * (1 / 5.6), 0.0)
    square = near * near
    return simd.maximum(a, b) + square * square * 0.6931471806
