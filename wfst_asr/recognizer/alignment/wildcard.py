"""A phone that fits any sound, as a filler model does in keyword spotting.

It speaks what has no pronunciation: labels such as `[laughter]`, unknown words, and speech that the
transcript lacks. Its score is that of a free loop of all the model's phones, less a margin. The right words
fit nearly as well as the loop, so they beat the wildcard, and wrong words lose to it.

The wildcard has one state, which comes after the model's own, so its scores are one more column.
Costs in this package are in nats, and `Defaults.unit` turns them into a model's scores.
"""

from dataclasses import replace

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.kernels.simd import WIDTH
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.search.beam.lookahead import StateLoop
from wfst_asr.search.free_loop import FreeLoop

WILDCARD = "<any>"

SPEECH_MARGIN = 60.0
"""The nats a second by which the wildcard scores below the free loop. A higher one finds fewer mismatches."""
PAUSE_MARGIN = 15.0
"""The same below the model's pause, so that the wildcard can span a pause but never replaces one."""
WORST_MISFIT = 300.0
"""In the search for mismatches, no state scores more nats a second than this below the free loop. A few
frames that a model gets badly wrong then can't outweigh the transcript."""

_TRANSITIONS = np.array([[0, 1, 0], [0, 1, 1], [0, 0, 0]])


def with_wildcard(hmms: HmmSet) -> HmmSet:
    """The set with one more phone, which is the same context to its neighbours as a pause is."""
    context, table = hmms.context, hmms.context.table
    count, pause = len(context.phones), context.silence.phone
    contexts = [*range(count), context.phones.index(pause) if pause else count, count]
    for axis in (1, 3):
        table = table.take(contexts, axis) if table.shape[axis] > 1 else table
    table = np.insert(table, count, len(hmms.hmm_names), axis=2)
    copies = 2 if context.is_ctc else 1  # Each phone of a CTC model has two HMMs.
    states = np.full((copies, hmms.hmm_states.shape[1]), -1)
    states[:, 0] = hmms.state_count
    return HmmSet(
        replace(context, phones=(*context.phones, WILDCARD), table=table),
        (*hmms.transitions, _TRANSITIONS),
        np.concatenate([hmms.hmm_states, states]),
        np.append(hmms.hmm_transitions, [len(hmms.transitions)] * copies),
        hmms.hmm_names + (WILDCARD,) * copies,
        hmms.state_count + 1,
        hmms.frame_ticks,
    )


class WildcardScorer:
    """Derives the wildcard's scores from a model's."""

    def __init__(self, model: AcousticModel) -> None:
        self._loop, self._unit = StateLoop.of(model.hmms), model.defaults.unit
        self._pause = np.flatnonzero(model.hmms.states_of(model.hmms.context.silence.phone))
        self._frame_scale = self._unit * model.hmms.frame_ticks / TICKS_PER_SECOND

    def scores(self, scores: Scores) -> np.ndarray:
        """(frames, 2) the wildcard's score, and the floor that `WORST_MISFIT` sets for the other states."""
        free = FreeLoop(self._loop, self._unit)
        columns = np.empty((scores.frame_count, 2), np.float32)
        for first in range(0, scores.frame_count, WIDTH):
            block = scores.matrix(first, first + WIDTH)
            best, pause = free.feed(block), block[:, self._pause].max(axis=1, initial=-np.inf)
            columns[first : first + WIDTH, 0] = np.maximum(
                best - SPEECH_MARGIN * self._frame_scale, pause - PAUSE_MARGIN * self._frame_scale
            )
            columns[first : first + WIDTH, 1] = best - WORST_MISFIT * self._frame_scale
        return columns
