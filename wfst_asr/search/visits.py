"""Alignments end to end, so that their contexts and occupancies take a few array operations in all."""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import Context
from wfst_asr.acoustic.context_rule import ContextRule, contexts
from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import hot
from wfst_asr.search.occupancies import Occupancies


class Visits(NamedTuple):
    """The phones of some utterances, and their visits to states, as `Alignment.join` gives them."""

    phones: np.ndarray
    opens_word: np.ndarray
    """(phones,)"""
    opens_utterance: np.ndarray
    phone_of: np.ndarray
    slots: np.ndarray
    durations: np.ndarray
    frames: np.ndarray
    """The frames that the visits fill, in order."""

    def contexts(self, context: Context) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each phone's position, left context, identity and right context: indices into `full_table`."""
        rule, phones = ContextRule.of(context), self.phones.astype(np.int64)
        position, left, phones, right = contexts(rule, phones, self.opens_word, self.opens_utterance)
        return position, left, phones, right

    def hmms(self, model: HmmSet) -> np.ndarray:
        """(phones,) the model's HMM for each."""
        hmms = model.context.full_table[self.contexts(model.context)]
        if (hmms < 0).any():
            raise WfstAsrError("the model has no HMM for a phone of the alignment in its context")
        return hmms

    def occupancies(self, model: HmmSet) -> Occupancies:
        """One tied state for each frame, and the transitions taken."""
        if model.context.is_ctc:
            raise WfstAsrError("an alignment by a CTC network gives no occupancies of states")
        hmms, slots = self.hmms(model), self.slots
        if (slots >= (model.hmm_states >= 0).sum(axis=1)[hmms[self.phone_of]]).any():
            raise WfstAsrError("the alignment was made with a model of other topologies")
        states = np.repeat(model.hmm_states[hmms[self.phone_of], slots], self.durations)
        transitions = np.zeros(model.transition_offsets[-1])
        _count_transitions(self, model.hmm_transitions[hmms], model.transition_offsets, transitions)
        return Occupancies(self.frames, states, np.ones(len(states), np.float32), transitions)


@hot
def _count_transitions(visits: Visits, matrices: np.ndarray, offsets: np.ndarray, counts: np.ndarray) -> None:
    visit = 0
    for phone in range(len(matrices)):
        first, state = offsets[matrices[phone]], 0
        size = round(np.sqrt(offsets[matrices[phone] + 1] - first))
        while visit < len(visits.slots) and visits.phone_of[visit] == phone:
            counts[first + state * size + visits.slots[visit] + 1] += 1
            state = visits.slots[visit] + 1
            counts[first + state * size + state] += visits.durations[visit] - 1
            visit += 1
        counts[first + state * size + size - 1] += 1
