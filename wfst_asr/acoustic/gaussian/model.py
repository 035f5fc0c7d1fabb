"""The acoustic model: a front end, Gaussians, HMMs and their tying."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wfst_asr.acoustic.context import Context
from wfst_asr.acoustic.gaussian.stream import Stream
from wfst_asr.acoustic.tied_list import split_name
from wfst_asr.base import storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.storage import Tree, require, require_indices
from wfst_asr.features.front_end import FrontEnd

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Model:
    """A set of HMMs over S tied states. Change one with `dataclasses.replace`.

    A state's log likelihood is the sum over streams of its stream weight times the log of its mixture.
    """

    front_end: FrontEnd
    streams: tuple[Stream, ...]
    stream_weights: np.ndarray
    """(S, streams)"""
    transitions: tuple[np.ndarray, ...]
    """Matrices of probabilities, as in HTK: the first and last of their N + 2 states emit nothing."""
    hmm_states: np.ndarray
    """(H, largest N) each HMM's tied states, padded with -1."""
    hmm_transitions: np.ndarray
    """(H,) each HMM's transition matrix."""
    hmm_names: tuple[str, ...]
    context: Context
    projection: np.ndarray | None = None
    """[A b], of shape (D, front end's dimension + 1): the streams see A x + b. Scores omit |det A|."""
    macros: Tree = field(default_factory=dict)
    """What an HTK model set called its parts, for export. It holds while the tying is unchanged."""

    def __post_init__(self) -> None:
        matrices = tuple(np.asarray(matrix, np.float64) for matrix in self.transitions)
        object.__setattr__(self, "transitions", matrices)
        object.__setattr__(self, "stream_weights", np.ascontiguousarray(self.stream_weights, np.float32))
        object.__setattr__(self, "hmm_states", np.ascontiguousarray(self.hmm_states, np.int32))
        object.__setattr__(self, "hmm_transitions", np.ascontiguousarray(self.hmm_transitions, np.int32))
        if self.projection is not None:
            object.__setattr__(self, "projection", np.ascontiguousarray(self.projection, np.float32))
        self._check()

    @property
    def state_count(self) -> int:
        return len(self.stream_weights)

    @property
    def gaussian_count(self) -> int:
        return sum(stream.gaussian_count for stream in self.streams)

    @property
    def dimension(self) -> int:
        """The size of a feature vector after the projection."""
        return self.front_end.dimension if self.projection is None else len(self.projection)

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
        phones = np.isin(
            self.context.phones, [silence.phone or "", silence.short_pause or "", silence.garbage or ""]
        )
        hmms = self.context.table[:, :, phones]
        return np.isin(np.arange(self.state_count), self.hmm_states[np.unique(hmms[hmms >= 0])])

    def project(self, features: np.ndarray) -> np.ndarray:
        """The front end's (frames, dimension) output, as the streams see it."""
        if self.projection is None:
            return features
        return features @ self.projection[:, :-1].T + self.projection[:, -1]

    def save(self, path: StrPath) -> None:
        storage.save(path, "model", FORMAT_VERSION, self.to_tree())

    @classmethod
    def load(cls, path: StrPath) -> "Model":
        return storage.load(path, "model", FORMAT_VERSION, cls.from_tree)

    def to_tree(self) -> Tree:
        return {
            "front_end": self.front_end.to_tree(),
            "streams": [stream.to_tree() for stream in self.streams],
            "stream_weights": self.stream_weights,
            "transitions": [matrix.tolist() for matrix in self.transitions],
            "hmm_states": self.hmm_states,
            "hmm_transitions": self.hmm_transitions,
            "hmm_names": self.hmm_names,
            "context": self.context.to_tree(),
            "projection": self.projection,
            "macros": self.macros,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> "Model":
        parts: Tree = {
            "front_end": FrontEnd.from_tree(tree["front_end"]),
            "streams": tuple(Stream(**stream) for stream in tree["streams"]),
            "hmm_names": tuple(tree["hmm_names"]),
            "context": Context.from_tree(tree["context"]),
        }
        return cls(**tree | parts)

    def _check(self) -> None:
        require(self.stream_weights.shape[1:] == (len(self.streams),), "stream weights are missing")
        require(self.streams and np.isfinite(self.stream_weights).all(), "a stream weight is not finite")
        if self.projection is not None:
            fits = self.projection.shape[1:] == (self.front_end.dimension + 1,)
            require(fits and np.isfinite(self.projection).all(), "the projection doesn't fit the front end")
        for stream in self.streams:
            require(stream.state_count == self.state_count, "the streams differ in their number of states")
            require_indices(stream.columns, self.dimension, "a stream's columns")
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
