"""The Gaussian acoustic model, which training and adaptation estimate."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from wfst_asr.acoustic.context import Context
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.acoustic.hmm_set import HmmSet, SmallMatrix
from wfst_asr.acoustic.model import AcousticModel, Defaults
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import Tree, require, require_indices
from wfst_asr.base.units import Beams, Scales
from wfst_asr.features.front_end import FrontEnd

if TYPE_CHECKING:
    from wfst_asr.acoustic.scores import Mixtures, Scores


@dataclass(frozen=True, eq=False)
class Model(AcousticModel, HmmSet):
    """HMMs whose S tied states are mixtures of Gaussians. Change one with `dataclasses.replace`.

    A state's log likelihood is the sum over streams of its stream weight times the log of its mixture.
    """

    file_format = "model", 1
    defaults = Defaults(Scales(lm=15.0, pronunciation=15.0), Beams(), reject=5.0)

    front_end: FrontEnd
    streams: tuple[GaussianStream, ...]
    stream_weights: np.ndarray
    """(S, streams)"""
    transitions: tuple[SmallMatrix, ...]
    hmm_states: np.ndarray
    hmm_transitions: np.ndarray
    hmm_names: tuple[str, ...]
    context: Context
    projection: np.ndarray | None = None
    """[A b], of shape (D, front end's dimension + 1): the streams see A x + b. Scores omit |det A|."""
    macros: Tree = field(default_factory=dict)
    """What an HTK model set called its parts, for export. It holds while the tying is unchanged."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "stream_weights", np.ascontiguousarray(self.stream_weights, np.float32))
        if self.projection is not None:
            object.__setattr__(self, "projection", np.ascontiguousarray(self.projection, np.float32))
        self._check()
        hmms = self.context, self.transitions, self.hmm_states, self.hmm_transitions, self.hmm_names
        HmmSet.__init__(self, *hmms, len(self.stream_weights), self.front_end.frame_ticks)

    def __getstate__(self) -> dict[str, object]:
        """A worker packs the Gaussians again sooner than it receives them."""
        return {name: value for name, value in vars(self).items() if name != "_mixtures"}

    @property
    def hmms(self) -> HmmSet:  # type: ignore[override]
        """A Gaussian model is its own HMM set, since training changes both."""
        return self

    @property
    def gaussian_count(self) -> int:
        return sum(stream.gaussian_count for stream in self.streams)

    @property
    def has_spaces(self) -> bool:
        """Whether any Gaussian has a feature space of its own, as in a semi-tied or adapted model."""
        return any(len(stream.spaces) for stream in self.streams)

    @property
    def dimension(self) -> int:
        """The size of a feature vector after the projection."""
        return self.front_end.dimension if self.projection is None else len(self.projection)

    def project(self, features: np.ndarray) -> np.ndarray:
        """The front end's (frames, dimension) output, as the streams see it."""
        if self.projection is None:
            return features
        return features @ self.projection[:, :-1].T + self.projection[:, -1]

    def scores(self, features: np.ndarray, *, projected: bool = False) -> Scores:
        """Scores for the front end's (frames, dimension) output, or for `project` of it."""
        from wfst_asr.acoustic.scores import Scores  # Late, so that opening a model needs no kernel.

        size = self.dimension if projected else self.front_end.dimension
        if features.ndim != 2 or features.shape[1] != size:
            raise WfstAsrError(f"the model takes frames of {size} values, not an array of {features.shape}")
        if not np.isfinite(features).all():
            raise WfstAsrError("the features must be finite numbers")
        return Scores.of(self._mixtures, features if projected else self.project(features))

    @cached_property
    def _mixtures(self) -> Mixtures:
        from wfst_asr.acoustic.gaussian.packing import pack

        return pack(self.streams, self.stream_weights, self.dimension)

    def _check(self) -> None:
        require(self.stream_weights.shape[1:] == (len(self.streams),), "stream weights are missing")
        require(self.streams and np.isfinite(self.stream_weights).all(), "a stream weight is not finite")
        if self.projection is not None:
            fits = self.projection.shape[1:] == (self.front_end.dimension + 1,)
            require(fits and np.isfinite(self.projection).all(), "the projection doesn't fit the front end")
        for stream in self.streams:
            require(
                stream.state_count == len(self.stream_weights), "the streams differ in their number of states"
            )
            require_indices(stream.columns, self.dimension, "a stream's columns")


def require_gaussians(model: AcousticModel, purpose: str) -> Model:
    """The model, if it is a Gaussian one. Otherwise an error says that `purpose` needs one."""
    if not isinstance(model, Model):
        raise WfstAsrError(f"{purpose} needs a Gaussian model, and this one is a {model.file_format[0]}")
    return model
