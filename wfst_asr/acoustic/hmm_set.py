"""The structure of an acoustic model, which is all that graphs and searches need to know of it."""

from functools import cached_property
from typing import Annotated, Any

import numpy as np

from wfst_asr.acoustic.context import Context
from wfst_asr.acoustic.tied_list import split_name
from wfst_asr.base import storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import require, require_indices
from wfst_asr.base.stored import Codec, Stored
from wfst_asr.base.units import TICKS_PER_SECOND

SmallMatrix = Annotated[np.ndarray, Codec(np.ndarray.tolist, np.array)]
"""Stored as lists of numbers, since a model may have thousands."""


class HmmSet(Stored):
    """HMMs over S tied states, and which of them stands for each phone in each context.

    It says nothing of how a state is scored: by Gaussians, by a network or by anything else.
    """

    context: Context
    transitions: tuple[SmallMatrix, ...]
    """Matrices of probabilities, as in HTK: the first and last of their N + 2 states emit nothing."""
    hmm_states: np.ndarray
    """(H, largest N) each HMM's tied states, padded with -1."""
    hmm_transitions: np.ndarray
    """(H,) each HMM's transition matrix."""
    hmm_names: tuple[str, ...]
    state_count: int
    frame_ticks: int
    """The time from one scored frame to the next, in ticks of 100 ns."""

    def __init__(
        self,
        context: Context,
        transitions: tuple[np.ndarray, ...],
        hmm_states: np.ndarray,
        hmm_transitions: np.ndarray,
        hmm_names: tuple[str, ...],
        state_count: int,
        frame_ticks: int,
    ) -> None:
        vars(self).update(  # This way also serves a subclass that is a frozen dataclass.
            context=context,
            transitions=tuple(np.asarray(matrix, np.float64) for matrix in transitions),
            hmm_states=np.ascontiguousarray(hmm_states, np.int32),
            hmm_transitions=np.ascontiguousarray(hmm_transitions, np.int32),
            hmm_names=hmm_names,
            state_count=state_count,
            frame_ticks=frame_ticks,
        )
        self._check_hmms()

    def changed(self, **parts: Any) -> HmmSet:
        """A plain set, without whatever scores its states, in which these parts are replaced."""
        return HmmSet(**{name: getattr(self, name) for name in HmmSet.__annotations__} | parts)

    def frames_in(self, seconds: float) -> int:
        """The number of frames that is nearest to so many seconds, and at least 1."""
        return max(round(seconds * TICKS_PER_SECOND / self.frame_ticks), 1)

    @cached_property
    def transition_offsets(self) -> np.ndarray:
        """Transition i to j of matrix m, of size n, has the number `transition_offsets[m] + i n + j`."""
        return np.cumsum([0, *(matrix.size for matrix in self.transitions)])

    @cached_property
    def transition_scores(self) -> np.ndarray:
        """The log probability of each transition, by its number."""
        with np.errstate(divide="ignore"):
            return np.log(np.concatenate([matrix.ravel() for matrix in self.transitions]))

    @cached_property
    def tying(self) -> str:
        """A hash of all that a graph depends on: models with the same one can share a graph."""
        shapes = [(matrix > 0).tolist() for matrix in self.transitions]
        return storage.fingerprint(
            [self.context.to_tree(), self.hmm_states, self.hmm_transitions, shapes, self.state_count]
        )

    def hmm_named(self, name: str) -> int:
        """The HMM with this name, or else the one for the context that a name like `a-b+c` spells."""
        if name in self._hmm_numbers:
            return self._hmm_numbers[name]
        left, phone, right = split_name(name)
        phones = (*self.context.phones, "")
        if phone and {left, phone, right} <= set(phones):
            hmm = self.context.full_table[0, phones.index(left), phones.index(phone), phones.index(right)]
            if hmm >= 0:
                return int(hmm)
        raise WfstAsrError(f"there is no model for {name}")

    @cached_property
    def _hmm_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.hmm_names)}

    def silence_states(self) -> np.ndarray:
        """(S,) whether each state belongs to the pause, the short pause or the garbage model."""
        silence = self.context.silence
        return self.states_of(silence.phone, silence.short_pause, silence.garbage)

    def states_of(self, *phones: str | None) -> np.ndarray:
        """(S,) whether each state belongs to one of these phones, in any context."""
        hmms = self.context.table[:, :, np.isin(self.context.phones, [phone or "" for phone in phones])]
        return np.isin(np.arange(self.state_count), self.hmm_states[np.unique(hmms[hmms >= 0])])

    def _check_hmms(self) -> None:
        require(self.frame_ticks > 0, "the frame period must be above 0")
        for matrix in self.transitions:
            square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1] >= 3
            require(
                square and np.isfinite(matrix).all() and matrix.min() >= 0, "a transition matrix is invalid"
            )
            require(not matrix[:, 0].any(), "a transition leads back to an HMM's entry")
        require(all(isinstance(name, str) for name in self.hmm_names), "an HMM's name is not text")
        count = len(self.hmm_names)
        require(self.hmm_states.ndim == 2 and len(self.hmm_states) == count, "HMM states are missing")
        require(self.hmm_transitions.shape == (count,), "HMM transitions are missing")
        require_indices(self.hmm_transitions, len(self.transitions), "transition matrix numbers")
        require_indices(self.hmm_states, self.state_count, "state numbers", lowest=-1)
        require_indices(self.context.table, count, "HMM numbers", lowest=-1)
        sizes = np.array([len(matrix) - 2 for matrix in self.transitions])[self.hmm_transitions]
        used = np.arange(self.hmm_states.shape[1]) < sizes[:, None]
        fits = np.array_equal(used, self.hmm_states >= 0) and np.array_equal(used.sum(axis=1), sizes)
        require(fits, "an HMM's states don't fit its transition matrix")
