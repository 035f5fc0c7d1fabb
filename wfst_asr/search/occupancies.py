"""The evidence that every kind of training and adaptation works from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Occupancies(NamedTuple):
    """Sparse state weights: entry i gives the state `states[i]` the weight `weights[i]` at `frames[i]`.

    Baum-Welch, Viterbi alignment, lattice posteriors and the MPE derivative all take this form.
    """

    frames: np.ndarray
    """int32"""
    states: np.ndarray
    """int32"""
    weights: np.ndarray
    """float32"""
    transitions: np.ndarray
    """The expected count of each transition, numbered as by `HmmSet.transition_offsets`."""

    @classmethod
    def join(cls, parts: Sequence[Occupancies], starts: Sequence[int]) -> Occupancies:
        """Those of utterances whose frames lie end to end, each from its frame in `starts`."""
        frames = [part.frames + np.int32(start) for part, start in zip(parts, starts, strict=True)]
        states, weights = [part.states for part in parts], [part.weights for part in parts]
        transitions = np.sum([part.transitions for part in parts], axis=0)
        return cls(np.concatenate(frames), np.concatenate(states), np.concatenate(weights), transitions)

    def weighted(self, state_weights: np.ndarray) -> Occupancies:
        """With each state's entries scaled, as when silence is to count for less."""
        weights = (self.weights * state_weights[self.states]).astype(np.float32)
        kept = weights != 0
        return Occupancies(self.frames[kept], self.states[kept], weights[kept], self.transitions)
