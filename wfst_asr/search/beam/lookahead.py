"""Acoustic look-ahead: how well the next few frames can go from each tied state.

A backward Viterbi pass over a loop of all the model's states, free of words and LM, gives each state
the best score of the frames within the horizon. The beam is applied to a token's score plus this, so a
token that is about to fail goes early and a narrower beam makes the same search errors. Each phone costs
a little, or the loop would fit anything by hopping from one to the next.

This is a form of the acoustic look-ahead of Nolden, Schlüter and Ney (2011). The pass runs for 64 starting
frames at once, one in each lane of a vector. Its result is then transposed, since the search reads all the
states of one frame.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.kernels import simd
from wfst_asr.base.kernels.jit import hot, inline
from wfst_asr.base.kernels.simd import GROUP, WIDTH

HORIZON_SECONDS = 0.08
PHONE_COST = 2.0
"""What entering a phone costs, before the LM scale: about a real path's LM cost for each phone."""

_TILE = WIDTH // 2
"""The states whose two costs fill the lanes."""


class StateLoop(NamedTuple):
    """What may follow each state, besides itself. Junction S + p leads to the first states of phone p."""

    offsets: np.ndarray
    following: np.ndarray
    state_count: int
    horizon: int
    """The number of frames to look ahead."""

    @classmethod
    def of(cls, model: HmmSet) -> StateLoop:
        context, states = model.context, model.state_count
        count = len(context.phones)
        table, anything = context.table, states + count
        # Which HMMs each phone has, and which phones may follow each HMM.
        pairs = np.unique((table.astype(np.int64) * count + np.arange(count)[:, None])[table >= 0])
        hmm_of_phone, phone = np.divmod(pairs, count)
        rights = table.shape[3]
        hmm_before, right = np.divmod(
            np.unique((table.astype(np.int64) * rights + np.arange(rights))[table >= 0]), rights
        )
        junction = np.where(
            (rights > 1) & (right < count) & (context.kind == "cross-word"), states + right, anything
        )
        edges = [(np.full(count, anything), states + np.arange(count))]
        if context.silence.short_pause is not None:
            short = states + context.phones.index(context.silence.short_pause)
            hmm_before, junction = np.tile(hmm_before, 2), np.append(junction, np.full(len(junction), short))
        longest = model.hmm_states.shape[1]
        moves = np.zeros(
            (len(model.transitions), longest + 1, longest + 1), bool
        )  # The last index is outside.
        for number, matrix in enumerate(model.transitions):
            size = len(matrix) - 2
            moves[number][np.ix_([longest, *range(size)], [*range(size), longest])] = matrix[:-1, 1:] > 0
        moves = moves[model.hmm_transitions]
        hmm, source, target = np.nonzero(moves[:, :-1, :-1] & ~np.eye(longest, dtype=bool))
        edges.append((model.hmm_states[hmm, source], model.hmm_states[hmm, target]))
        row, slot = np.nonzero(moves[hmm_of_phone, -1, :-1])
        edges.append((states + phone[row], model.hmm_states[hmm_of_phone[row], slot]))
        row, slot = np.nonzero(moves[hmm_before, :-1, -1])
        edges.append((model.hmm_states[hmm_before[row], slot], junction[row]))
        keys = np.unique(
            np.concatenate([source.astype(np.int64) * (anything + 1) + target for source, target in edges])
        )
        source, following = np.divmod(keys, anything + 1)
        offsets = np.searchsorted(source, np.arange(anything + 2))
        return cls(offsets, following.astype(np.int32), states, model.frames_in(HORIZON_SECONDS))


class Window(NamedTuple):
    """The log likelihoods of up to WIDTH frames and of their horizon, and what `look_ahead` makes of them.

    With outlines' scores, each of these frames stands for a stride of several.
    """

    scores: np.ndarray
    """(S, WIDTH + horizon or more), in whole groups."""
    costs: np.ndarray
    """(WIDTH, S or more, 2) each frame's own cost in each state, and its look-ahead."""
    ahead: np.ndarray
    tile: np.ndarray

    @classmethod
    def of(cls, loop: StateLoop) -> Window:
        return cls(
            scores=simd.aligned_zeros(loop.state_count, WIDTH + -(-loop.horizon // GROUP) * GROUP),
            costs=simd.aligned_zeros(WIDTH, -(-loop.state_count // _TILE) * _TILE, 2),
            ahead=simd.aligned_zeros(2, len(loop.offsets) - 1, WIDTH),
            tile=simd.aligned_zeros(2, WIDTH, WIDTH),
        )


@hot
def look_ahead(
    loop: StateLoop, window: Window, weight: float, phone_cost: float, count: int, stride: int
) -> None:
    """Fill in the window's costs for its first `count` frames.

    Lanes are frames, so the scores of so many steps ahead are a load that is shifted by as many. With a
    `stride`, each score stands for so many frames, and the look-ahead is that of their middle one.
    """
    states, anything, length = loop.state_count, len(loop.offsets) - 2, window.scores.shape[1]
    later, now = window.ahead[0], window.ahead[1]
    shift = (loop.horizon + stride // 2) // stride
    for state in range(states):
        simd.store(later, state * WIDTH, simd.load(window.scores, state * length + shift))
    for step in range(loop.horizon - 1, -1, -1):
        shift = (step + stride // 2) // stride
        for junction in range(states, anything + 1):
            best = _best_after(loop, later, junction, simd.repeat(-np.inf))
            simd.store(later, junction * WIDTH, best - phone_cost * (junction < anything))
        for state in range(states):
            best = _best_after(loop, later, state, simd.load(later, state * WIDTH))
            simd.store(
                now, state * WIDTH, best + simd.load(window.scores, state * length + shift) if step else best
            )
        later, now = now, later
    for first in range(0, states, _TILE):
        for state in range(first, min(first + _TILE, states)):
            place = 2 * (state - first) * WIDTH
            simd.store(window.tile, place, 0.0 - simd.load(window.scores, state * length))
            simd.store(window.tile, place + WIDTH, simd.load(later, state * WIDTH) * -weight)
        simd.transpose(window.tile)
        for frame in range(count):
            simd.store(window.costs[frame], 2 * first, simd.load(window.tile, frame * WIDTH))


@hot
def without_look_ahead(log_likelihoods: np.ndarray, costs: np.ndarray) -> None:
    """Fill in a window's costs for (frames, states) scores, with every look-ahead 0."""
    for frame in range(len(log_likelihoods)):
        for state in range(log_likelihoods.shape[1]):
            costs[frame, state, 0], costs[frame, state, 1] = -log_likelihoods[frame, state], 0


@inline
def _best_after(loop: StateLoop, scores: np.ndarray, node: int, best: simd.Lanes) -> simd.Lanes:
    for following in loop.following[loop.offsets[node] : loop.offsets[node + 1]]:
        best = simd.maximum(best, simd.load(scores, following * WIDTH))
    return best
