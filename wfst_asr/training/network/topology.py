"""The HMMs that a network scores: left biphones that can be passed in one frame (Povey et al., 2016).

At 40 ms a frame, three states would make every phone too long. So a phone's first frame is in its first
state, and any further frames are in its second. All transitions are equally likely, which leaves
durations to the network.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import Context, Silence
from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.search.alignment import Alignment
from wfst_asr.statistics.speech import Speech
from wfst_asr.training.flat_start import Shapes, flat_start
from wfst_asr.training.trees import tie_states

TRANSITIONS = np.array([[0, 1, 0, 0], [0, 0, 0.5, 0.5], [0, 0, 0.5, 0.5], [0, 0, 0, 0]])
STATES_PER_HMM = 2

_FRAMES_PER_STATE = 200


class Phones(NamedTuple):
    """An utterance's phones, as the aligning model found them."""

    phones: np.ndarray
    hmms: np.ndarray
    """The network's HMM for each."""
    starts: np.ndarray
    """The frame of features at which each starts."""


def tie_biphones(
    speech: Speech, context: Context, alignments: Mapping[str, Alignment], *, states: int, stride: int
) -> tuple[HmmSet, dict[str, Phones]]:
    """At most `states` tied states for frames of `stride` feature frames, and each utterance's phones.

    `context` is that of the model that made the alignments. Its short pause becomes an ordinary pause.
    """
    silence = replace(context.silence, short_pause=None)
    names = tuple(name for name in context.phones if name != context.silence.short_pause)
    shapes = Shapes(states=STATES_PER_HMM, silence_states=STATES_PER_HMM)
    monophones = flat_start(speech.features, names, silence=silence, shapes=shapes)
    renamed = [name if name in names else silence.phone for name in context.phones]
    numbers = np.array([monophones.context.phones.index(name or "") for name in renamed])
    converted = {name: _in_two_states(each, numbers, stride) for name, each in alignments.items()}
    tied = tie_states(
        replace(speech.subset(converted), transforms={}),
        monophones,
        converted,
        states=states,
        right_context=False,
        word_position=False,
        min_count=_FRAMES_PER_STATE,
    )
    hmms = tied.changed(
        transitions=(TRANSITIONS,),
        hmm_transitions=np.zeros_like(tied.hmm_transitions),
        frame_ticks=stride * monophones.front_end.frame_ticks,
    )
    return hmms, {
        name: Phones(
            each.phones, each.hmms(tied), (np.cumsum(each.durations) - each.durations)[each.slots == 0]
        )
        for name, each in converted.items()
    }


def untied_hmms(count: int) -> HmmSet:
    """So many HMMs of the network's topology, each with states of its own: HMM h has 2 h and 2 h + 1."""
    names, own = tuple(map(str, range(count))), np.arange(count)
    context = Context("monophone", names, own.reshape(1, 1, -1, 1), Silence(None))
    states = np.arange(STATES_PER_HMM * count).reshape(count, -1)
    return HmmSet(context, (TRANSITIONS,), states, 0 * own, names, states.size, 1)


def _in_two_states(alignment: Alignment, numbers: np.ndarray, stride: int) -> Alignment:
    """Put each phone's first `stride` frames in its first state, and the rest in its second."""
    lengths = np.bincount(alignment.phone_of, alignment.durations, len(alignment.phones)).astype(np.int32)
    spoken = lengths > 0
    durations = np.column_stack([np.minimum(lengths, stride), lengths - stride])[spoken]
    phone_of, slots = np.nonzero(durations > 0)
    return replace(
        alignment,
        phones=numbers[alignment.phones[spoken]],
        word_of=alignment.word_of[spoken],
        phone_of=phone_of.astype(np.int32),
        slots=slots.astype(np.int16),
        durations=durations[phone_of, slots],
    )
