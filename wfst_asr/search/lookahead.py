"""Acoustic look-ahead: how well the next few frames can go from each tied state.

A backward Viterbi pass over a loop of all the model's states, free of words and LM, gives each state
the best score of the next HORIZON frames. The beam is applied to a token's score plus this, so a
token that is about to fail goes early and a narrower beam makes the same search errors.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.model import Model
from wfst_asr.base import simd
from wfst_asr.base.jit import hot
from wfst_asr.base.simd import WIDTH

HORIZON = 8
STRIDE = WIDTH - HORIZON
"""How many frames of a window have their whole horizon inside it."""


class StateLoop(NamedTuple):
    """What may follow each state, besides itself. Junction S + p leads to the first states of phone p."""

    offsets: np.ndarray
    following: np.ndarray
    state_count: int

    @classmethod
    def of(cls, model: Model) -> "StateLoop":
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
        return cls(np.searchsorted(source, np.arange(anything + 2)), following.astype(np.int32), states)

    def workspace(self) -> np.ndarray:
        """The working memory of `look_ahead`."""
        return simd.aligned_zeros(2, len(self.offsets), WIDTH)


@hot
def look_ahead(
    loop: StateLoop, window: np.ndarray, work: np.ndarray, weight: float, costs: np.ndarray
) -> None:
    """Turn (S, WIDTH) log likelihoods into (frames, S, 2) costs: each frame's own, and its look-ahead.

    Lanes are frames, so one step further ahead is a load that is shifted by one. The lanes past
    STRIDE fill with values from the next row, and are not used.
    """
    states, nodes = loop.state_count, len(loop.offsets) - 1
    entered, ahead = work[0], work[1]
    for state in range(states + 1):
        simd.store(ahead, state * WIDTH, simd.repeat(0.0))
    for _ in range(HORIZON if weight > 0 else 0):
        for state in range(states):
            here = state * WIDTH
            simd.store(entered, here, simd.load(window, here) + simd.load(ahead, here + 1))
        for turn in range(nodes):
            node = turn + states - (nodes if turn + states >= nodes else 0)  # Junctions first.
            best = simd.load(entered, node * WIDTH) if node < states else simd.repeat(-np.inf)
            for edge in range(loop.offsets[node], loop.offsets[node + 1]):
                best = simd.maximum(best, simd.load(entered, loop.following[edge] * WIDTH))
            simd.store(ahead if node < states else entered, node * WIDTH, best)
    for first in range(
        0, states, 16
    ):  # In tiles, so that neither side of the transposition leaves the cache.
        for frame in range(len(costs)):
            for state in range(first, min(first + 16, states)):
                costs[frame, state, 0] = -window[state, frame]
                costs[frame, state, 1] = -np.float32(weight) * ahead[state, frame + 1]
